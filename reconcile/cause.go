package reconcile

import (
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/runner"
)

// Cause is what happened to a machine, where Reason is the rule that noticed.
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

// diagnose weighs EC2, the console and the last job's annotations. Whoever
// ended the machine on purpose comes first; then the deepest fault, since a
// panic or a full disk also looks like a reboot or a silent runner.
func diagnose(s snapshot, log console.Log, annotated runner.Signs) Cause {
	m := s.Machine
	cancelled := s.LastAttempt.Conclusion == runner.Cancelled
	if s.Last != nil {
		last := retry.Job{Job: *s.Last, Machine: m, Annotated: annotated, Console: log}
		cancelled = last.Conclusion == runner.Cancelled && !last.CancelledByShutdown()
	}
	// A job that succeeded has got over whatever the console shows.
	troubled := !cancelled && (s.Last == nil || s.Last.Conclusion != runner.Success || s.Working != nil)
	cutOff := s.Working != nil || s.Last != nil && !s.Last.Completed.Before(m.Halted)
	byHand := ending.ByHand(m) && len(m.Tags) > 0 // the tags would name any other ender
	leftInTime := (annotated.Resume || log.Resume) && s.Last != nil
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
	case troubled && (log.SpotNotice || annotated.SpotNotice):
		return CauseSpotReclaim
	case leftInTime && !m.Drain.IsZero():
		return CauseDrain
	case leftInTime && m.Deadline.Sub(s.Last.Completed).Abs() < deadlineNear:
		return CauseDeadline
	case annotated.TimedOut, s.Last != nil && s.Last.Conclusion == runner.TimedOut:
		return CauseTimedOut
	case troubled && (log.OOMKills > 0 || annotated.OutOfMemory):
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
