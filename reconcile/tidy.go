package reconcile

import (
	"context"
	"errors"

	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/pace"
)

// tidyAfterEnded works out what had happened on each ended machine, since EC2
// forgets it within the hour, and removes what the machine has left behind.
func (p pass) tidyAfterEnded(ctx context.Context) {
	ended := p.fleet.where(func(m *machineState) bool { return m.outcome.Ended })
	unread, left := make([]error, len(ended)), make([]ending.Leftovers, len(ended))
	pace.Each(len(ended), func(i int) { ended[i].cause, unread[i] = p.causeOf(ctx, ended[i]) })
	pace.Each(len(ended), func(i int) { left[i] = p.ender.Tidy(ctx, &ended[i].Reading, ended[i].outcome) })
	for i := range ended {
		p.NoteError(errors.Join(unread[i], left[i].Schedule))
		p.reportRunnerLeft(left[i].Runners)
	}
}

func (p pass) causeOf(ctx context.Context, m *machineState) (history.Cause, error) {
	if m.reason == Expired {
		return history.CauseDeadline, nil
	}
	end, read := history.EndOf(&m.Reading), p.ReadSaved
	if p.DryRun {
		read = p.Read
	}
	err := read(ctx, &end)
	return end.Cause(), err
}

// reportRunnerLeft reports a failure to remove a registration. That costs nothing but clutter, and the sweep of a later pass tries again.
func (p pass) reportRunnerLeft(err error) {
	if errors.Is(err, ending.ErrStillBusy) {
		p.NoteError(err)
	} else {
		p.Problem(err)
	}
}
