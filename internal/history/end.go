// Package history says how machines ended and what they cost, and keeps that in the ledger once EC2 forgets it.
package history

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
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

// An End is all the evidence on how a machine and a job on it ended. A [Reader] gathers it, and whoever asks why,
// be it a retry, a launch, `why` or the ledger, reads its methods.
type End struct {
	runner.Job // zero where the machine had none, or GitHub has not been asked
	// Machine is nil where EC2 has forgotten it or its tags, or its region could not be read.
	Machine *cloud.Machine
	// Unseen is set where only a ledger knows the machine, and EC2 forgot it before anybody saw how it ended.
	Unseen bool

	Working      bool // another job is still in progress on it
	RunCancelled bool // the run that launched it

	Annotated         runner.Signs
	AnnotationsDenied bool

	Console       console.Log
	ConsoleText   string
	ConsoleBlank  bool
	ConsoleDenied bool
}

// EndOf begins an End with what a reading knows.
func EndOf(r *evidence.Reading) End {
	return End{Job: lo.FromPtr(r.Last), Machine: r.Machine, Working: r.Working != nil, RunCancelled: r.LastAttempt.Conclusion == runner.Cancelled}
}

// LooksLost reports whether GitHub's record of a job, taken alone, fits the loss of its machine.
func LooksLost(job runner.Job) bool {
	_, failed := firstStep(job, runner.Failure)
	return job.Conclusion == runner.Failure && !failed || job.Conclusion == runner.Cancelled && !ranOnAfterCancel(job)
}

// mayBeLost adds the job whose step failed because its runner was being shut down.
func (e End) mayBeLost() bool { return e.Annotated.RunnerLost || LooksLost(e.Job) }

// firstStep returns the job's first step that has one of the conclusions.
func firstStep(job runner.Job, conclusions ...runner.Conclusion) (runner.Step, bool) {
	for _, step := range job.Steps {
		if slices.Contains(conclusions, step.Conclusion) {
			return step, true
		}
	}
	return runner.Step{}, false
}

// InterruptedAt is when the job first went wrong. Its always() steps can go on long after that.
func InterruptedAt(job runner.Job) time.Time {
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
func (e End) failedInAStep() bool {
	step, failed := firstStep(e.Job, runner.Failure)
	if e.Annotated.RunnerLost {
		return failed && e.Completed.Sub(step.Completed) > sameMoment
	}
	return failed || e.Annotated.StepFailed
}

// machineEndedFirst reports whether the machine's end came before anything went
// wrong in the job. A shutdown can fail a step before it reaches the runner.
func (e End) machineEndedFirst() bool {
	halted, interrupted := e.Machine.Halted, InterruptedAt(e.Job)
	switch {
	case halted.IsZero():
		return false
	case e.Conclusion == runner.Cancelled:
		return !halted.After(interrupted) && e.Completed.Sub(halted) <= reportedWithin
	}
	// Both times have whole seconds. In a tie, a step that failed is taken to have failed first.
	return halted.Before(interrupted) || halted.Equal(interrupted) && !e.failedInAStep()
}

// cancelledByShutdown reports whether a job that shows as cancelled was in truth cut off by its machine's end.
func (e End) cancelledByShutdown() bool {
	switch {
	case e.Conclusion != runner.Cancelled || e.Annotated.Cancelled:
		return false
	case e.machineEndedFirst(), e.Annotated.RunnerLost, e.Annotated.Deadline:
		return true
	}
	// EC2 gives no time for a machine that powered itself off.
	return e.Machine.Halted.IsZero() && !ranOnAfterCancel(e.Job) && !e.Machine.ManyJobs &&
		(e.Console.Shutdown || e.Console.Reason == console.ReasonDeadline && e.nearDeadline())
}

func (e End) nearDeadline() bool {
	return !e.Machine.Deadline.IsZero() && e.Machine.Deadline.Sub(InterruptedAt(e.Job)) < sameMoment
}

func (e End) cutAtDeadline() bool {
	m := e.Machine
	reached := e.Console.Reason == console.ReasonDeadline || m.Ended == ending.Expired || ending.BySchedule(m)
	return e.Annotated.Deadline || reached && (e.nearDeadline() || !e.failedInAStep())
}

// explainsItsEnd reports whether the job's own record rules out that somebody ended its machine under it.
// A termination gives the runner time to report the job, so one that went silent had lost its machine already.
func (e End) explainsItsEnd() bool {
	return !e.mayBeLost() || e.wentSilent() || e.Annotated.Resume || e.Annotated.Deadline || e.Annotated.SpotNotice
}

func (e End) wentSilent() bool {
	return e.Conclusion == runner.Failure && slices.ContainsFunc(e.Steps, func(s runner.Step) bool { return s.Conclusion == "" })
}

func (e End) stalled() bool {
	return e.Annotated.Stall || e.Machine.Ended == ending.Quiet || e.Console.Reason == console.ReasonStall
}

// askedToBeResumed trusts the console only on a machine for one job, since its line names none.
func (e End) askedToBeResumed() bool {
	return e.Annotated.Resume || e.Console.Resume && !e.Machine.ManyJobs
}

// leftOnSpotNotice reports whether the job ended between EC2's notice and the reclaim.
func (e End) leftOnSpotNotice() bool {
	m := e.Machine
	nearTheEnd := !m.Halted.IsZero() && m.Halted.Sub(e.Completed) < spotNoticeLeads
	noticed := e.Annotated.SpotNotice || e.Console.SpotNotice && (!m.ManyJobs || nearTheEnd)
	return noticed && !e.Annotated.StepFailed
}

// onlyTheConsoleCanTell reports whether the completed hook's account of the job is missing.
func (e End) onlyTheConsoleCanTell() bool { return e.AnnotationsDenied || !e.failedInAStep() }

func (e End) ranOutOfMemory() bool {
	return e.Annotated.OutOfMemory || e.onlyTheConsoleCanTell() && e.Console.OOMKills > 0 && !e.Console.Panic
}

func (e End) filledItsDisk() bool {
	return e.Annotated.DiskFull || e.onlyTheConsoleCanTell() && e.Console.DiskFull
}

// consoleDue is when the console should hold all that was written until the job's end.
func (e End) consoleDue() time.Time {
	m, wentSilent := e.Machine, e.wentSilent()
	switch {
	case e.ConsoleDenied, !e.ConsoleBlank && (m.Gone() || wentSilent):
		return time.Time{}
	case !e.ConsoleBlank:
		return e.Completed.Add(console.Lag)
	case m.Halted.After(e.Completed), wentSilent && !m.Halted.IsZero():
		return m.Halted.Add(console.BlankAfterEnd)
	}
	return e.Completed.Add(console.BlankAfterEnd)
}

// ShowsSpotLoss reports whether EC2 took the machine back or gave notice, whatever became of the job.
func (e End) ShowsSpotLoss() bool {
	return e.Annotated.SpotNotice || e.Console.SpotNotice || e.Machine != nil && e.Machine.StateReason == cloud.SpotReclaim
}

// ShowsOutOfMemory reports whether the kernel killed anything for lack of memory, whatever became of the job.
func (e End) ShowsOutOfMemory() bool { return e.Annotated.OutOfMemory || e.Console.OOMKills > 0 }

// BlankUntil is when the console can be read, where it is the only record of why the job went silent. Otherwise it is zero.
func (e End) BlankUntil() time.Time {
	if !e.ConsoleBlank || e.Conclusion != runner.Failure || !e.mayBeLost() || !e.Machine.Gone() || ending.ByEC2(e.Machine) {
		return time.Time{}
	}
	return e.consoleDue()
}
