package retry

import (
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/runner"
)

// outcome is what one job's end means for its run.
type outcome int

const (
	notLost   outcome = iota // no reason for a retry, and none against
	lost                     // a reason for one
	onPurpose                // rules one out
	undecided
)

// jobEnding is what became of a job.
type jobEnding struct {
	outcome outcome
	words   string
	due     time.Time // for undecided
}

// endingAt takes the first rule that fits. The rules that the console could
// overturn wait until it can be read: a blank one says nothing either way.
func (j Job) endingAt(now time.Time) jobEnding {
	if f, found := j.endedOnPurpose(); found {
		return f
	}
	f, certain := j.endingByEvidence()
	if due := j.consoleDue(); !certain && now.Before(due) {
		return jobEnding{undecided, "its machine's console cannot be read yet; a later pass decides", due}
	}
	return f
}

func (j Job) endedOnPurpose() (f jobEnding, found bool) {
	m := j.Machine
	switch {
	case j.Annotated.Cancelled:
		return jobEnding{outcome: onPurpose, words: "the run was cancelled"}, true
	case m == nil && j.mayBeLost():
		return jobEnding{outcome: onPurpose, words: "its machine is out of sight, and may have been ended on purpose"}, true
	case m == nil:
		return jobEnding{outcome: notLost, words: "its machine is out of sight"}, true
	case j.EndUnseen && !j.explainsItsEnd():
		return jobEnding{outcome: onPurpose, words: "nobody saw how its machine ended, which may have been on purpose"}, true
	case m.Ended == ending.Stop, m.Ended == ending.Rollback:
		return jobEnding{outcome: onPurpose, words: "its machine was ended by `runnerctl stop`"}, true
	case m.Ended == ending.Stopped && !j.failedInAStep():
		return jobEnding{outcome: onPurpose, words: "somebody stopped its machine"}, true
	case ending.ByHand(m) && !m.Halted.After(j.Completed):
		return jobEnding{outcome: onPurpose, words: "somebody terminated or stopped its machine"}, true
	}
	return jobEnding{}, false
}

// endingByEvidence also reports whether the jobEnding stands whatever more the console may come to show.
func (j Job) endingByEvidence() (f jobEnding, certain bool) {
	m := j.Machine
	switch {
	case j.Conclusion == runner.TimedOut, j.Annotated.TimedOut:
		return jobEnding{outcome: notLost, words: "it reached its timeout-minutes"}, true
	case j.stalled():
		return jobEnding{outcome: notLost, words: "it was ended for being quiet"}, true
	case j.Conclusion == runner.Cancelled && !j.CancelledByShutdown():
		return jobEnding{outcome: notLost, words: "it was cancelled"}, !m.Halted.IsZero() || ranOnAfterCancel(j.Job)
	case j.askedToBeResumed():
		return jobEnding{outcome: lost, words: "it exited 75, asking to be resumed"}, true
	case m.StateReason == cloud.SpotReclaim && j.machineEndedFirst(), j.leftOnSpotNotice():
		return jobEnding{outcome: lost, words: "EC2 reclaimed its spot machine"}, true
	case ending.ByEC2(m) && j.machineEndedFirst():
		return jobEnding{outcome: lost, words: "EC2 ended its machine"}, true
	case j.cutAtDeadline():
		return jobEnding{outcome: lost, words: "its machine reached its deadline"}, true
	case j.ranOutOfMemory() && (m.OnOOM == "" || m.OnOOM == m.Type):
		return jobEnding{outcome: notLost, words: "it ran out of memory on " + m.Type + ", and --on-oom names no other type"}, !j.nearDeadline()
	case j.ranOutOfMemory():
		return jobEnding{outcome: lost, words: "it ran out of memory; the next attempt gets " + m.OnOOM}, true
	case j.filledItsDisk():
		return jobEnding{outcome: notLost, words: "it filled its disk, and would again: raise --disk-size"}, !j.nearDeadline()
	case j.failedInAStep():
		return jobEnding{outcome: notLost, words: "it failed by itself"}, !j.AnnotationsDenied && !j.nearDeadline()
	}
	return jobEnding{outcome: lost, words: "its runner went silent, or was killed"}, false
}
