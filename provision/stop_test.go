package provision_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/provision"
	"github.com/runnerctl/runnerctl/runner"
)

// fleet is a sandbox with a run in it, for the commands that act on machines which exist.
type fleet struct {
	*sandbox.World
	connect.Clients
	t   *testing.T
	run *sandbox.Run
}

func newFleet(t *testing.T) fleet {
	t.Helper()
	t.Parallel()
	w := sandboxtest.Listen(t, sandbox.Options{})
	return fleet{w, sandboxtest.Connect(t, w), t, w.AddRun(sandbox.RunSpec{})}
}

func (f fleet) add(spec sandbox.MachineSpec) *sandbox.Instance {
	if spec.Run == nil {
		spec.Run = f.run
	}
	return f.AddMachine(spec)
}

func (f fleet) here(s provision.Selection) provision.Selection {
	s.Scope, s.Regions = connect.Repo, []string{connect.Region}
	return s
}

func (f fleet) byLabel(m *sandbox.Instance) provision.StopOptions {
	return provision.StopOptions{Selection: provision.Selection{Query: cloud.Query{Name: strings.ToUpper(m.Tag("runnerctl:label"))}}}
}

func (f fleet) byRun() provision.StopOptions {
	return provision.StopOptions{Selection: provision.Selection{Query: cloud.Query{Run: runner.RunRef{Repo: connect.Repo, ID: f.run.ID}}}}
}

func (f fleet) stop(opts provision.StopOptions) (provision.StopResult, error) {
	opts.GitHub, opts.Cloud, opts.Selection = f.GitHub, f.Cloud, f.here(opts.Selection)
	return provision.Stop(f.t.Context(), opts)
}

func (f fleet) mustStop(opts provision.StopOptions) provision.StopResult {
	f.t.Helper()
	result, err := f.stop(opts)
	if err != nil {
		f.t.Fatal(err)
	}
	return result
}

func TestWhatStopSpares(t *testing.T) {
	plain := func(f fleet) *sandbox.Instance { return f.add(sandbox.MachineSpec{}) }
	for _, c := range []struct {
		name           string
		make           func(fleet) *sandbox.Instance
		byLabel, byRun bool // whether each kind of stop ends it
	}{
		{"idle", plain, true, true},
		{"left booting by a start that was killed", func(f fleet) *sandbox.Instance {
			start := f.run.AddJob(sandbox.JobSpec{Name: "start", Conclusion: sandbox.Cancelled})
			return f.add(sandbox.MachineSpec{Runner: sandbox.RunnerNeverOnline, Age: time.Minute, StartJob: start})
		}, true, true},
		{"in a region that stop was not told of", func(f fleet) *sandbox.Instance {
			f.add(sandbox.MachineSpec{Label: "gpu-1"}).Terminate() // the attempt before the fallback
			return f.add(sandbox.MachineSpec{Label: "gpu-1", Region: "eu-west-1"})
		}, true, true},
		{"its job over and busy stuck", func(f fleet) *sandbox.Instance {
			m := f.add(sandbox.MachineSpec{Working: true})
			m.Runner().StickBusy()
			f.run.Job("train").Finish(sandbox.Success)
			return m
		}, true, true},
		{"working, though shown idle", func(f fleet) *sandbox.Instance {
			m := f.add(sandbox.MachineSpec{Working: true})
			m.Runner().SetBusy(false)
			return m
		}, false, false},
		{"working for another run", func(f fleet) *sandbox.Instance {
			m := f.add(sandbox.MachineSpec{Shared: true})
			f.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{On: m.Runner()})
			m.Runner().SetBusy(false)
			return m
		}, false, false},
		{"taking a job at the last moment", func(f fleet) *sandbox.Instance {
			m := plain(f)
			f.BeforeNext(sandbox.Match{Op: "DeleteRunner"}, func(sandbox.Call) { f.run.AddJob(sandbox.JobSpec{On: m.Runner()}) })
			return m
		}, false, false},
		{"awaited", func(f fleet) *sandbox.Instance {
			m := plain(f)
			f.run.AddJob(sandbox.JobSpec{Labels: []string{m.Tag("runnerctl:label")}})
			return m
		}, true, false},
		{"being started by a sibling job", func(f fleet) *sandbox.Instance {
			start := f.run.AddJob(sandbox.JobSpec{Name: "start-gpu", Hosted: true})
			return f.add(sandbox.MachineSpec{Runner: sandbox.RunnerNeverOnline, Age: time.Minute, StartJob: start})
		}, true, false},
		{"launched by another run", func(f fleet) *sandbox.Instance {
			return f.add(sandbox.MachineSpec{Run: f.AddRun(sandbox.RunSpec{})})
		}, true, false},
		{"on hold", func(f fleet) *sandbox.Instance {
			return f.add(sandbox.MachineSpec{Tags: sandbox.Tags{"runnerctl:hold-until": f.Now().Add(time.Hour).UTC().Format(time.RFC3339)}})
		}, false, false},
		{"of another scope", func(f fleet) *sandbox.Instance { return f.add(sandbox.MachineSpec{Scope: "acme"}) }, false, false},
		{"of a later format", func(f fleet) *sandbox.Instance {
			return f.add(sandbox.MachineSpec{Tags: sandbox.Tags{"runnerctl:schema": "2"}})
		}, false, false},
	} {
		t.Run(c.name+", by label", func(t *testing.T) {
			f := newFleet(t)
			m := c.make(f)
			if result := f.mustStop(f.byLabel(m)); m.Ended() != c.byLabel || !m.Ended() && !m.Runner().Registered() {
				t.Errorf("ended: %v; result: %+v", m.Ended(), result)
			}
		})
		t.Run(c.name+", by run", func(t *testing.T) {
			f := newFleet(t)
			m := c.make(f)
			if result := f.mustStop(f.byRun()); m.Ended() != c.byRun || !m.Ended() && !m.Runner().Registered() {
				t.Errorf("ended: %v; result: %+v", m.Ended(), result)
			}
		})
	}
}

func TestAJobMayStopTheMachinesThatItStartedItself(t *testing.T) {
	f := newFleet(t)
	own := f.AddRunner(sandbox.RunnerSpec{Name: "builder"})
	m := f.add(sandbox.MachineSpec{StartJob: f.run.AddJob(sandbox.JobSpec{Name: "start", On: own})})
	opts := f.byRun()
	opts.Workflow.RunnerName = "builder"
	if f.mustStop(opts); !m.Ended() {
		t.Error("it was spared")
	}
}

func TestALabelThatTwoRunsUseDoesNotStopTheMachineThatTheOtherAwaits(t *testing.T) {
	f := newFleet(t)
	other := f.AddRun(sandbox.RunSpec{})
	start := other.AddJob(sandbox.JobSpec{Name: "start", Hosted: true})
	ours := f.add(sandbox.MachineSpec{Label: "gpu", Shared: true})
	theirs := f.add(sandbox.MachineSpec{Label: "gpu", Shared: true, Run: other, StartJob: start, Runner: sandbox.RunnerNeverOnline, Age: time.Minute})
	opts := f.byLabel(ours)
	opts.Workflow.Run = f.byRun().Query.Run
	if f.mustStop(opts); !ours.Ended() || theirs.Ended() {
		t.Errorf("ours ended: %v; theirs: %v", ours.Ended(), theirs.Ended())
	}
}

func TestWhileGitHubIsDownOnlyANamedMachineIsStopped(t *testing.T) {
	f := newFleet(t)
	m := f.add(sandbox.MachineSpec{})
	f.Inject(sandbox.Match{Service: sandbox.GitHub}, sandbox.Fault{Status: http.StatusUnauthorized})
	if _, err := f.stop(f.byRun()); err == nil || m.Ended() {
		t.Fatalf("by run: ended %v, error %v", m.Ended(), err)
	}
	if f.mustStop(f.byLabel(m)); !m.Ended() {
		t.Error("by label: it was spared")
	}
}

func TestStopRecordsWhetherItInterruptedAJob(t *testing.T) {
	f := newFleet(t)
	done := f.add(sandbox.MachineSpec{Working: true})
	f.run.Job("train").Finish(sandbox.Failure, sandbox.ExitCode(75))
	working := f.add(sandbox.MachineSpec{Working: true, Run: f.AddRun(sandbox.RunSpec{})})
	stopped := f.add(sandbox.MachineSpec{Working: true, Run: f.AddRun(sandbox.RunSpec{})})
	stopped.Stop()
	f.Advance(15 * time.Minute)
	f.mustStop(provision.StopOptions{Selection: provision.Selection{Query: cloud.Query{IDs: []string{done.ID, working.ID, stopped.ID}}}, Force: true})
	for m, want := range map[*sandbox.Instance]string{done: "finished", working: "stop", stopped: "stopped"} {
		if got := m.Ending().Tags["runnerctl:ended"]; got != want {
			t.Errorf("the reason is %q, want %q", got, want)
		}
	}
}

func TestStopKeepsTheReasonOfAStopThatCameJustBeforeIt(t *testing.T) {
	f := newFleet(t)
	m := f.add(sandbox.MachineSpec{Working: true})
	f.BeforeNext(sandbox.Match{Op: "ListJobs"}, func(sandbox.Call) {
		m.SetTag("runnerctl:ended", "stop")
		m.Terminate()
		f.run.Job("train").Finish(sandbox.Failure, sandbox.ShutdownSignal)
	})
	if f.mustStop(f.byLabel(m)); m.Tag("runnerctl:ended") != "stop" {
		t.Errorf("the reason is now %q, which earns the job a retry", m.Tag("runnerctl:ended"))
	}
}

func TestStopLeavesNoRunnerOrScheduleEvenOfAMachineThatEndedItself(t *testing.T) {
	f := newFleet(t)
	live, gone := f.add(sandbox.MachineSpec{}), f.add(sandbox.MachineSpec{})
	live.AddSchedule("live", f.Now().Add(time.Hour))
	gone.AddSchedule("gone", f.Now().Add(time.Hour))
	gone.PowerOff("")
	result := f.mustStop(f.byRun())
	if len(result.Machines) != 2 || len(f.Live())+len(f.Runners())+len(f.Schedules()) > 0 || gone.Tag("runnerctl:ended") != "" {
		t.Errorf("%d machines, %d runners and %d schedules are left", len(f.Live()), len(f.Runners()), len(f.Schedules()))
	}
}

func TestAFailedTerminationIsAnErrorAndKeepsTheSchedule(t *testing.T) {
	f := newFleet(t)
	m := f.add(sandbox.MachineSpec{})
	m.AddSchedule("backstop", f.Now().Add(time.Hour))
	f.Deny("ec2:TerminateInstances")
	if _, err := f.stop(f.byLabel(m)); err == nil || len(f.Schedules()) != 1 {
		t.Errorf("%d schedules; error: %v", len(f.Schedules()), err)
	}
}
