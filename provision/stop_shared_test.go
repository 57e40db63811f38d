package provision_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/provision"
	"github.com/runnerctl/runnerctl/runner"
)

// stopsFrom are the three ways in which a job of the run can stop the machine.
func stopsFrom(run *sandbox.Run, m *sandbox.Instance) map[string]provision.StopOptions {
	ref := runner.RunRef{Repo: connect.Repo, ID: run.ID}
	job := launch.Workflow{Run: ref, Attempt: 1}
	return map[string]provision.StopOptions{
		"by run":   {Workflow: job, Selection: provision.Selection{Query: cloud.Query{Run: ref}}},
		"by label": {Workflow: job, Selection: provision.Selection{Query: cloud.Query{Name: m.Tag(cloud.TagLabel)}}},
		"by id":    {Workflow: job, Selection: provision.Selection{Query: cloud.Query{IDs: []string{m.ID}}}},
	}
}

func TestAClaimedMachineIsKeptUntilItsClaimerIsDoneWithIt(t *testing.T) {
	nothing := func(fleet, *sandbox.Instance, *sandbox.Run) {}
	for name, c := range map[string]struct {
		then           func(f fleet, m *sandbox.Instance, claimer *sandbox.Run)
		claimer, ended bool // who stops it, and the result
	}{
		"the claim is new":       {then: nothing},
		"its claimer stops it":   {then: nothing, claimer: true, ended: true},
		"the claim has no owner": {then: func(_ fleet, m *sandbox.Instance, _ *sandbox.Run) { m.DeleteTag(cloud.TagClaimedBy) }},
		"a third run has had a job on it": {then: func(f fleet, m *sandbox.Instance, _ *sandbox.Run) {
			f.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{On: m.Runner()}).Finish(sandbox.Success)
		}},
		"its claimer has had a job on it": {ended: true, then: func(_ fleet, m *sandbox.Instance, claimer *sandbox.Run) {
			claimer.AddJob(sandbox.JobSpec{On: m.Runner()}).Finish(sandbox.Success)
		}},
		"its claimer was cancelled": {ended: true, then: func(_ fleet, _ *sandbox.Instance, claimer *sandbox.Run) { claimer.Cancel() }},
		"the claim has lapsed":      {ended: true, then: func(f fleet, _ *sandbox.Instance, _ *sandbox.Run) { f.Advance(16 * time.Minute) }},
	} {
		for _, way := range []string{"by run", "by label", "by id"} {
			t.Run(name+", "+way, func(t *testing.T) {
				f := newFleet(t)
				m, claimer := f.add(sandbox.MachineSpec{Many: true, Shared: true, Label: "gpu"}), f.AddRun(sandbox.RunSpec{})
				m.SetTag(cloud.TagClaimed, cloud.TimeTag("", f.Now().Add(-time.Minute)).Value)
				m.SetTag(cloud.TagClaimedBy, cloud.Claim{Run: runner.ParseRunURL(claimer.URL()), Nonce: "n"}.Tag().Value)
				c.then(f, m, claimer)
				caller := f.run
				if c.claimer {
					caller = claimer
				}
				if result := f.mustStop(stopsFrom(caller, m)[way]); m.Ended() != c.ended || m.Runner().Registered() == c.ended {
					t.Errorf("ended: %t; result: %+v", m.Ended(), result)
				}
			})
		}
	}
}

func TestAClaimThatComesWhileStopReadsGitHubKeepsTheMachine(t *testing.T) {
	f := newFleet(t)
	m, claimer := f.add(sandbox.MachineSpec{Many: true, Shared: true}), f.AddRun(sandbox.RunSpec{})
	f.BeforeNext(sandbox.Match{Op: "ListJobs"}, func(sandbox.Call) {
		m.SetTag(cloud.TagClaimed, cloud.TimeTag("", f.Now()).Value)
		m.SetTag(cloud.TagClaimedBy, cloud.Claim{Run: runner.ParseRunURL(claimer.URL()), Nonce: "n"}.Tag().Value)
	})
	if f.mustStop(stopsFrom(f.run, m)["by label"]); !m.Runner().Registered() {
		t.Error("its runner was removed")
	}
}

func TestAWorkflowLeavesASharedMachineThatGitHubCannotSpeakFor(t *testing.T) {
	for _, shared := range []bool{true, false} {
		t.Run("", func(t *testing.T) {
			f := newFleet(t)
			m := f.add(sandbox.MachineSpec{Shared: shared})
			f.Inject(sandbox.Match{Service: sandbox.GitHub}, sandbox.Fault{Status: http.StatusUnauthorized})
			if _, err := f.stop(stopsFrom(f.run, m)["by label"]); m.Ended() == shared || (err != nil) != shared {
				t.Errorf("shared: %t; ended: %t; error: %v", shared, m.Ended(), err)
			}
		})
	}
}

func TestAnOrganizationsRunnerThatIsBusyAndOfflineIsKeptUnlessItsOneJobIsOver(t *testing.T) {
	for _, over := range []bool{false, true} {
		t.Run("", func(t *testing.T) {
			f := newFleet(t)
			m := f.add(sandbox.MachineSpec{Scope: "acme", Shared: true})
			if over {
				f.run.AddJob(sandbox.JobSpec{On: m.Runner(), Conclusion: sandbox.Failure})
			} else {
				f.AddRun(sandbox.RunSpec{Repo: "acme/web"}).AddJob(sandbox.JobSpec{On: m.Runner()})
			}
			m.Runner().SetBusy(true)
			m.Runner().SetStatus(sandbox.Offline)
			selection := provision.Selection{Scope: connect.Org, Regions: []string{connect.Region}, Query: cloud.Query{IDs: []string{m.ID}}}
			if _, err := provision.Stop(t.Context(), provision.StopOptions{GitHub: f.GitHub, Cloud: f.Cloud, Selection: selection}); err != nil || m.Ended() != over {
				t.Errorf("its job is over: %t; ended: %t; error: %v", over, m.Ended(), err)
			}
		})
	}
}

func TestAJobThatStartsAsStopRemovesItsRunnerKeepsTheMachineThoughBusyLags(t *testing.T) {
	f := newFleet(t)
	m := f.add(sandbox.MachineSpec{})
	f.BeforeNext(sandbox.Match{Op: "DeleteRunner"}, func(sandbox.Call) {
		f.run.AddJob(sandbox.JobSpec{On: m.Runner()})
		m.Runner().SetBusy(false)
	})
	if result := f.mustStop(f.byLabel(m)); m.Ended() || !result.Machines[0].Spared {
		t.Errorf("ended: %t; result: %+v", m.Ended(), result)
	}
}

func TestARunnerThatTurnsBusyAfterARemovalFailedWithA404IsKept(t *testing.T) {
	f := newFleet(t)
	m, removal := f.add(sandbox.MachineSpec{}), sandbox.Match{Op: "DeleteRunner"}
	f.Inject(removal, sandbox.Fault{Status: http.StatusNotFound})
	f.AfterNext(removal, func(sandbox.Call) { m.Runner().SetBusy(true) })
	if f.mustStop(f.byLabel(m)); m.Ended() {
		t.Error("it was ended")
	}
}
