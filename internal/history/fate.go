package history

import (
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/runner"
)

// Outcome is what one job's end means for its run.
type Outcome int

// The outcomes.
const (
	NotLost   Outcome = iota // no reason for a retry, and none against
	Lost                     // a reason for one
	OnPurpose                // rules one out
	Undecided
)

// A Fate is what became of a job that did not succeed.
type Fate struct {
	Outcome Outcome
	Words   string
	Due     time.Time // for Undecided
}

// Fate takes the first rule that fits; the table in docs/long-jobs.md has them in this order. The rules that the console could
// overturn wait until it can be read: a blank one says nothing either way.
func (e End) Fate(now time.Time) Fate {
	if f, found := e.endedOnPurpose(); found {
		return f
	}
	f, certain := e.fateByEvidence()
	if due := e.consoleDue(); !certain && now.Before(due) {
		return Fate{Undecided, "its machine's console cannot be read yet; a later pass decides", due}
	}
	return f
}

func (e End) endedOnPurpose() (f Fate, found bool) {
	m := e.Machine
	switch {
	case e.Annotated.Cancelled:
		return Fate{Outcome: OnPurpose, Words: "the run was cancelled"}, true
	case m == nil && e.mayBeLost():
		return Fate{Outcome: OnPurpose, Words: "its machine is out of sight, and may have been ended on purpose"}, true
	case m == nil:
		return Fate{Outcome: NotLost, Words: "its machine is out of sight"}, true
	case e.Unseen && !e.explainsItsEnd():
		return Fate{Outcome: OnPurpose, Words: "nobody saw how its machine ended, which may have been on purpose"}, true
	case m.Ended == ending.Stop, m.Ended == ending.Rollback:
		return Fate{Outcome: OnPurpose, Words: "its machine was ended by `runnerctl stop`"}, true
	case m.Ended == ending.Stopped && !e.failedInAStep():
		return Fate{Outcome: OnPurpose, Words: "somebody stopped its machine"}, true
	case ending.ByHand(m) && !m.Halted.After(e.Completed):
		return Fate{Outcome: OnPurpose, Words: "somebody terminated or stopped its machine"}, true
	}
	return Fate{}, false
}

// fateByEvidence also reports whether the Fate stands whatever more the console may come to show.
func (e End) fateByEvidence() (f Fate, certain bool) {
	m := e.Machine
	switch {
	case e.Conclusion == runner.TimedOut, e.Annotated.TimedOut:
		return Fate{Outcome: NotLost, Words: "it reached its timeout-minutes"}, true
	case e.stalled():
		return Fate{Outcome: NotLost, Words: "it was ended for being quiet"}, true
	case e.Conclusion == runner.Cancelled && !e.cancelledByShutdown():
		return Fate{Outcome: NotLost, Words: "it was cancelled"}, !m.Halted.IsZero() || ranOnAfterCancel(e.Job)
	case e.askedToBeResumed():
		return Fate{Outcome: Lost, Words: "it exited 75, asking to be resumed"}, true
	case m.StateReason == cloud.SpotReclaim && e.machineEndedFirst(), e.leftOnSpotNotice():
		return Fate{Outcome: Lost, Words: "EC2 reclaimed its spot machine"}, true
	case ending.ByEC2(m) && e.machineEndedFirst():
		return Fate{Outcome: Lost, Words: "EC2 ended its machine"}, true
	case e.cutAtDeadline():
		return Fate{Outcome: Lost, Words: "its machine reached its deadline"}, true
	case e.ranOutOfMemory() && (m.OnOOM == "" || m.OnOOM == m.Type):
		return Fate{Outcome: NotLost, Words: "it ran out of memory on " + m.Type + ", and --on-oom names no other type"}, !e.nearDeadline()
	case e.ranOutOfMemory():
		return Fate{Outcome: Lost, Words: "it ran out of memory; the next attempt gets " + m.OnOOM}, true
	case e.filledItsDisk():
		return Fate{Outcome: NotLost, Words: "it filled its disk, and would again: raise --disk-size"}, !e.nearDeadline()
	case e.failedInAStep():
		return Fate{Outcome: NotLost, Words: "it failed by itself"}, !e.AnnotationsDenied && !e.nearDeadline()
	}
	return Fate{Outcome: Lost, Words: "its runner went silent, or was killed"}, false
}
