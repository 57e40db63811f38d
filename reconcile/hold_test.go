package reconcile_test

import (
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	r "github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

// holding adds --hold-on-failure 1h.
func holding(machine spec) spec {
	machine.Tags = sandbox.Tags{cloud.TagHoldOnFailure: "1h0m0s"}
	return machine
}

// fail ends the job and its run, and leaves the machine on.
func (w workflow) fail(annotations ...string) {
	w.train.Finish(sandbox.Failure, annotations...)
	w.run.Complete(sandbox.Failure)
}

func TestAFailedJobsMachineIsKeptForItsHoldAndNoLonger(t *testing.T) {
	w := newScene(t).workflow(holding(spec{}))
	w.fail(sandbox.ExitCode(1))
	w.Advance(58 * minute)
	w.expect(w.pass(), w.m, r.Keep, r.Held, `job "train" failed 58m ago`, "on hold for another", "which will cost $0.02")
	w.expectNoWrites()
	w.Advance(2*minute + time.Second)
	w.expect(w.pass(), w.m, r.End, r.Finished)
}

func TestTheDeadlineCutsAHoldAfterAFailureShort(t *testing.T) {
	w := newScene(t).workflow(holding(spec{Deadline: 20 * minute}))
	w.fail(sandbox.ExitCode(1))
	if v := w.verdict(w.pass(), w.m); v.Reason != r.Held || !v.Machine.HoldUntil.Equal(v.Machine.Deadline) {
		t.Errorf("it is %s until %s, and its deadline is %s", v.Reason, v.Machine.HoldUntil, v.Machine.Deadline)
	}
	w.Advance(21 * minute)
	w.expect(w.pass(), w.m, r.End, r.Expired)
}

func TestOtherEndingsOfAJobGetNoHold(t *testing.T) {
	notice := func(message string) func(workflow) {
		return func(w workflow) {
			w.train.Report(sandbox.Report{Conclusion: sandbox.Failure, Annotations: []sandbox.Annotation{{Level: "notice", Message: message}}})
		}
	}
	for name, end := range map[string]func(workflow){
		"a success":            func(w workflow) { w.train.Finish(sandbox.Success) },
		"a cancel":             func(w workflow) { w.run.Cancel() },
		"a timeout":            func(w workflow) { w.train.Finish(sandbox.TimedOut) },
		"exit 75":              func(w workflow) { w.fail(sandbox.ExitCode(75)) },
		"exit 75 through exec": notice(sandbox.AskedToBeResumed),
		"a spot notice":        notice("EC2 gave notice that it takes this spot machine back."),
		"a drain":              func(w workflow) { w.m.SetTag(cloud.TagDrain, w.in(0)); w.fail(sandbox.ExitCode(1)) },
		"a success whose console says otherwise": func(w workflow) {
			w.m.WriteConsole("runnerctl: note the job failed, and hold-on-failure is set\n")
			w.train.Finish(sandbox.Success)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newScene(t).workflow(holding(spec{}))
			end(w)
			w.Advance(3 * minute)
			w.expect(w.pass(), w.m, r.End, r.Finished)
		})
	}
}

func TestAHoldStandsWhereAnnotationsCannotBeRead(t *testing.T) {
	w := newScene(t).workflow(holding(spec{}))
	w.Grant(sandbox.Checks, sandbox.NoAccess)
	w.fail(sandbox.ExitCode(1))
	w.Advance(3 * minute)
	w.expect(w.pass(), w.m, r.Keep, r.Held)
}

func TestAHoldOutlastsARerunAndAQuietCPU(t *testing.T) {
	w := newScene(t).workflow(holding(spec{Age: 2 * hour}))
	w.opts.Policy.MinCPU, w.opts.Policy.MinCPUFor = 5, 30*minute
	w.m.SetCPU(1, 0)
	w.fail(sandbox.ExitCode(1))
	w.run.Rerun()
	w.Advance(45 * minute)
	w.expect(w.pass(), w.m, r.Keep, r.Held)
}

func TestALostJobIsRetriedWithoutWaitingForTheHold(t *testing.T) {
	w := newScene(t).workflow(holding(spec{Retries: 1}))
	w.m.Crash()
	w.Advance(13 * minute)
	w.run.Complete(sandbox.Failure)
	w.expect(w.pass(), w.m, r.Keep, r.Held)
	if w.run.Attempt() != 2 {
		t.Error("it was not run again")
	}
}

func TestASharedMachineIsHeldForAJobOfAnotherRunThatHasFinished(t *testing.T) {
	s := newScene(t)
	m, other := s.AddMachine(holding(spec{Label: "gpu", Shared: true, Age: minute})), s.AddRun(sandbox.RunSpec{})
	other.AddJob(sandbox.JobSpec{On: m.Runner()}).Finish(sandbox.Failure, sandbox.ExitCode(1))
	other.Complete(sandbox.Failure)
	s.expect(s.reconciler().List(t.Context()), m, r.Keep, r.Held) // although it is young enough to be booting
	s.Advance(30 * minute)
	s.expect(s.pass(), m, r.Keep, r.Held)
	s.Advance(31 * minute)
	s.expect(s.pass(), m, r.End, r.Finished)
}

func TestAnOrganizationsOrphanWaitsOutAHoldThatCannotBeSeen(t *testing.T) {
	s := newScene(t)
	s.opts.Scopes = []runner.Scope{connect.Org}
	m := s.AddMachine(holding(spec{Scope: connect.Org.Name(), Shared: true, Runner: sandbox.RunnerGone}))
	s.expect(s.pass(), m, r.Mark, r.Orphaned)
	s.Advance(59 * minute)
	s.expect(s.pass(), m, r.Mark, r.Orphaned)
	s.Advance(2 * minute)
	s.expect(s.pass(), m, r.End, r.Orphaned)
}
