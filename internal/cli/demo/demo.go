// Package demo has the stories of `runnerctl demo`: a bad night on an ML team's fleet, jobs arriving at pools, and a month of costs.
package demo

import (
	"fmt"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// BootTime is how long a machine launched into the demo takes to come online.
const BootTime = time.Second

// BadNight returns a world in which the usual things have gone wrong. Its first zone
// has run out of GPUs, and the others of the cheapest L4s.
func BadNight() *sandbox.World {
	w := sandbox.New(sandbox.Options{Seed: 1, Boot: sandbox.BootAfter(BootTime)})
	w.Refuse(sandbox.Refusal{Zone: "us-east-1a"})
	w.Refuse(sandbox.Refusal{Type: "g6.xlarge"})
	w.Refuse(sandbox.Refusal{Type: "g6.2xlarge"})
	sweepThatFilledItsDisks(w)

	// Somebody deleted its runner in GitHub's settings, which ends no instance.
	w.AddMachine(sandbox.MachineSpec{Age: 2*time.Hour + 40*time.Minute, Runner: sandbox.RunnerGone, Run: w.AddRun(sandbox.RunSpec{Age: 3 * time.Hour})})

	// Started from a laptop and forgotten. An earlier pass marked it.
	w.AddMachine(sandbox.MachineSpec{Type: "g6.xlarge", Age: 55 * time.Minute, Label: "scratch", Tags: sandbox.Tags{
		"runnerctl:suspect": "idle " + w.Now().Add(-25*time.Minute).UTC().Format(time.RFC3339),
	}})

	// Its job hung, and took the guard with it.
	hung := w.AddRun(sandbox.RunSpec{Age: 8 * time.Hour})
	overdue := w.AddMachine(sandbox.MachineSpec{Type: "g5.12xlarge", Age: 7*time.Hour + 5*time.Minute, Run: hung})
	hung.AddJob(sandbox.JobSpec{Name: "pretrain", On: overdue.Runner(), Age: 7 * time.Hour})

	// Its job loads every core, so the runner misses its heartbeats. It must be kept.
	healthy := w.AddRun(sandbox.RunSpec{Age: 50 * time.Minute})
	working := w.AddMachine(sandbox.MachineSpec{Type: "g5.xlarge", Age: 47 * time.Minute, Run: healthy})
	healthy.AddJob(sandbox.JobSpec{Name: "eval", On: working.Runner(), Age: 45 * time.Minute})
	working.Runner().SetStatus(sandbox.Offline)

	w.AddInstance(sandbox.InstanceSpec{Type: "g5.xlarge", Age: 400 * time.Hour, Tags: sandbox.Tags{"Name": "inference-prod"}})
	w.Advance(sandbox.ConsoleLag)
	return w
}

func sweepThatFilledItsDisks(w *sandbox.World) {
	const age = 3*time.Hour + 12*time.Minute
	run := w.AddRun(sandbox.RunSpec{Age: age})
	for shard := range 8 {
		m := w.AddMachine(sandbox.MachineSpec{Type: "g5.xlarge", Age: age, Run: run, Runner: sandbox.RunnerOffline})
		run.AddJob(sandbox.JobSpec{
			Name: fmt.Sprintf("sweep (%d)", shard+1), On: m.Runner(), Age: age - 2*time.Minute,
			Conclusion: sandbox.Failure, EndedAgo: age - time.Duration(21+3*shard)*time.Minute,
			Annotations: []string{sandbox.LostCommunication},
		})
		m.SetConsole("[   48.210422] runnerctl: stage online\n[  655.731009] runnerctl: disk-full\n")
		m.Crash()
	}
	run.Complete(sandbox.Failure)
}
