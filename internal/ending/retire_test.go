package ending_test

import (
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
)

func TestRetire(t *testing.T) {
	type scene struct {
		*sandbox.World
		m   *sandbox.Instance
		run *sandbox.Run
	}
	removal := sandbox.Match{Op: "DeleteRunner"}
	jobArrives := func(s scene, busy bool) {
		s.BeforeNext(removal, func(sandbox.Call) {
			s.run.AddJob(sandbox.JobSpec{On: s.m.Runner()})
			s.m.Runner().SetBusy(busy)
		})
	}
	for name, c := range map[string]struct {
		arrange func(scene)
		keptBy  ending.Use
		writes  []string
	}{
		"an online runner goes first":        {func(scene) {}, ending.Free, []string{"DeleteRunner", "CreateTags", "TerminateInstances"}},
		"an offline one does not delay it":   {func(s scene) { s.m.Runner().SetStatus(sandbox.Offline) }, ending.Free, []string{"CreateTags", "TerminateInstances"}},
		"a job keeps it":                     {func(s scene) { s.run.AddJob(sandbox.JobSpec{On: s.m.Runner()}) }, ending.Working | ending.Busy, nil},
		"GitHub refuses the removal":         {func(s scene) { jobArrives(s, true) }, ending.Busy, []string{"DeleteRunner"}},
		"a job shows only after the removal": {func(s scene) { jobArrives(s, false) }, ending.Working, []string{"DeleteRunner"}},
		"a 404 leaves the runner there":      {func(s scene) { s.Inject(removal, sandbox.Fault{Status: http.StatusNotFound}) }, ending.Unknown, []string{"DeleteRunner"}},
		"the reason cannot be written":       {func(s scene) { s.Deny("ec2:CreateTags") }, ending.Free, []string{"DeleteRunner", "CreateTags", "TerminateInstances"}},
		"a hold comes after the listing": {func(s scene) {
			s.m.SetTag(cloud.TagHoldUntil, cloud.TimeTag("", s.Now().Add(time.Hour)).Value)
		}, ending.Held, nil},
		"every reading is too slow": {func(s scene) {
			s.Inject(sandbox.Match{Service: sandbox.GitHub}, sandbox.Fault{Delay: 11 * time.Second})
		}, ending.Unknown, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := sandbox.New(sandbox.Options{})
				run := w.AddRun(sandbox.RunSpec{})
				m := w.AddMachine(sandbox.MachineSpec{Run: run})
				clients, err := connect.Through(w, w.Transport())
				if err != nil {
					t.Fatal(err)
				}
				listed, err := clients.Cloud.Reread(t.Context(), cloud.Machine{ID: m.ID, Region: connect.Region})
				if err != nil {
					t.Fatal(err)
				}
				c.arrange(scene{w, m, run})

				ender := ending.Ender{
					Cloud: clients.Cloud, GitHub: clients.GitHub, Observer: evidence.NewObserver(clients.GitHub), Step: ending.StepsOf(time.Minute),
				}
				reading := &evidence.Reading{Subject: evidence.Ours(&listed.Machines[0], connect.Repo), At: evidence.WallClock(), NeedsFullRead: true}
				got := ender.Retire(t.Context(), []ending.Order{{Reading: reading, Reason: func() string { return ending.Idle }}}, ending.ForReconciler)[0]
				if got.KeptBy != c.keptBy || got.Ended != (c.keptBy == ending.Free) || m.Ended() != got.Ended {
					t.Errorf("got %+v, and the machine has ended: %t; want it kept by %07b", got, m.Ended(), c.keptBy)
				}
				if writes := w.Calls().Writes().Ops(); !slices.Equal(writes, c.writes) {
					t.Errorf("the writes were %v, want %v", writes, c.writes)
				}
			})
		})
	}
}

func TestOnlyForceEndsAMachineWithRetriesWhoseStopCannotBeRecorded(t *testing.T) {
	for force, policy := range map[bool]ending.Policy{true: ending.Force, false: ending.ForStop(ending.Caller{}, nil, true)} {
		w := sandbox.New(sandbox.Options{})
		m := w.AddMachine(sandbox.MachineSpec{Run: w.AddRun(sandbox.RunSpec{}), Retries: 1})
		m.Stop()
		w.Deny("ec2:CreateTags")
		clients, err := connect.Through(w, w.Transport())
		if err != nil {
			t.Fatal(err)
		}
		listed, err := clients.Cloud.Reread(t.Context(), cloud.Machine{ID: m.ID, Region: connect.Region})
		if err != nil {
			t.Fatal(err)
		}
		ender := ending.Ender{Cloud: clients.Cloud, Step: ending.StepsOf(time.Minute)}
		reading := &evidence.Reading{Subject: evidence.Ours(&listed.Machines[0], connect.Repo), At: evidence.WallClock()}
		got := ender.Retire(t.Context(), []ending.Order{{Reading: reading, Reason: func() string { return ending.Stopped }}}, policy)[0]
		if m.Ended() != force || got.Ended != force || awserr.IsDenied(got.Err) == force {
			t.Errorf("with force %t: got %+v, and the machine is %s", force, got, m.State())
		}
	}
}
