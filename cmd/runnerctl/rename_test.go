package main

import (
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

func TestAfterARenameDeadMachinesEndAndWorkingOrForeignOnesStay(t *testing.T) {
	for name, c := range map[string]struct{ scope, from, to, flag string }{
		"a repository":                      {"acme/ml", "acme/ml", "acme/vision", "--repo=acme/vision"},
		"a repository, by its old name":     {"acme/ml", "acme/ml", "acme/vision", "--repo=acme/ml"},
		"a repository that was transferred": {"acme/ml", "acme/ml", "labs/ml", "--repo=labs/ml"},
		"a repository's owner":              {"acme/ml", "acme", "labs", "--repo=labs/ml"},
		"an organization":                   {"acme", "acme", "labs", "--org=labs"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, sandbox.Options{})
			add := func(spec sandbox.MachineSpec) *sandbox.Instance {
				spec.Scope, spec.Age, spec.Run = c.scope, time.Hour, w.AddRun(sandbox.RunSpec{})
				return w.AddMachine(spec)
			}
			dead, overdue := add(sandbox.MachineSpec{Runner: sandbox.RunnerGone}), add(sandbox.MachineSpec{Deadline: -time.Minute})
			working := add(sandbox.MachineSpec{Working: true})
			foreign := w.AddMachine(sandbox.MachineSpec{Scope: "other/ml", Runner: sandbox.RunnerGone, Age: time.Hour})
			w.Rename(c.from, c.to)

			mustContain(t, invoke(t, exitDone, "list", c.flag).stdout, dead.ID, working.ID)
			mustContain(t, invoke(t, exitDone, "why", working.ID, c.flag).stdout, `job "train"`)
			mustContain(t, invoke(t, exitDone, "reconcile", c.flag).stdout, "--repo other/ml")
			if !dead.Ended() || !overdue.Ended() || overdue.Runner().Registered() || working.Ended() || foreign.Ended() {
				t.Errorf("ended: dead %v, overdue %v, working %v, foreign %v", dead.Ended(), overdue.Ended(), working.Ended(), foreign.Ended())
			}
			if invoke(t, exitDone, "stop", "--force", working.ID, c.flag); !working.Ended() {
				t.Error("stop did not find the machine")
			}
		})
	}
}

func TestTheOldNameOfARepositoryReachesTheMachinesOfItsNewOne(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	w.Rename("acme/ml", "acme/vision")
	dead := w.AddMachine(sandbox.MachineSpec{Scope: "acme/vision", Runner: sandbox.RunnerGone, Age: time.Hour})
	if invoke(t, exitDone, "reconcile", "--repo=acme/ml"); !dead.Ended() {
		t.Error("the machine still runs")
	}
}

func TestAnOrganizationDoesNotGetTheMachinesOfOneThatGaveItARepository(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	theirs := w.AddMachine(sandbox.MachineSpec{Scope: "acme", Run: w.AddRun(sandbox.RunSpec{}), Age: time.Hour})
	w.Rename("acme/ml", "labs/ml")
	if invoke(t, exitDone, "reconcile", "--org=labs"); theirs.Ended() {
		t.Error("the machine was ended")
	}
}
