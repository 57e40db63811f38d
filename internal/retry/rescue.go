package retry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// maxRescuedAttempt stops a workflow that strands its job every time from launching machines for ever.
	maxRescuedAttempt = 4

	// cancelTimeout covers the five minutes that GitHub gives a cancelled job, such as an always() stop job.
	cancelTimeout = 6 * time.Minute
	cancelPoll    = 2 * time.Second

	// A rescue repeats a failed re-run at once, since a later pass would take its cancel for a person's.
	rerunTries = 3
)

// rescue cancels a stranded run and runs it again from the start, where that is allowed and harms nothing.
func (r Retrier) rescue(ctx context.Context, v *Verdict, labels labelIndex) {
	const byHand = `: cancel the run and choose "Re-run all jobs"`
	switch {
	case !r.Rescue:
		v.Detail += byHand + ", or let `reconcile --rescue` do that"
		return
	case v.Attempt > maxRescuedAttempt:
		v.Detail += fmt.Sprintf("; no attempt after the %dth is rescued%s", maxRescuedAttempt, byHand)
		return
	}
	switch obstacle, err := r.cancelIfIdle(ctx, v, labels); {
	case err != nil:
		v.Err = err
	case obstacle != "":
		v.Detail += "; not rescued, since " + obstacle
	case r.DryRun:
		v.Rerun = true
	default:
		// A run that stays cancelled would look like somebody's decision, so a signal does not stop us now.
		if r.rerunCancelled(context.WithoutCancel(ctx), v); v.Err != nil {
			v.Err = fmt.Errorf(`%s was cancelled but not run again: choose "Re-run all jobs" (%w)`, v.Run.URL(v.Attempt), v.Err)
		}
	}
}

func (r Retrier) rerunCancelled(ctx context.Context, v *Verdict) {
	run, err := r.awaitCancel(ctx, v)
	v.Err = err
	if err != nil {
		return
	}
	if run.Attempt != v.Attempt {
		v.Detail += "; somebody else has run it again"
		return
	}
	for range rerunTries {
		if newer := r.rerun(ctx, v, run, Jobs{}); newer != nil {
			v.Detail += "; cancelled, but not run again, since " + newer.String()
		}
		if v.Err == nil {
			return
		}
		time.Sleep(cancelPoll)
	}
}

// cancelIfIdle takes a last look, since cancelling ends every job of the run.
func (r Retrier) cancelIfIdle(ctx context.Context, v *Verdict, labels labelIndex) (obstacle string, err error) {
	ctx, cancel := context.WithTimeout(ctx, rerunWindow)
	defer cancel()
	newer, err := r.newerRun(ctx, v.Run)
	if err != nil {
		return "", err
	} else if newer != nil {
		return newer.String(), nil
	}
	jobs, err := r.GitHub.Jobs(ctx, v.Run)
	if err != nil {
		return "", err
	}
	waiting := false
	for _, job := range jobs {
		s, stranded := labels.strand(v.Run, job, r.Now())
		switch {
		case job.Attempt > v.Attempt:
			return "it has been run again", nil
		case stranded:
			waiting = waiting || s.rescuable
		case job.Status == runner.InProgress || job.Status == runner.Queued:
			return fmt.Sprintf("job %q is still at work", job.Name), nil
		}
	}
	if waiting && !r.DryRun {
		err = r.GitHub.Cancel(ctx, v.Run)
	}
	if !waiting || errors.Is(err, runner.ErrRunState) {
		return "the job waits no longer", nil
	}
	if err != nil && !runner.IsDenied(err) {
		err = fmt.Errorf(`%w. If it shows as cancelled all the same, choose "Re-run all jobs"`, err)
	}
	return "", err
}

func (r Retrier) awaitCancel(ctx context.Context, v *Verdict) (runner.Run, error) {
	ctx, cancel := context.WithTimeout(ctx, cancelTimeout)
	defer cancel()
	for {
		run, err := r.GitHub.Run(ctx, v.Run)
		if err == nil && (run.Status == runner.Completed || run.Attempt != v.Attempt) {
			return run, nil
		}
		if pace.Pause(ctx, cancelPoll) != nil {
			return run, errors.Join(err, fmt.Errorf("it had not finished after %s", report.Span(cancelTimeout)))
		}
	}
}
