package reconcile_test

import (
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	r "github.com/runnerctl/runnerctl/reconcile"
)

func (s *scene) adopt(text string) {
	s.t.Helper()
	adoption, err := r.ParseAdoption(text)
	if err != nil {
		s.t.Fatal(err)
	}
	s.opts.Adopt = append(s.opts.Adopt, adoption)
}

func (s *scene) cmlMachine() *sandbox.Instance {
	return s.AddInstance(sandbox.InstanceSpec{Age: 50 * hour, Tags: sandbox.Tags{"Name": "cml-4fj2k", "Id": "cml-4fj2k"}})
}

func (s *scene) ghaMachine(repo string) *sandbox.Instance {
	run := s.AddRun(sandbox.RunSpec{Repo: repo, Conclusion: sandbox.Success})
	return s.AddInstance(sandbox.InstanceSpec{Age: 50 * hour, Tags: sandbox.Tags{"Repository": repo, "Workflow": "gpu", "URL": run.URL()}})
}

func TestAnAdoptedMachineEndsOnlyAfterTheFullWait(t *testing.T) {
	for tool, launch := range map[string]func(*scene) (*sandbox.Instance, string){
		"CML": func(s *scene) (*sandbox.Instance, string) { return s.cmlMachine(), "cml-4fj2k" },
		"ec2-gha": func(s *scene) (*sandbox.Instance, string) {
			m := s.ghaMachine("Acme/ML")
			return m, "ec2-" + m.ID + "-0"
		},
		"tag:Team=a=b": func(s *scene) (*sandbox.Instance, string) {
			m := s.AddInstance(sandbox.InstanceSpec{Age: hour, Tags: sandbox.Tags{"Team": "a=b"}})
			return m, "pool-" + m.ID
		},
	} {
		t.Run(strings.ReplaceAll(tool, ":", " "), func(t *testing.T) {
			s := newScene(t)
			m, name := launch(s)
			s.AddRunner(sandbox.RunnerSpec{Name: name, Offline: true, On: m})
			if len(s.pass().Machines) > 0 {
				t.Fatal("it was judged without being adopted")
			}
			s.adopt(tool)
			s.expect(s.pass(), m, r.Mark, r.Offline)
			s.Advance(3 * minute)
			s.expect(s.pass(), m, r.Mark, r.Offline)
			s.Advance(3 * minute)
			s.expect(s.pass(), m, r.End, r.Offline)
		})
	}
}

func TestAnAdoptedMachineWithNoRunnerHereIsReportedAndNeverEnded(t *testing.T) {
	s := newScene(t)
	s.adopt("cml")
	s.opts.Policy.MinCPU, s.opts.Policy.MinCPUFor = 5, hour
	m := s.cmlMachine()
	m.SetCPU(0, 10*hour)
	s.AddRunner(sandbox.RunnerSpec{Scope: "acme/web", Name: "cml-4fj2k", Offline: true})
	s.expect(s.pass(), m, r.Keep, r.Unmatched)
	s.expectNoWrites()
}

func TestARunnerIsNoProofForMachinesThatShareItsName(t *testing.T) {
	s := newScene(t)
	s.adopt("tag:Team=ml")
	twin := sandbox.InstanceSpec{Age: hour, Tags: sandbox.Tags{"Team": "ml", "Name": "gpu"}}
	dead, working, named := s.AddInstance(twin), s.AddInstance(twin), s.AddInstance(twin)
	shared := s.AddRunner(sandbox.RunnerSpec{Name: "gpu", Offline: true, On: dead})
	s.AddRunner(sandbox.RunnerSpec{Name: "gpu-" + named.ID, Offline: true, On: named})
	s.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{On: s.AddRunner(sandbox.RunnerSpec{Name: "ip-10-0-0-7", On: working})})
	for _, m := range []*sandbox.Instance{dead, working, named} {
		s.expect(s.pass(), m, r.Keep, r.Unmatched, "other machines have its Name too")
	}
	shared.Remove()
	report := s.pass()
	s.expect(report, working, r.Keep, r.Unmatched, "no runner here")
	s.expect(report, named, r.Mark, r.Offline)
}

func TestATerminatedMachineIsNoNamesake(t *testing.T) {
	s := newScene(t)
	s.cmlMachine().Terminate()
	m := s.idleCML()
	s.expect(s.pass(), m, r.End, r.Idle)
}

func TestAnAdoptedMachineThatIsStartedAgainWaitsAnew(t *testing.T) {
	s := newScene(t)
	m := s.idleCML()
	m.Stop()
	m.Restart()
	m.Runner().Connect()
	s.expect(s.pass(), m, r.Mark, r.Idle)
	s.Advance(16 * minute)
	s.expect(s.pass(), m, r.End, r.Idle)
}

func TestOneWorkingRunnerKeepsAnAdoptedMachineWithSeveral(t *testing.T) {
	s := newScene(t)
	s.adopt("ec2-gha")
	m := s.ghaMachine("acme/ml")
	m.SetTag("runnerctl:suspect", "idle "+s.in(-hour))
	s.AddRunner(sandbox.RunnerSpec{Name: "ec2-" + m.ID + "-0", On: m})
	second := s.AddRunner(sandbox.RunnerSpec{Name: "ec2-" + m.ID + "-1", On: m})
	job := s.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{On: second})
	second.SetBusy(false)
	s.expect(s.pass(), m, r.Keep, r.Working)

	job.Finish(sandbox.Success)
	s.expect(s.pass(), m, r.Mark, r.Idle, "2 runners online")
	s.Advance(16 * minute)
	if s.expect(s.pass(), m, r.End, r.Idle); len(s.Runners()) != 0 {
		t.Error("its runners were not all removed")
	}
}

func TestAMachineThatOneScopeAlmostRetiredStaysAStrangerToAnother(t *testing.T) {
	s := newScene(t)
	s.adopt("cml")
	m := s.cmlMachine()
	m.SetTag("runnerctl:suspect", "idle "+s.in(-hour))
	host := s.AddRunner(sandbox.RunnerSpec{Name: "cml-4fj2k", On: m})
	s.BeforeNext(sandbox.Match{Op: "DeleteRunner"}, func(sandbox.Call) { s.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{On: host}) })
	s.expect(s.pass(), m, r.Keep, r.Working)

	s.AddScope("acme/web")
	s.opts.Scopes[0].Repo = "web"
	s.expect(s.pass(), m, r.Keep, r.Unmatched)
}

func TestAnAdoptedRunnerHiddenByAListThatKeptItsLengthIsNotCalledUnmatched(t *testing.T) {
	s := newScene(t)
	s.adopt("cml")
	for range 100 {
		s.AddRunner(sandbox.RunnerSpec{})
	}
	m := s.cmlMachine()
	s.AddRunner(sandbox.RunnerSpec{Name: "cml-4fj2k", On: m})
	s.BeforeNext(sandbox.Match{Op: "ListRunners", Page: 2}, func(sandbox.Call) {
		s.Runners()[0].Remove()
		s.AddRunner(sandbox.RunnerSpec{})
	})
	s.expect(s.failingPass("changed while they were listed"), m, r.Keep, r.Unknown)
}

func TestAdoptionLeavesOtherRepositoriesAndStoppedMachinesAlone(t *testing.T) {
	s := newScene(t)
	s.adopt("ec2-gha")
	s.adopt("cml")
	s.ghaMachine("acme/web")
	stopped := s.cmlMachine()
	s.AddRunner(sandbox.RunnerSpec{Name: "cml-4fj2k", Offline: true})
	stopped.Stop()

	report := s.pass()
	s.expect(report, stopped, r.Keep, r.Stopped)
	if s.expectNoWrites(); report.OtherScopes != 1 {
		t.Errorf("%d machines of other scopes, want 1", report.OtherScopes)
	}
}

func TestAnAdoptionThatCouldMatchAnythingIsRefused(t *testing.T) {
	for _, text := range []string{"", "all", "tag:", "tag:Team", "tag:=x", "cml:x"} {
		if _, err := r.ParseAdoption(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
