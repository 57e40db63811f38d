package retry

import (
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// failFastWithin is how soon after a job's end a matrix has cancelled its other jobs.
const failFastWithin = time.Minute

// Job is a job that did not succeed on one of our machines.
type Job struct {
	history.End
	// OtherRuns is set where another run launched the machine, whose retries are not this run's to use.
	OtherRuns bool
}

// Retries is how often the job's run may be run again for its sake.
func (j Job) Retries() int {
	if j.Machine == nil || j.OtherRuns {
		return 0
	}
	return j.Machine.Retries
}

// Attempt is the evidence on the latest attempt of a run.
type Attempt struct {
	Run runner.Run
	// Jobs ended on our machines, and did not succeed. There is at least one.
	Jobs []Job
	// Others are the rest of the attempt's jobs.
	Others []runner.Job
}

// Decision is whether to run an attempt again, and why.
type Decision struct {
	Rerun  bool
	Lost   bool   // the job would earn a retry, were nothing against one
	Job    string // the name of the job that Why is about
	Ending string // what became of that job
	Why    string // Ending, and what follows from it
	Jobs
	// Due is set while the answer waits for a console, and is when that should be readable.
	Due time.Time
}

// Jobs says which jobs to run again, together with all that need them. The zero value is the whole run.
type Jobs struct {
	FromJob    int64
	FailedOnly bool
}

// Decide retries an attempt in which a job was lost, unless somebody ended any
// of its jobs on purpose: a re-run would bring that job back with the others.
func Decide(a Attempt, now time.Time) Decision {
	judged := make([]judgedJob, len(a.Jobs))
	for i, job := range a.Jobs {
		judged[i] = judgedJob{job, job.Fate(now)}
	}
	withOutcome := func(o history.Outcome) []judgedJob {
		return slices.DeleteFunc(slices.Clone(judged), func(j judgedJob) bool { return j.fate.Outcome != o || o != history.OnPurpose && j.Retries() == 0 })
	}
	stopped, lostJobs, unknown := withOutcome(history.OnPurpose), withOutcome(history.Lost), withOutcome(history.Undecided)
	switch {
	case len(stopped) > 0:
		return stopped[0].decision("")
	case len(lostJobs) == 0 && len(unknown) > 0:
		return unknown[0].decision("")
	case len(lostJobs) == 0:
		return judged[0].decision("")
	}

	first := lostJobs[0]
	switch {
	case a.Run.Attempt > first.Retries():
		return first.decision("; it has had its " + report.Count(first.Retries(), "re-run"))
	case a.Run.Status != runner.Completed:
		return first.decision("; it will be run again once the run has finished")
	case a.Run.Conclusion == runner.Cancelled && !a.cancelFollowsFrom(lostJobs):
		return first.decision(", but the run was cancelled")
	}
	d := first.decision(fmt.Sprintf("; retry %d of %d", a.Run.Attempt, first.Retries()))
	d.Rerun, d.FromJob = true, startJobOf(slices.Concat(lostJobs, unknown), a.Run.Attempt)
	// A pool gives a job a new machine by itself. Any other failed job would wait for the label of a dead one.
	d.FailedOnly = !slices.ContainsFunc(a.Jobs, func(j Job) bool { return j.Machine == nil || j.Machine.Pool == "" })
	return d
}

type judgedJob struct {
	Job
	fate history.Fate
}

func (j judgedJob) decision(more string) Decision {
	return Decision{Lost: j.fate.Outcome == history.Lost, Job: j.Name, Ending: j.fate.Words, Why: j.fate.Words + more, Due: j.fate.Due}
}

// cancelFollowsFrom reports whether the jobs that a shutdown cut off explain why the run
// shows as cancelled. Any job that was cancelled at another time shows a person's hand.
func (a Attempt) cancelFollowsFrom(lostJobs []judgedJob) bool {
	cutOff := slices.DeleteFunc(slices.Clone(lostJobs), func(j judgedJob) bool { return j.Conclusion != runner.Cancelled })
	if len(cutOff) == 0 {
		return false
	}
	unexplained := func(job runner.Job) bool {
		return job.Conclusion == runner.Cancelled && !slices.ContainsFunc(cutOff, func(l judgedJob) bool {
			after := history.InterruptedAt(job).Sub(l.Completed)
			return l.ID == job.ID || after >= 0 && after <= failFastWithin
		})
	}
	return !slices.ContainsFunc(a.Others, unexplained) && !slices.ContainsFunc(a.Jobs, func(j Job) bool { return unexplained(j.Job) })
}

// startJobOf returns the job that launched all these jobs' machines in this
// attempt, or 0 for the whole run. Re-running only the failed jobs would leave
// them waiting for the label of a dead machine.
func startJobOf(jobs []judgedJob, attempt int) int64 {
	id := jobs[0].Machine.StartJob
	for _, j := range jobs {
		if j.Machine.StartJob != id || j.Machine.Run.Attempt != attempt {
			return 0
		}
	}
	return id
}
