package cloud_test

import (
	"encoding/json"
	"maps"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/runner"
)

func newAccount(t *testing.T) (*sandbox.World, *ec2.Client) {
	t.Helper()
	w := sandboxtest.Listen(t, sandbox.Options{})
	return w, sandboxtest.Connect(t, w).Cloud
}

func readBack(t *testing.T, c *ec2.Client, instance *sandbox.Instance) cloud.Machine {
	t.Helper()
	found, err := c.Reread(t.Context(), cloud.Machine{ID: instance.ID, Region: connect.Region})
	if err != nil || len(found.Machines) != 1 {
		t.Fatalf("found %d machines: %v", len(found.Machines), err)
	}
	return found.Machines[0]
}

// Running machines carry the tags in the fixture. Add to it, and never change it.
func TestFormat1IsReadAndWrittenAsReleased(t *testing.T) {
	var fixture struct{ Least, Launch, Later sandbox.Tags }
	data, err := os.ReadFile("testdata/format1.json")
	if err == nil {
		err = json.Unmarshal(data, &fixture)
	}
	if err != nil {
		t.Fatal(err)
	}
	at := func(hour, minute int) time.Time { return time.Date(2026, 1, 1, hour, minute, 0, 0, time.UTC) }
	const name = "runnerctl-1767225600-k3x9q2mb"
	full := maps.Clone(fixture.Launch)
	maps.Copy(full, fixture.Later)

	w, client := newAccount(t)
	for _, c := range []struct {
		stored, atLaunch sandbox.Tags
		want             cloud.Record
	}{
		{fixture.Least, fixture.Least, cloud.Record{
			Scope: "github.com/acme", Runner: name, Label: "gpu-pool", ManyJobs: true, Shared: true,
			Created: at(0, 0), Deadline: at(6, 30), BootTimeout: 10 * time.Minute, IdleTimeout: 15 * time.Minute,
		}},
		{full, fixture.Launch, cloud.Record{
			Scope: "github.com/acme/ml", Runner: name, RunnerID: 4711, Label: "runnerctl-1767225600-a1b2c3d4",
			Run: runner.ParseRunURL("https://github.com/acme/ml/actions/runs/123/attempts/1"), StartJob: 98765432101,
			Retries: 2, OnOOM: "g5.4xlarge", Shape: "5f2b9c0d1e7a3b64",
			Created: at(0, 0), Deadline: at(6, 30), BootTimeout: 20 * time.Minute, IdleTimeout: time.Hour,
			Schedule: name, Suspect: cloud.Mark{Reason: "offline", Since: at(1, 0)},
			HoldUntil: at(2, 0), Drain: at(3, 0), Claimed: at(4, 0), Ended: "idle",
			Claim: cloud.Claim{Run: runner.ParseRunURL("https://github.com/acme/ml/actions/runs/124/attempts/2"), StartJob: 98765432102, Retries: 1, Nonce: "a1b2c3d4e5"},
		}},
	} {
		m := readBack(t, client, w.AddInstance(sandbox.InstanceSpec{Tags: c.stored}))
		if diff := cmp.Diff(c.want, m.Record); diff != "" || m.Damage != nil || !m.Managed() {
			t.Errorf("read (damage: %v):\n%s", m.Damage, diff)
		}
		written := sandbox.Tags{}
		for _, tag := range c.want.LaunchTags() {
			written[tag.Key] = tag.Value
		}
		if diff := cmp.Diff(c.atLaunch, written); diff != "" {
			t.Errorf("written:\n%s", diff)
		}
	}
}

func TestARestartDoesNotMakeAMachineYoung(t *testing.T) {
	w, client := newAccount(t)
	instance := w.AddMachine(sandbox.MachineSpec{Age: 3 * time.Hour})
	instance.Stop()
	instance.Restart()
	if m := readBack(t, client, instance); m.Launched.Sub(m.Created) < 3*time.Hour-time.Minute {
		t.Errorf("created %s, launched %s", m.Created, m.Launched)
	}
}
