package reconcile

import (
	"context"
	"errors"
	"slices"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/runner"
)

// readAttempt gathers the evidence on a run's latest attempt. It has no Jobs
// where none failed on a machine that was started with retries.
func (r retrier) readAttempt(ctx context.Context, ref runner.RunRef, subjects []evidence.Subject) (retry.Attempt, error) {
	run, err := r.observer.Run(ctx, ref)
	if errors.Is(err, evidence.ErrRunDeleted) || err == nil && run.Conclusion == runner.Success {
		return retry.Attempt{}, nil
	}
	if err != nil {
		return retry.Attempt{}, err
	}
	readJobs := r.observer.Jobs
	if run.Status == runner.Completed {
		readJobs = r.github.Jobs // the pass's first reading may be older than the run's end, and miss a job that was stopped
	}
	jobs, err := readJobs(ctx, ref)

	attempt := retry.Attempt{Run: run}
	for _, job := range jobs {
		if job.Attempt != run.Attempt {
			continue
		}
		if j, ours := r.withMachine(job, subjects); ours && job.Status == runner.Completed && job.Conclusion != runner.Success {
			attempt.Jobs = append(attempt.Jobs, j)
		} else {
			attempt.Others = append(attempt.Others, job)
		}
	}
	if !slices.ContainsFunc(attempt.Jobs, func(j retry.Job) bool { return j.Retries() > 0 }) {
		return retry.Attempt{}, err
	}
	for i := 0; i < len(attempt.Jobs) && err == nil; i++ {
		err = r.readEnding(ctx, ref, &attempt.Jobs[i], jobs)
	}
	return attempt, err
}

// withMachine pairs a job with the machine that ran it, which need not be one of the run's own.
func (r retrier) withMachine(job runner.Job, runsOwn []evidence.Subject) (j retry.Job, ours bool) {
	if i := slices.IndexFunc(runsOwn, func(s evidence.Subject) bool { return s.Ran(job) }); i >= 0 {
		return retry.Job{Job: job, Machine: runsOwn[i].Machine}, true
	}
	_, ours = runner.NameTime(job.RunnerName)
	if !ours {
		return retry.Job{}, false
	}
	return retry.Job{Job: job, Machine: r.fleet.named(job.RunnerName), OtherRuns: true}, true
}

// readEnding adds what EC2, the annotations and the console say about a job's end.
// What we may not read is noted and done without; any other failure puts the decision off.
func (r retrier) readEnding(ctx context.Context, ref runner.RunRef, j *retry.Job, jobsOfRun []runner.Job) (err error) {
	// The pass may have listed the machine before whatever ended the job, such as a `stop`.
	if m := j.Machine; m != nil && !m.Gone() {
		found, err := r.cloud.Find(ctx, []string{m.Region}, []string{m.ID})
		if err != nil {
			return err
		}
		if j.Machine = nil; len(found) > 0 && found[0].Managed() {
			j.Machine = asSeenBy(ref, &found[0])
		}
	}

	j.Annotated, err = r.github.Annotations(ctx, ref.Repo, original(j.Job, jobsOfRun))
	if j.AnnotationsDenied = runner.IsDenied(err); j.AnnotationsDenied {
		r.report.noteError(errNoAnnotations)
	} else if err != nil {
		return err
	}
	if j.Machine == nil {
		return nil
	}

	if m, recalled := r.fleet.recalled[j.Machine.ID]; recalled && m.consoleIsFinal {
		j.Console, j.ConsoleBlank, j.EndUnseen = m.console.Log(), m.console == nil, m.StateReason == ""
		return nil
	}
	last := r.postmortem.lastConsoles[j.Machine.ID]
	if last.text == "" || last.readAt.Sub(j.Completed) < console.Lag {
		last.text, err = r.cloud.Console(ctx, *j.Machine)
		if j.ConsoleDenied = cloud.IsDenied(err); err != nil && !j.ConsoleDenied {
			return err
		}
		r.report.noteError(err)
	}
	j.Console, j.ConsoleBlank = console.Parse(last.text), last.text == ""
	return nil
}

// original returns the job as the attempt that ran it lists it. A later attempt
// that did not run it again lists a copy, which has no annotations.
func original(job runner.Job, jobsOfRun []runner.Job) runner.Job {
	for _, other := range jobsOfRun {
		if other.Attempt < job.Attempt && other.Name == job.Name && other.RunnerName == job.RunnerName && other.Completed.Equal(job.Completed) {
			job = other
		}
	}
	return job
}
