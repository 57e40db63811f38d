package history

import (
	"cmp"
	"fmt"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/runner"
)

// Cause is what happened to a machine, where a reason is the rule that noticed.
// It rests partly on the console, which a job can write to, so it explains a
// verdict and never makes one. It is empty where nothing shows.
type Cause string

// The causes.
const (
	CauseStop        Cause = "stop"
	CauseSpotReclaim Cause = "spot-reclaim"
	CauseDeadline    Cause = "deadline"
	CausePanic       Cause = "kernel-panic"
	CauseMemory      Cause = "out-of-memory"
	CauseDisk        Cause = "disk-full"
	CauseCancelled   Cause = "cancelled"
	CauseBadGPU      Cause = "bad-gpu"
	CauseBoot        Cause = "boot-failed"
	CauseReboot      Cause = "rebooted"
	CauseGuardKilled Cause = "guard-killed"
	CauseStall       Cause = "stalled"
	CauseIdle        Cause = "idle"
	CauseDrain       Cause = "drained"
	CauseTerminated  Cause = "terminated-by-hand"
	CauseEC2         Cause = "ec2-failure"
	CauseSilent      Cause = "went-silent"
	CauseTimedOut    Cause = "timed-out"
)

// guardCauses are the guard's reasons that need no second opinion.
var guardCauses = map[string]Cause{
	console.ReasonDeadline:    CauseDeadline,
	console.ReasonBadGPU:      CauseBadGPU,
	console.ReasonBootFailed:  CauseBoot,
	console.ReasonBootTimeout: CauseBoot,
	console.ReasonStall:       CauseStall,
	console.ReasonIdle:        CauseIdle,
	console.ReasonDrain:       CauseDrain,
}

// deadlineNear is how long before its deadline a job that asks to be resumed is taken to leave because of it.
const deadlineNear = 30 * time.Minute

// Cause weighs EC2, the console and the job's annotations. Whoever
// ended the machine on purpose comes first; then the deepest fault, since a
// panic or a full disk also looks like a reboot or a silent runner.
func (e End) Cause() Cause {
	e.Machine = cmp.Or(e.Machine, new(cloud.Machine))
	m, log, annotated, hadJob := e.Machine, e.Console, e.Annotated, e.ID != 0
	cancelled := e.RunCancelled
	if hadJob {
		cancelled = e.Conclusion == runner.Cancelled && !e.cancelledByShutdown()
	}
	// A job that succeeded has got over whatever the console shows.
	troubled := !cancelled && (e.Conclusion != runner.Success || e.Working)
	cutOff := e.Working || hadJob && !e.Completed.Before(m.Halted)
	byHand := ending.ByHand(m) && !m.TagsLost // the tags would name any other ender
	leftInTime := (annotated.Resume || log.Resume) && hadJob
	switch {
	case m.StateReason == cloud.SpotReclaim:
		return CauseSpotReclaim
	case m.Ended == ending.Expired, ending.BySchedule(m), annotated.Deadline:
		return CauseDeadline
	case m.Ended == ending.Quiet, annotated.Stall:
		return CauseStall
	case guardCauses[log.Reason] != "":
		return guardCauses[log.Reason]
	case m.Ended == ending.Stop && !cancelled:
		return CauseStop
	case log.Panic:
		return CausePanic
	case byHand && cutOff && !cancelled:
		return CauseTerminated
	case troubled && e.ShowsSpotLoss():
		return CauseSpotReclaim
	case leftInTime && !m.Drain.IsZero():
		return CauseDrain
	case leftInTime && m.Deadline.Sub(e.Completed).Abs() < deadlineNear:
		return CauseDeadline
	case annotated.TimedOut, e.Conclusion == runner.TimedOut:
		return CauseTimedOut
	case troubled && e.ShowsOutOfMemory():
		return CauseMemory
	case troubled && (log.DiskFull || annotated.DiskFull):
		return CauseDisk
	case cancelled:
		return CauseCancelled
	case m.Ended == ending.Rollback:
		return CauseBoot
	case log.Reason == console.ReasonSecondBoot:
		return CauseReboot
	case log.Reason == console.ReasonGuardKilled:
		return CauseGuardKilled
	case byHand:
		return CauseTerminated
	case ending.ByEC2(m):
		return CauseEC2
	case log.Reason == console.ReasonShutdown && m.StateReason != cloud.TerminatedByCall:
		return CauseReboot
	case annotated.RunnerLost:
		return CauseSilent
	}
	return ""
}

// EndedBy says who ended a machine that is gone.
func EndedBy(m *cloud.Machine, cause Cause) string {
	switch {
	case m.StateReason == cloud.PoweredItselfOff:
		return "it powered itself off"
	case m.StateReason == cloud.SpotReclaim:
		return "EC2 took it back"
	case m.Ended != "":
		return "runnerctl terminated it"
	case cause == CauseDeadline:
		return "it was terminated after its deadline, as its schedule does"
	case m.StateReason == cloud.TerminatedByCall && m.TagsLost:
		return "it was terminated; CloudTrail shows by whom"
	case m.StateReason == cloud.TerminatedByCall:
		return "it was terminated, and not by runnerctl; CloudTrail shows by whom"
	}
	return "EC2 ended it"
}

// JobEnding says how a job ended: `job "train" failed`.
func JobEnding(job runner.Job) string {
	verb := "ended"
	switch job.Conclusion {
	case runner.Success:
		verb = "succeeded"
	case runner.Failure:
		verb = "failed"
	case runner.Cancelled:
		verb = "was cancelled"
	case runner.TimedOut:
		verb = "timed out"
	}
	return fmt.Sprintf("job %q %s", job.Name, verb)
}
