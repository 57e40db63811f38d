package provision

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// idleMachine launches a machine for many jobs, and lets five minutes pass.
func (r *rig) idleMachine() *sandbox.Instance {
	r.opts.ManyJobs, r.opts.ReuseIdle, r.opts.Label = true, true, "gpu"
	m := r.launch()
	time.Sleep(5 * time.Minute)
	return m
}

func TestAnIdleMachineIsClaimedInPlaceOfALaunch(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		m := r.idleMachine()
		m.SetTag(cloud.TagSuspect, cloud.Mark{Reason: "idle", Since: r.Now().Add(-time.Minute)}.Tag().Value)
		now := r.Now().UTC()
		r.opts.Count = 2
		result := r.succeed()

		wantSame(t, "reused", []bool{result.Machines[0].Reused, result.Machines[1].Reused}, []bool{true, false})
		wantSame(t, "id, claim and mark", []string{result.Machines[0].ID, m.Tag(cloud.TagClaimed), m.Tag(cloud.TagSuspect)},
			[]string{m.ID, now.Format(time.RFC3339), ""})
		wantSame(t, "machines", len(r.Live()), 2)
	})
}

func TestAMachineThatHasJustFinishedAJobIsFreeAtOnce(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		m := r.idleMachine()
		run := r.AddRun(sandbox.RunSpec{})
		wantSame(t, "the first claim", r.launch().ID, m.ID)
		run.AddJob(sandbox.JobSpec{On: m.Runner()}).Finish(sandbox.Success)
		wantSame(t, "the second claim", r.launch().ID, m.ID)
	})
}

func TestAMachineIsNotReusedWhen(t *testing.T) {
	stamp := func(r *rig, from time.Duration) string { return r.Now().Add(from).UTC().Format(time.RFC3339) }
	for name, spoil := range map[string]func(*rig, *sandbox.Instance){
		"its type differs":   func(r *rig, _ *sandbox.Instance) { r.opts.InstanceTypes = []string{"g5.xlarge"} },
		"its script differs": func(r *rig, _ *sandbox.Instance) { r.opts.Guest.PreRunnerScript = "true" },
		"its label differs":  func(r *rig, _ *sandbox.Instance) { r.opts.Label = "gpu2" },
		"it takes one job":   func(_ *rig, m *sandbox.Instance) { m.SetTag(cloud.TagJobs, "one") },
		"it is another run's own": func(r *rig, m *sandbox.Instance) {
			m.SetTag(cloud.TagRun, r.AddRun(sandbox.RunSpec{}).URL())
			m.SetTag(cloud.TagShared, "false")
		},
		"it is busy":    func(_ *rig, m *sandbox.Instance) { m.Runner().SetBusy(true) },
		"it is offline": func(_ *rig, m *sandbox.Instance) { m.Runner().GoSilent() },
		"it has a job, although it is not shown busy": func(r *rig, m *sandbox.Instance) {
			r.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{On: m.Runner()})
			m.Runner().SetBusy(false)
		},
		"a job is queued for it": func(r *rig, _ *sandbox.Instance) {
			r.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Labels: []string{"gpu"}})
		},
		"its jobs cannot be read":          func(r *rig, _ *sandbox.Instance) { r.Grant(sandbox.Actions, sandbox.NoAccess) },
		"it is draining":                   func(r *rig, m *sandbox.Instance) { m.SetTag(cloud.TagDrain, stamp(r, 0)) },
		"it is held":                       func(r *rig, m *sandbox.Instance) { m.SetTag(cloud.TagHoldUntil, stamp(r, time.Hour)) },
		"it has too little life left":      func(r *rig, m *sandbox.Instance) { m.SetTag(cloud.TagDeadline, stamp(r, 3*time.Hour)) },
		"another start has just taken it":  func(r *rig, _ *sandbox.Instance) { r.launch() },
		"its idle timeout is about to end": func(*rig, *sandbox.Instance) { time.Sleep(9 * time.Minute) },
		"the claim cannot be written": func(r *rig, _ *sandbox.Instance) {
			r.Inject(sandbox.Match{Op: "CreateTags"}, sandbox.Fault{Status: 403})
		},
		"it powers off as it is claimed": func(r *rig, m *sandbox.Instance) {
			r.AfterNext(sandbox.Match{Op: "CreateTags"}, func(sandbox.Call) { m.PowerOff("") })
		},
		"it is deregistered as it is claimed": func(r *rig, m *sandbox.Instance) {
			r.AfterNext(sandbox.Match{Op: "CreateTags"}, func(sandbox.Call) { m.Runner().Remove() })
		},
	} {
		t.Run(name, func(t *testing.T) {
			inSandbox(t, func(t *testing.T, r *rig) {
				m := r.idleMachine()
				spoil(r, m)
				if r.launch() == m {
					t.Error("it was reused")
				}
			})
		})
	}
}

func TestRollbackNeverEndsAMachineThatWasMerelyReused(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		m := r.idleMachine()
		r.opts.Count, r.opts.Force, r.boots = 2, true, []sandbox.Boot{{Never: true}}
		r.opts.BootTimeout = time.Minute
		_, _ = r.fail("did not come online")
		r.wantSaid(progress.Phase, "reusing "+m.ID)
		wantSame(t, "ended and registered", []bool{m.Ended(), m.Runner().Registered()}, []bool{false, true})
	})
}

func TestOfSeveralStartsAtOnceEachIdleMachineGoesToOne(t *testing.T) {
	for _, gap := range []time.Duration{0, 300 * time.Millisecond, 2 * time.Second} {
		inWorld(t, sandbox.Options{Latency: 200 * time.Millisecond}, func(t *testing.T, r *rig) {
			r.opts.Count = 2
			r.idleMachine()
			r.opts.Count = 1
			var starts sync.WaitGroup
			got := make([]string, 3)
			for i := range got {
				starts.Go(func() { got[i] = r.succeed().Machines[0].ID })
				time.Sleep(gap)
			}
			starts.Wait()
			wantSame(t, "different machines, and all machines", []int{len(slices.Compact(slices.Sorted(slices.Values(got)))), len(r.Live())}, []int{3, 3})
		})
	}
}

func TestAClaimNamesItsOwnerAndOutlastsTheHandover(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		m, run := r.idleMachine(), r.AddRun(sandbox.RunSpec{})
		start := r.inRun(run, "start")
		r.opts.Retries = 2
		wantSame(t, "the reused machine", r.launch().ID, m.ID)
		wantSame(t, "its claim", strings.Fields(m.Tag(cloud.TagClaimedBy))[:3], []string{run.URL(), fmt.Sprint(start.ID), "2"})

		start.Finish(sandbox.Success)
		time.Sleep(5 * time.Minute) // the claimer's GPU job still waits for a build
		r.inRun(r.AddRun(sandbox.RunSpec{}), "start")
		wantSame(t, "another run took it", r.launch() == m, false)
	})
}

func TestAMachineThatMayNotBeClaimedIsNotReused(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		m := r.idleMachine()
		r.DenyBy("", sandbox.Match{TagKey: cloud.TagClaimedBy})
		wantSame(t, "reused, and claimed", []bool{r.launch() == m, m.Tag(cloud.TagClaimed) != ""}, []bool{false, false})
		r.wantSaid(progress.Note, "apply terraform/setup again")
	})
}

func TestAMachineWithEveryTagAndAllOfTheUsersCanStillBeClaimedAndEnded(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		for i := range input.MaxTags {
			r.opts.Tags = append(r.opts.Tags, cloud.Tag{Key: fmt.Sprint("key", i)})
		}
		r.opts.Retries, r.opts.OnOOM, r.opts.SchedulerRole = 1, "g5.xlarge", schedulerRole
		start := r.inRun(r.AddRun(sandbox.RunSpec{}), "start")
		m := r.idleMachine()
		start.Finish(sandbox.Success)
		wantSame(t, "the reused machine", r.launch().ID, m.ID)
		later := []cloud.Tag{{Key: cloud.TagSuspect}, {Key: cloud.TagHoldUntil}, {Key: cloud.TagDrain}, {Key: cloud.TagEnded}}
		wantSame(t, "failures", r.opts.Cloud.SetTags(t.Context(), []cloud.Machine{{ID: m.ID, Region: "us-east-1"}}, later...), cloud.Failures{})
	})
}
