package reconcile

import (
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ending"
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
func diagnose(s snapshot, log console.Log, annotated runner.Cause) Cause {
	m := s.Machine
	cancelled := s.Last != nil && s.Last.Conclusion == runner.Cancelled || s.Last == nil && s.Facts.Run.Conclusion == runner.Cancelled
	// A job that succeeded has got over whatever the console shows.
	troubled := !cancelled && (s.Last == nil || s.Last.Conclusion != runner.Success || s.Working != nil)
	cutOff := s.Working != nil || s.Last != nil && !s.Last.Completed.Before(m.Halted)
	leftInTime := annotated == runner.AskedResume && s.Last != nil
	switch {
	case m.StateReason == cloud.SpotReclaim:
		return CauseSpotReclaim
	case m.Ended == string(Expired), terminatedBySchedule(m):
		return CauseDeadline
	case m.Ended == string(Quiet):
		return CauseStall
	case guardCauses[log.Reason] != "":
		return guardCauses[log.Reason]
	case m.Ended == ending.Stop && !cancelled:
		return CauseStop
	case log.Panic:
		return CausePanic
	case terminatedByHand(m) && cutOff && !cancelled:
		return CauseTerminated
	case troubled && log.SpotNotice:
		return CauseSpotReclaim
	case leftInTime && !m.Drain.IsZero():
		return CauseDrain
	case leftInTime && m.Deadline.Sub(s.Last.Completed).Abs() < deadlineNear:
		return CauseDeadline
	case troubled && (log.OOMKills > 0 || annotated == runner.OutOfMemory):
		return CauseMemory
	case troubled && (log.DiskFull || annotated == runner.OutOfDisk):
		return CauseDisk
	case cancelled:
		return CauseCancelled
	case m.Ended == ending.Rollback:
		return CauseBoot
	case log.Reason == console.ReasonSecondBoot:
		return CauseReboot
	case log.Reason == console.ReasonGuardKilled:
		return CauseGuardKilled
	case terminatedByHand(m):
		return CauseTerminated
	case m.StateReason != "" && m.StateReason != cloud.TerminatedByCall && m.StateReason != cloud.PoweredItselfOff:
		return CauseEC2
	case annotated == runner.RunnerLost:
		return CauseSilent
	}
	return ""
}

// A schedule and a person both leave no reason, and only the time tells them apart.
func unsigned(m *cloud.Machine) bool { return m.StateReason == cloud.TerminatedByCall && m.Ended == "" }

func terminatedBySchedule(m *cloud.Machine) bool {
	return unsigned(m) && !m.Deadline.IsZero() && m.Halted.After(m.Deadline)
}

func terminatedByHand(m *cloud.Machine) bool { return unsigned(m) && !terminatedBySchedule(m) }
