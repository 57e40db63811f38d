package ending

import (
	"slices"

	"github.com/runnerctl/runnerctl/internal/evidence"
)

const anyHold = Held | HeldAfterFailure

// A Policy returns the uses that keep a machine from being ended for that reason.
type Policy func(r *evidence.Reading, reason string) (keptBy Use)

// ForReconciler is the policy of `runnerctl reconcile`, whose reasons come from reconcile/decide.go.
func ForReconciler(r *evidence.Reading, reason string) Use {
	switch {
	case reason == Expired:
		return Unknown // tags that cannot be read may hold a later deadline
	case reason == Stopped, reason == Quiet && (r.Working != nil || r.Busy()):
		return Unknown | Held
	case reason == Offline: // a runner that shows busy has been given a longer wait
		return Unknown | anyHold | Working
	case reason == Idle:
		return Unknown | anyHold | Working | Busy | Awaited | Claimed
	}
	return Unknown | anyHold | Working | Busy
}

// ForStop is the policy of `runnerctl stop`. The more exactly the caller names a machine, the less keeps it.
// ids are the machines named by id, and byLabel is false where the others were selected by their run.
func ForStop(by Caller, ids []string, byLabel bool) Policy {
	return func(r *evidence.Reading, _ string) Use {
		keptBy, inWorkflow := Working|Busy|HeldAfterFailure, by.Run.ID != 0
		if inWorkflow && r.Machine.HoldOnFailure > 0 { // its job may have failed
			keptBy |= Unknown
		}
		if inWorkflow && r.Shared() { // other runs may need it
			keptBy |= Claimed | Awaited | Unknown
		}
		if slices.Contains(ids, r.Machine.ID) {
			return keptBy
		}
		if r.Claimer().ID != 0 {
			keptBy |= Claimed
		}
		if !byLabel || inWorkflow && r.Owner().ID != 0 && r.Owner() != by.Run { // it may be another job's
			keptBy |= Awaited | Starting | Unknown
		}
		return keptBy | Held
	}
}

// ForRollback is the policy of a `runnerctl start` that has failed. Where GitHub cannot
// be asked, it keeps the machines that reachable says a job may have reached.
func ForRollback(reachable func(runnerName string) bool) Policy {
	return func(r *evidence.Reading, _ string) Use {
		if reachable(r.Machine.Runner) || r.Machine.Pool != "" {
			return Working | Busy | anyHold | Claimed | Unknown
		}
		return Working | Busy | anyHold
	}
}

// ForServe is the policy of `runnerctl serve`. A queued job keeps no machine, since its pool will have another.
func ForServe(*evidence.Reading, string) Use { return Unknown | anyHold | Working | Busy }

// Force is the policy of --force.
func Force(*evidence.Reading, string) Use { return Free }
