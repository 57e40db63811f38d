package retry

import (
	"context"
	"errors"
	"time"

	"github.com/runnerctl/runnerctl/runner"
)

// rerunWindow is how long after the last look at a run, and for a newer one, its cancel or re-run may go out.
// No attempt starts and finishes within it, so the run cannot have moved on unseen.
const rerunWindow = 10 * time.Second

// rerun starts the attempt after the one that was judged, unless somebody has already.
// Where that could cancel a newer run, it returns that run instead.
func (r Retrier) rerun(ctx context.Context, v *Verdict, judged runner.Run, jobs Jobs) (newer *NewerRun) {
	if !r.DryRun {
		v.Err = r.Writes.Wait(ctx)
		if v.Err != nil {
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, rerunWindow)
	defer cancel()
	newer, v.Err = r.newerRun(ctx, v.Run)
	if newer == nil && v.Err == nil {
		r.startAttempt(ctx, v, judged, jobs)
	}
	return newer
}

func (r Retrier) startAttempt(ctx context.Context, v *Verdict, judged runner.Run, jobs Jobs) {
	if r.DryRun {
		v.Rerun = true
		return
	}
	run, err := r.GitHub.Run(ctx, v.Run)
	if err == nil && run != judged {
		err = runner.ErrRunState
	}
	if err == nil && jobs.FailedOnly {
		err = r.GitHub.RerunFailed(ctx, v.Run)
	} else if err == nil {
		err = r.GitHub.Rerun(ctx, v.Run, jobs.FromJob)
		// GitHub has been seen to refuse single jobs of a reusable workflow. If it
		// refused because the run has moved on, it refuses the whole run too.
		if jobs.FromJob != 0 && errors.Is(err, runner.ErrRunState) {
			err = r.GitHub.Rerun(ctx, v.Run, 0)
		}
	}
	if errors.Is(err, runner.ErrRunState) {
		v.Detail += "; not run again from here: " + err.Error()
		return
	}
	v.Rerun, v.Err = err == nil, err
}

// newerRun returns a run that running this one again could cancel, or nil.
func (r Retrier) newerRun(ctx context.Context, ref runner.RunRef) (*NewerRun, error) {
	run, err := r.GitHub.RunDetails(ctx, ref)
	if err != nil {
		return nil, err
	}
	listed, err := r.GitHub.RunsLike(ctx, ref.Repo, run)
	newer, found := Successor(run, listed)
	if err != nil || !found {
		return nil, err
	}
	text, err := r.GitHub.FileText(ctx, ref.Repo, run.Path, run.Commit)
	if err != nil && !runner.IsDenied(err) {
		return nil, err
	}
	if text != "" && !MayShareGroup(text, run, newer) {
		return nil, nil
	}
	return &NewerRun{URL: newer.URL, FileUnread: text == ""}, nil
}
