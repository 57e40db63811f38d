package retry

import (
	"context"
	"errors"
	"slices"

	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/runner"
)

// readAttempt gathers the evidence on a run's latest attempt. It has no Jobs
// where none failed on a machine that was started with retries.
func (r Retrier) readAttempt(ctx context.Context, ref runner.RunRef, subjects []evidence.Subject) (Attempt, error) {
	run, err := r.Observer.Run(ctx, ref)
	if errors.Is(err, evidence.ErrRunDeleted) || err == nil && run.Conclusion == runner.Success {
		return Attempt{}, nil
	}
	if err != nil {
		return Attempt{}, err
	}
	readJobs := r.Observer.Jobs
	if run.Status == runner.Completed {
		readJobs = r.GitHub.Jobs // the pass's first reading may be older than the run's end, and miss a job that was stopped
	}
	jobs, err := readJobs(ctx, ref)

	attempt := Attempt{Run: run}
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
	if !slices.ContainsFunc(attempt.Jobs, func(j Job) bool { return j.Retries() > 0 }) {
		return Attempt{}, err
	}
	for i := 0; i < len(attempt.Jobs) && err == nil; i++ {
		err = r.readEnding(ctx, ref, &attempt.Jobs[i], jobs)
	}
	return attempt, err
}

// withMachine pairs a job with the machine that ran it, which need not be one of the run's own.
func (r Retrier) withMachine(job runner.Job, runsOwn []evidence.Subject) (j Job, ours bool) {
	if i := slices.IndexFunc(runsOwn, func(s evidence.Subject) bool { return s.Ran(job) }); i >= 0 {
		return Job{End: history.End{Job: job, Machine: runsOwn[i].Machine}}, true
	}
	_, ours = runner.NameTime(job.RunnerName)
	if !ours {
		return Job{}, false
	}
	return Job{End: history.End{Job: job, Machine: r.MachineOf(job.RunnerName)}, OtherRuns: true}, true
}

// readEnding adds what EC2, the annotations and the console say about a job's end.
// What we may not read is noted and done without; any other failure puts the decision off.
func (r Retrier) readEnding(ctx context.Context, ref runner.RunRef, j *Job, jobsOfRun []runner.Job) error {
	// The pass may have listed the machine before whatever ended the job, such as a `stop`.
	if m := j.Machine; m != nil && !m.Gone() {
		found, err := r.Cloud.Reread(ctx, *m)
		if err != nil {
			return err
		}
		j.Machine = nil
		if latest, _ := found.ByID(m.ID); latest.Managed() {
			j.Machine = withClaimSettings(ref, &latest)
		}
	}
	j.Job = j.Original(jobsOfRun)
	for _, read := range []func(context.Context, *history.End) error{r.ReadAnnotations, r.ReadConsole} {
		err := read(ctx, &j.End)
		if err != nil && !errors.Is(err, history.ErrNoAnnotations) && !j.ConsoleDenied {
			return err
		}
		r.NoteError(err)
	}
	return nil
}
