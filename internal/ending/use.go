// Package ending is the one way to end a machine. [InUse] says who is using a
// machine, a [Policy] says which of those uses a caller must respect, and
// [Ender.Retire] is the only code that terminates one.
package ending

import (
	"time"

	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

// Use is a set of reasons to keep a machine. It is a set because callers weigh them
// differently: `stop ID` ends a held machine, unless the machine is also claimed.
type Use uint8

// The uses.
const (
	Working          Use = 1 << iota // a job is in progress on it
	Busy                             // its runner shows busy, and no job record disproves that
	Held                             // by `runnerctl hold`
	HeldAfterFailure                 // by --hold-on-failure
	Claimed                          // another run has taken it with --reuse-idle, and has yet to use it
	Awaited                          // a queued job could run on it
	Starting                         // another job launched or claimed it, and is still running
	Unknown                          // something could not be read, so any of the above may be true

	Free Use = 0
)

// Has reports whether any of the uses is in the set.
func (u Use) Has(uses Use) bool { return u&uses != 0 }

// Caller is the workflow job that asks. Its own claims are not uses. Outside a workflow it is zero.
type Caller struct {
	Run        runner.RunRef
	RunnerName string
}

// InUse returns every use that the reading shows.
func InUse(r *evidence.Reading, by Caller, now time.Time) (uses Use) {
	add := func(use Use, applies bool) {
		if applies {
			uses |= use
		}
	}
	add(Working, r.Working != nil)
	// A dead runner can show busy for minutes. That is believed only where its job could be out of sight.
	add(Busy, r.Busy() && !r.OnlyJobIsOver() && (r.Online() || r.WorksUnseen() || r.Unknown != nil))
	add(Busy, r.MayWorkUnseen())
	add(Held, r.Machine.HoldUntil.After(now))
	add(HeldAfterFailure, r.FailureHoldEnd().After(now))
	add(Claimed, claimIsOpen(r, now) && isAnothersClaim(r, by))
	add(Awaited, r.Awaited != nil && !r.OnlyJobIsOver())
	add(Starting, r.StartJob != nil && r.StartJob.Status != runner.Completed && (by.RunnerName == "" || r.StartJob.RunnerName != by.RunnerName))
	add(Unknown, r.Unknown != nil)
	return uses
}

// claimIsOpen is true from a claim until it is used, or lapses with the machine's idle timeout.
func claimIsOpen(r *evidence.Reading, now time.Time) bool {
	m := r.Machine
	return m.ManyJobs && m.Drain.IsZero() && !r.ClaimUsed && now.Sub(m.Claimed) < m.IdleTimeout
}

func isAnothersClaim(r *evidence.Reading, by Caller) bool {
	switch {
	case by.Run.ID == 0:
		return true
	case r.Machine.Claim.Nonce == "":
		// A claim that a pass or a waiting start has renewed names no claimer. Assume that the launching run did not make the claim.
		return r.Shared() && by.Run == r.Run
	}
	return by.Run != r.Claimer()
}
