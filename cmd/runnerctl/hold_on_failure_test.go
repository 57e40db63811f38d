package main

import (
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// heldMachine was started with --hold-on-failure 2h, and its job has just exited with that status.
func heldMachine(w *sandbox.World, status int) (*sandbox.Instance, *sandbox.Run) {
	run := w.AddRun(sandbox.RunSpec{})
	m := w.AddMachine(sandbox.MachineSpec{Run: run, Working: true, Tags: sandbox.Tags{cloud.TagHoldOnFailure: "2h0m0s"}})
	run.Job("train").Finish(sandbox.Failure, sandbox.ExitCode(status))
	return m, run
}

func TestStopSparesAMachineThatIsHeldAfterAFailureUnlessForced(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	m, run := heldMachine(w, 1)
	const spared = `job "train" failed, and --hold-on-failure keeps it until`
	mustContain(t, invoke(t, exitDone, "stop", m.ID, "--json").stdout, `"action": "keep"`)
	mustContain(t, invoke(t, exitDone, "stop", "--label", m.Tag(cloud.TagLabel)).stdout, spared)
	setEnv(t, run.Env()...)
	if mustContain(t, invoke(t, exitDone, "stop").stdout, spared); m.Ended() {
		t.Fatal("it was ended")
	}
	if invoke(t, exitDone, "stop", m.ID, "--force"); !m.Ended() {
		t.Error("it still runs")
	}
}

func TestStopEndsAMachineWhoseJobLeftToBeResumedOrWhoseHoldIsOver(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	over, _ := heldMachine(w, 1)
	w.Advance(2*time.Hour + time.Second)
	resumed, _ := heldMachine(w, 75)
	if invoke(t, exitDone, "stop", over.ID, resumed.ID); !over.Ended() || !resumed.Ended() {
		t.Errorf("ended after its hold: %v; after exit 75: %v", over.Ended(), resumed.Ended())
	}
}

func TestAWorkflowsStopKeepsAMachineThatMayBeHeldWhileGitHubIsDown(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	m, run := heldMachine(w, 1)
	w.Inject(sandbox.Match{Op: "ListJobs"}, sandbox.Fault{Status: 403})
	setEnv(t, run.Env()...)
	if invoke(t, exitFailed, "stop", "--label", m.Tag(cloud.TagLabel)); m.Ended() {
		t.Error("it was ended")
	}
}

func TestListAndWhyShowAHoldAfterAFailureWithTheTimeAndMoneyLeft(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	m, _ := heldMachine(w, 1)
	w.Advance(29*time.Minute + 30*time.Second)
	mustContain(t, invoke(t, exitDone, "list").stdout, "held", "on hold for another 1h30m", "which will cost $0.79")
	mustContain(t, invoke(t, exitDone, "list", "--json").stdout, `"reason": "held"`, `"hold_until": `)
	mustContain(t, invoke(t, exitDone, "why", m.ID).stdout, "in 1h30m  hold ends")
}
