package ending

import (
	"context"
	"errors"
	"fmt"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

// ErrStillBusy is GitHub's refusal to remove the runner of an ended machine, until it notices that the job is lost.
var ErrStillBusy = errors.New("GitHub still shows it busy")

// Leftovers say why an ended machine's schedule, or its registrations, could not be removed.
type Leftovers struct{ Schedule, Runners error }

// Tidy removes what a machine has left behind, if it has ended. It is no part of Retire, so that a caller can stop all billing first.
func (e *Ender) Tidy(ctx context.Context, r *evidence.Reading, outcome Outcome) (left Leftovers) {
	if e.DryRun || !outcome.Ended && !r.Machine.Gone() {
		return left
	}
	left.Schedule = e.Cloud.RemoveSchedule(ctx, *r.Machine)
	if !outcome.Deregistered {
		for _, reg := range r.Runners {
			left.Runners = errors.Join(left.Runners, e.Deregister(ctx, r.Machine, reg))
		}
	}
	return left
}

// Deregister removes the registration of a machine that has ended, at the pace of Writes. m is nil where it is unknown.
func (e *Ender) Deregister(ctx context.Context, m *cloud.Machine, r evidence.Registration) error {
	if e.Writes != nil {
		if err := e.Writes.Wait(ctx); err != nil {
			return err
		}
	}
	ctx, done := e.Step(ctx)
	defer done()
	switch err := e.remove(ctx, m, r); {
	case errors.Is(err, runner.ErrNotFound):
		return nil
	case errors.Is(err, runner.ErrBusy):
		return fmt.Errorf("runner %s is left to a later pass: %w", r.Name, ErrStillBusy)
	default:
		return err
	}
}
