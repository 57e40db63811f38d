package main

import (
	"slices"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

func TestDoctorLiveSaysWhatItSpendsAndPrintsNoAccount(t *testing.T) {
	w := newWorld(t, sandbox.Options{Boot: sandbox.BootAfter(0)})
	w.After(sandbox.Match{Op: "CreateTags"}, func(call sandbox.Call) {
		if slices.Contains(call.TagKeys, cloud.TagDrain) {
			w.Instance(call.Targets[0]).GuardPowersOff("ended reason=drain")
			w.Advance(10 * time.Minute)
		}
	})
	w.Deny("scheduler:CreateSchedule") // whose warning names the caller
	out := invoke(t, exitFailed, "doctor", "--live", "--engine", "ec2", "--scheduler-role", "arn:aws:iam::"+sandbox.Account+":role/runnerctl-scheduler")
	mustContain(t, out.stderr, "launches one real machine")
	mustContain(t, out.stdout, "it gives the reason: drain", "arn:aws:sts::***")
	mustLack(t, out.stdout+out.stderr, sandbox.Account, sandbox.Token)
}

func TestDoctorLiveKeepsToTheBudget(t *testing.T) {
	w := newWorld(t, sandbox.Options{Boot: sandbox.BootAfter(0)})
	setEnv(t, "RUNNERCTL_ENGINE=ec2", "RUNNERCTL_LEDGER="+t.TempDir())
	invoke(t, exitDone, "start", "--instance-type", "g5.12xlarge")
	w.Advance(time.Minute)
	mustContain(t, invoke(t, exitFailed, "doctor", "--live", "--budget", "0.01").stdout, "live: launch")
	if launched := len(w.Instances()) - 1; launched > 0 {
		t.Errorf("doctor launched %d machines", launched)
	}
}
