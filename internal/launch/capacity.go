package launch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/report"
)

// A machine that is shutting down still holds its quota. That takes minutes on GPU types.
const longestShutdown, shutdownPoll = 15 * time.Minute, 15 * time.Second

// capacityWait decides whether one machine waits for another round through the placements.
type capacityWait struct {
	plan
	limit waitLimit

	shutdownUntil time.Time // when to stop waiting for machines that are shutting down
	sawShutdown   bool      // after the last round
}

// pauseAfter returns the time until the next round, or zero where there is to be none.
func (w *capacityWait) pauseAfter(ctx context.Context, refused refusedRound, backOff time.Duration) (pause time.Duration, cutShort string) {
	if !refused.mayPass() {
		return 0, ""
	}
	left, cutShort := w.limit.left(ctx, w.limit.capacityUntil)
	if left > 0 {
		w.req.Log.Phase("no capacity in any placement; trying again in %s, for up to %s", report.Span(min(backOff, left)), report.Span(left))
		return min(backOff, left), ""
	}
	if cutShort != "" {
		return 0, cutShort
	}

	ended := w.endedHolders(ctx, refused)
	holder, found := lo.Find(ended, func(m cloud.Machine) bool { return m.State == cloud.ShuttingDown })
	// One more round follows the last shutdown, which may have finished since this round's refusal.
	justFinished := w.sawShutdown || w.shutdownUntil.IsZero() &&
		slices.ContainsFunc(ended, func(m cloud.Machine) bool { return w.aws.Now().Sub(m.Halted) < longestShutdown })
	w.sawShutdown = found
	if !found && !justFinished {
		return 0, ""
	}
	w.shutdownUntil = cmp.Or(w.shutdownUntil, time.Now().Add(longestShutdown))
	left, cutShort = w.limit.left(ctx, w.shutdownUntil)
	if found && left > 0 {
		w.req.Log.Phase("%s is shutting down, and holds its quota or reservation until it is gone; waiting up to %s", holder.ID, report.Span(left))
	}
	return min(backOff, shutdownPoll, left), cutShort
}

// endedHolders lists our ended machines that count, or counted, against a quota or a reservation that was found full.
func (w *capacityWait) endedHolders(ctx context.Context, refused refusedRound) []cloud.Machine {
	full := slices.DeleteFunc(slices.Clone(refused), func(r ec2.Refusal) bool { return r.Remedy != ec2.TryLater || r.HeldBy == nil })
	var regions []string
	for _, r := range full {
		regions = append(regions, r.Of.Region)
	}
	limited, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	found, err := w.aws.List(limited, slices.Compact(regions), cloud.Query{})
	w.req.Log.OptionalError(ctx, err)
	return slices.DeleteFunc(found.Machines, func(m cloud.Machine) bool {
		return !m.Gone() || !slices.ContainsFunc(full, func(r ec2.Refusal) bool { return r.HeldBy(m) })
	})
}
