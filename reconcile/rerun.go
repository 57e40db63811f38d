package reconcile

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/runner"
)

// rerunWindow is how long after the last look at a run, and for a newer one, its cancel or re-run may go out.
// No attempt starts and finishes within it, so the run cannot have moved on unseen.
const rerunWindow = 10 * time.Second

// rerunner starts a run's next attempt, for a retry or a rescue.
type rerunner struct {
	github *runner.Client
	writes *rate.Limiter
	dryRun bool
}

// rerun starts the attempt after the one that was judged, unless somebody has already.
// Where that could cancel a newer run, it returns that run instead.
func (r rerunner) rerun(ctx context.Context, v *RunVerdict, judged runner.Run, jobs retry.Jobs) (newer *retry.NewerRun) {
	if !r.dryRun {
		if v.Err = r.writes.Wait(ctx); v.Err != nil {
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, rerunWindow)
	defer cancel()
	if newer, v.Err = r.newerRun(ctx, v.Run); newer == nil && v.Err == nil {
		r.startAttempt(ctx, v, judged, jobs)
	}
	return newer
}

func (r rerunner) startAttempt(ctx context.Context, v *RunVerdict, judged runner.Run, jobs retry.Jobs) {
	if r.dryRun {
		v.Rerun = true
		return
	}
	run, err := r.github.Run(ctx, v.Run)
	if err == nil && run != judged {
		err = runner.ErrRunState
	}
	if err == nil && jobs.FailedOnly {
		err = r.github.RerunFailed(ctx, v.Run)
	} else if err == nil {
		err = r.github.Rerun(ctx, v.Run, jobs.FromJob)
		// GitHub has been seen to refuse single jobs of a reusable workflow. If it
		// refused because the run has moved on, it refuses the whole run too.
		if jobs.FromJob != 0 && errors.Is(err, runner.ErrRunState) {
			err = r.github.Rerun(ctx, v.Run, 0)
		}
	}
	if errors.Is(err, runner.ErrRunState) {
		v.Detail += "; not run again from here: " + err.Error()
		return
	}
	v.Rerun, v.Err = err == nil, err
}

// newerRun returns a run that running this one again could cancel, or nil.
func (r rerunner) newerRun(ctx context.Context, ref runner.RunRef) (*retry.NewerRun, error) {
	run, err := r.github.RunDetails(ctx, ref)
	if err != nil {
		return nil, err
	}
	listed, err := r.github.RunsLike(ctx, ref.Repo, run)
	newer, found := retry.Successor(run, listed)
	if err != nil || !found {
		return nil, err
	}
	text, err := r.github.WorkflowTextOf(ctx, ref.Repo, run)
	if err != nil && !runner.IsDenied(err) {
		return nil, err
	}
	if text != "" && !retry.MayShareGroup(text, run, newer) {
		return nil, nil
	}
	return &retry.NewerRun{URL: newer.URL, FileUnread: text == ""}, nil
}
