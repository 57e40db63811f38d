package evidence

import (
	"context"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/runner"
)

// FailureHoldEnd is when --hold-on-failure lets the machine go, or zero if it does not apply.
// It goes by GitHub's conclusion and time, since a job controls its machine's console.
func (r *Reading) FailureHoldEnd() time.Time {
	m := r.Machine
	if m.HoldOnFailure == 0 || m.State != cloud.Running || !m.Drain.IsZero() ||
		!r.OnlyJobIsOver() || r.Last.Conclusion != runner.Failure || r.LeftOnNotice {
		return time.Time{}
	}
	if end := r.Last.Completed.Add(m.HoldOnFailure); m.Deadline.IsZero() || end.Before(m.Deadline) {
		return end
	}
	return m.Deadline
}

// MayBeHeldUnseen reports whether the machine's job may have failed in a run that has finished, and so is not searched.
func (r *Reading) MayBeHeldUnseen() bool {
	return r.Machine.HoldOnFailure > 0 && r.Last == nil && r.Working == nil && !r.Online()
}

// readHowJobFailed looks for a sign that the job stopped in order to be resumed. If that
// cannot be read the hold stands, and the guard, which knows, ends the machine by itself.
func (o *Observer) readHowJobFailed(ctx context.Context, r *Reading) {
	if r.FailureHoldEnd().IsZero() {
		return
	}
	if run := r.Last.Run(); run.ID != 0 {
		defer o.turn(ctx)()
		signs, _ := o.github.Annotations(ctx, run.Repo, *r.Last)
		r.LeftOnNotice = signs.Resume || signs.SpotNotice
	}
}

// HoldEnd is when the later of the machine's holds is over.
func (r *Reading) HoldEnd() time.Time { return cloud.Later(r.Machine.HoldUntil, r.FailureHoldEnd()) }
