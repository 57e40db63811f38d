package ending

import (
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

// The reasons that are recorded on a machine as it is ended.
const (
	// A job that was ended with one of these was ended on purpose, and is not run again.
	Stop     = "stop"
	Rollback = "rollback"

	Finished = "finished" // its job or its run had ended by itself
	Expired  = "expired"
	Stopped  = "stopped"
	Quiet    = "quiet"
	Orphaned = "orphaned"
	Offline  = "offline"
	Idle     = "idle"
)

// RestsOnCloud reports whether the reason needs nothing from GitHub.
func RestsOnCloud(reason string) bool { return reason == Expired || reason == Stopped }

// MayHaveJustBeenStopped reports whether the machine's job failed just as the cloud listed the machine, or later.
// A person may have ended it, and another reason written over theirs would earn the job a retry.
func MayHaveJustBeenStopped(r *evidence.Reading, listedAt time.Time) bool {
	return r.Last != nil && r.Last.Conclusion != runner.Success && listedAt.Sub(r.Last.Completed) < 10*time.Second
}

// HasRetries reports whether the reason for the machine's end can decide a retry, for its own run or one that claimed it.
func HasRetries(m *cloud.Machine) bool { return m.Retries > 0 || m.Claim.Retries > 0 }

// A schedule and a person both record no reason, and only the time tells them apart.
func withoutReason(m *cloud.Machine) bool {
	return m.StateReason == cloud.TerminatedByCall && m.Ended == ""
}

// BySchedule reports whether the machine was terminated as its schedule does it.
func BySchedule(m *cloud.Machine) bool {
	return withoutReason(m) && !m.Deadline.IsZero() && m.Halted.After(m.Deadline)
}

// ByHand reports whether somebody terminated or stopped the machine from outside runnerctl.
func ByHand(m *cloud.Machine) bool { return withoutReason(m) && !BySchedule(m) }

// ByEC2 reports whether EC2 ended the machine unasked, as it does for a spot reclaim or a failed host.
func ByEC2(m *cloud.Machine) bool {
	return m.StateReason != "" && m.StateReason != cloud.TerminatedByCall && m.StateReason != cloud.PoweredItselfOff
}
