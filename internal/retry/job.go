package retry

import (
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// reportedWithin is how long a runner that is being shut down can take to report its job.
	reportedWithin = 3 * time.Minute
	// spotNoticeLeads is EC2's two minutes of notice, and one for the clocks.
	spotNoticeLeads = 3 * time.Minute
	// sameMoment is how far apart EC2, the machine and GitHub can date one event.
	sameMoment = time.Minute
)

// Job is the evidence on one job that did not succeed.
type Job struct {
	runner.Job
	// Machine is nil where EC2 has forgotten it or its tags, or its region could not be read.
	Machine *cloud.Machine
	// OtherRuns is set where another run launched the machine, whose retries are not this run's to use.
	OtherRuns bool
	// EndUnseen is set where only a ledger knows the machine, and EC2 forgot it before anybody saw how it ended.
	EndUnseen bool

	Annotated         runner.Signs
	AnnotationsDenied bool

	Console       console.Log
	ConsoleBlank  bool
	ConsoleDenied bool
}

// Retries is how often the job's run may be run again for its sake.
func (j Job) Retries() int {
	if j.Machine == nil || j.OtherRuns {
		return 0
	}
	return j.Machine.Retries
}

// LooksLost reports whether GitHub's record of a job, taken alone, fits the loss of its machine.
func LooksLost(job runner.Job) bool {
	_, failed := firstStep(job, runner.Failure)
	return job.Conclusion == runner.Failure && !failed || job.Conclusion == runner.Cancelled && !ranOnAfterCancel(job)
}

// mayBeLost adds the job whose step failed because its runner was being shut down.
func (j Job) mayBeLost() bool { return j.Annotated.RunnerLost || LooksLost(j.Job) }

// firstStep returns the job's first step that has one of the conclusions.
func firstStep(job runner.Job, conclusions ...runner.Conclusion) (runner.Step, bool) {
	for _, step := range job.Steps {
		if slices.Contains(conclusions, step.Conclusion) {
			return step, true
		}
	}
	return runner.Step{}, false
}

// interruptedAt is when the job first went wrong. Its always() steps can go on long after that.
func interruptedAt(job runner.Job) time.Time {
	if step, found := firstStep(job, runner.Failure, runner.Cancelled); found && !step.Completed.IsZero() {
		return step.Completed
	}
	return job.Completed
}

// ranOnAfterCancel reports whether a step ran after a cancelled one. After a
// cancel from GitHub our completed hook does; a runner that is shut down skips every step.
func ranOnAfterCancel(job runner.Job) bool {
	i := slices.IndexFunc(job.Steps, func(s runner.Step) bool { return s.Conclusion == runner.Cancelled })
	return i >= 0 && slices.ContainsFunc(job.Steps[i:], func(s runner.Step) bool {
		return s.Conclusion == runner.Success && s.Name != "Complete job"
	})
}

// failedInAStep reports whether a step failed while the runner was still well.
func (j Job) failedInAStep() bool {
	step, failed := firstStep(j.Job, runner.Failure)
	if j.Annotated.RunnerLost {
		return failed && j.Completed.Sub(step.Completed) > sameMoment
	}
	return failed || j.Annotated.StepFailed
}

// machineEndedFirst reports whether the machine's end came before anything went
// wrong in the job. A shutdown can fail a step before it reaches the runner.
func (j Job) machineEndedFirst() bool {
	halted, interrupted := j.Machine.Halted, interruptedAt(j.Job)
	switch {
	case halted.IsZero():
		return false
	case j.Conclusion == runner.Cancelled:
		return !halted.After(interrupted) && j.Completed.Sub(halted) <= reportedWithin
	}
	// Both times have whole seconds. In a tie, a step that failed is taken to have failed first.
	return halted.Before(interrupted) || halted.Equal(interrupted) && !j.failedInAStep()
}

// CancelledByShutdown reports whether a job that shows as cancelled was in truth cut off by its machine's end.
func (j Job) CancelledByShutdown() bool {
	switch {
	case j.Conclusion != runner.Cancelled || j.Annotated.Cancelled:
		return false
	case j.machineEndedFirst(), j.Annotated.RunnerLost, j.Annotated.Deadline:
		return true
	}
	// EC2 gives no time for a machine that powered itself off.
	return j.Machine.Halted.IsZero() && !ranOnAfterCancel(j.Job) && !j.Machine.ManyJobs &&
		(j.Console.Shutdown || j.Console.Reason == console.ReasonDeadline && j.nearDeadline())
}

func (j Job) nearDeadline() bool {
	return !j.Machine.Deadline.IsZero() && j.Machine.Deadline.Sub(interruptedAt(j.Job)) < sameMoment
}

func (j Job) cutAtDeadline() bool {
	m := j.Machine
	reached := j.Console.Reason == console.ReasonDeadline || m.Ended == ending.Expired || ending.BySchedule(m)
	return j.Annotated.Deadline || reached && (j.nearDeadline() || !j.failedInAStep())
}

// explainsItsEnd reports whether the job's own record rules out that somebody ended its machine under it.
// A termination gives the runner time to report the job, so one that went silent had lost its machine already.
func (j Job) explainsItsEnd() bool {
	return !j.mayBeLost() || j.wentSilent() || j.Annotated.Resume || j.Annotated.Deadline || j.Annotated.SpotNotice
}

func (j Job) wentSilent() bool {
	return j.Conclusion == runner.Failure && slices.ContainsFunc(j.Steps, func(s runner.Step) bool { return s.Conclusion == "" })
}

func (j Job) stalled() bool {
	return j.Annotated.Stall || j.Machine.Ended == ending.Quiet || j.Console.Reason == console.ReasonStall
}

// askedToBeResumed trusts the console only on a machine for one job, since its line names none.
func (j Job) askedToBeResumed() bool {
	return j.Annotated.Resume || j.Console.Resume && !j.Machine.ManyJobs
}

// leftOnSpotNotice reports whether the job ended between EC2's notice and the reclaim.
func (j Job) leftOnSpotNotice() bool {
	m := j.Machine
	nearTheEnd := !m.Halted.IsZero() && m.Halted.Sub(j.Completed) < spotNoticeLeads
	noticed := j.Annotated.SpotNotice || j.Console.SpotNotice && (!m.ManyJobs || nearTheEnd)
	return noticed && !j.Annotated.StepFailed
}

// onlyTheConsoleCanTell reports whether the completed hook's account of the job is missing.
func (j Job) onlyTheConsoleCanTell() bool { return j.AnnotationsDenied || !j.failedInAStep() }

func (j Job) ranOutOfMemory() bool {
	return j.Annotated.OutOfMemory || j.onlyTheConsoleCanTell() && j.Console.OOMKills > 0 && !j.Console.Panic
}

func (j Job) filledItsDisk() bool {
	return j.Annotated.DiskFull || j.onlyTheConsoleCanTell() && j.Console.DiskFull
}

// consoleDue is when the console should hold all that was written until the job's end.
func (j Job) consoleDue() time.Time {
	m, wentSilent := j.Machine, j.wentSilent()
	switch {
	case j.ConsoleDenied, !j.ConsoleBlank && (m.Gone() || wentSilent):
		return time.Time{}
	case !j.ConsoleBlank:
		return j.Completed.Add(console.Lag)
	case m.Halted.After(j.Completed), wentSilent && !m.Halted.IsZero():
		return m.Halted.Add(console.BlankAfterEnd)
	}
	return j.Completed.Add(console.BlankAfterEnd)
}
