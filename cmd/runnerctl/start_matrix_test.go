package main

import (
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// inJob makes the test the first of a run's jobs, which are all in progress.
func inJob(t *testing.T, w *sandbox.World, names ...string) {
	t.Helper()
	run := w.AddRun(sandbox.RunSpec{})
	for _, name := range names {
		run.AddJob(sandbox.JobSpec{Name: name, Hosted: true})
	}
	setEnv(t, append(run.Env(), "RUNNER_NAME="+run.Jobs()[0].RunnerName())...)
}

func TestStartWarnsWhereAMatrixWouldLoseItsLabel(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	cells := []string{"start (g4dn.xlarge)", "start (g5.xlarge)"}
	called := []string{"start (g4dn.xlarge) / start", "start (g5.xlarge) / start"}
	for name, c := range map[string]struct {
		jobs     []string
		variable string
		warns    bool
	}{
		"two cells":                        {cells, "", true},
		"cells with names of their own":    {[]string{"Get a T4", "Get an A10G"}, cellsVariable + "=2", true},
		"cells that call runner.yml":       {called, delegatedVariable + "=true", true},
		"cells inside a called workflow":   {[]string{"ci / start (a)", "ci / start (b)"}, "", true},
		"cells that call a whole workflow": {called, "", false},
		"a label for each cell":            {cells, "RUNNERCTL_LABEL=gpu-g4dn", false},
		"an extra label for each cell":     {cells, "RUNNERCTL_EXTRA_LABELS=g4dn", false},
		"one cell beside another matrix":   {[]string{"start (g5.xlarge)", "lint (go)", "lint (sh)"}, cellsVariable + "=1", false},
	} {
		t.Run(name, func(t *testing.T) {
			inJob(t, launchWorld(t), c.jobs...)
			if c.variable != "" {
				setEnv(t, c.variable)
			}
			if said := invoke(t, exitDone, "start").stderr; strings.Contains(said, "examples/matrix.yml") != c.warns {
				t.Errorf("want a warning: %t, got:\n%s", c.warns, said)
			}
		})
	}
}

func TestStartWarnsWhereCellsGiveOneLabelToDifferentMachines(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	inJob(t, launchWorld(t), "start (a)", "start (b)", "start (c)")
	invoke(t, exitDone, "start", "--label", "gpu")
	mustLack(t, invoke(t, exitDone, "start", "--label", "gpu").stderr, "matrix")
	mustContain(t, invoke(t, exitDone, "start", "--label", "gpu", "--instance-type", "g5.xlarge").stderr, "another cell of this matrix", "g4dn.xlarge")
}
