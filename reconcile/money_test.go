package reconcile_test

import (
	"math"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	r "github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

// These are the ways in which machines have kept billing under other tools.

func TestMachinesThatFilledTheirDisksAllEndInTheFirstPass(t *testing.T) {
	s := newScene(t)
	var machines []*sandbox.Instance
	for range 8 {
		m, run := s.machine(spec{Age: 4 * hour, Runner: sandbox.RunnerOffline})
		run.AddJob(sandbox.JobSpec{On: m.Runner(), Age: 4 * hour, Conclusion: sandbox.Failure, EndedAgo: 3 * hour})
		m.SetConsole("[ 3601.1] runnerctl: disk-full\n")
		machines = append(machines, m)
	}
	s.Advance(sandbox.ConsoleLag)
	report := s.pass()
	for _, m := range machines {
		s.expect(report, m, r.End, r.Finished)
		v, price := s.verdict(report, m), sandbox.Price("g4dn.xlarge")
		if v.Cause != history.CauseDisk || math.Abs(*v.Cost.SoFar-4*price) > 0.02 || math.Abs(*v.Cost.Wasted-3*price) > 0.02 {
			t.Errorf("cause %q, cost %.2f, wasted %.2f at %.3f an hour", v.Cause, *v.Cost.SoFar, *v.Cost.Wasted, price)
		}
	}
	if left := s.Runners(); len(left) > 0 {
		t.Errorf("%d registrations are left", len(left))
	}
	if n := s.Calls().Count(sandbox.Match{Op: "TerminateInstances"}); n != 1 {
		t.Errorf("%d calls to terminate, want one batch", n)
	}
}

func TestAMachineWhoseRunWasCancelledBeforeAnyJobEndsInTheFirstPass(t *testing.T) {
	for name, presence := range map[string]sandbox.Presence{"online": sandbox.RunnerOnline, "booting": sandbox.RunnerNeverOnline} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			m, run := s.machine(spec{Age: 2 * minute, Runner: presence})
			run.Cancel()
			s.expect(s.pass(), m, r.End, r.Finished, "its run was cancelled")
		})
	}
}

func TestAScopeThatAnswers404DoesNotStopTheOthers(t *testing.T) {
	s := newScene(t)
	s.opts.Scopes = append(s.opts.Scopes, runner.NewScope("github.com", "acme", "web"))
	dead, _ := s.machine(spec{Runner: sandbox.RunnerGone})
	hidden, _ := s.machine(spec{Runner: sandbox.RunnerGone, Run: s.AddRun(sandbox.RunSpec{Repo: "acme/web"})})
	s.Hide("acme/web")

	report := s.failingPass("acme/web", "404")
	s.expect(report, dead, r.End, r.Orphaned)
	s.expect(report, hidden, r.Keep, r.Unknown)
}

func TestARegionThatFailsDoesNotStopTheOthers(t *testing.T) {
	s := newScene(t)
	s.opts.Regions = []string{"us-east-1", "us-west-2"}
	dead, _ := s.machine(spec{Runner: sandbox.RunnerGone, Region: "us-west-2"})
	unseen, _ := s.machine(spec{Runner: sandbox.RunnerOffline, Age: 3 * hour})
	s.Inject(sandbox.Match{Op: "DescribeInstances", Region: "us-east-1"}, sandbox.Fault{Code: "UnauthorizedOperation"})

	s.expect(s.failingPass("us-east-1", "ec2:DescribeInstances"), dead, r.End, r.Orphaned)
	if !unseen.Runner().Registered() {
		t.Error("the runner of a machine in the unread region was swept")
	}
}

func TestStuckBusyDoesNotKeepAMachineThoughDeleteIsRefused(t *testing.T) {
	for _, status := range []sandbox.Status{sandbox.Online, sandbox.Offline} {
		t.Run(string(status), func(t *testing.T) {
			s := newScene(t)
			m, run := s.machine(spec{Working: true})
			m.Runner().StickBusy()
			run.Job("train").Finish(sandbox.Success)
			m.Runner().SetStatus(status)
			s.Advance(3 * minute)

			report := s.pass()
			s.expect(report, m, r.End, r.Finished)
			s.says(report.Notes[0], "left to a later pass: GitHub still shows it busy")
		})
	}
}

func TestSixtyOfflineRunnersEndAfterTheTimeoutThoughEachPassIsANewProcess(t *testing.T) {
	s := newScene(t)
	run := s.AddRun(sandbox.RunSpec{})
	for range 60 {
		s.machine(spec{Runner: sandbox.RunnerOffline, Run: run})
	}
	for _, step := range []struct {
		wait time.Duration
		live int
	}{{0, 60}, {3 * minute, 60}, {3 * minute, 0}} {
		s.Advance(step.wait)
		if s.pass(); len(s.Live()) != step.live {
			t.Fatalf("%d machines live, want %d", len(s.Live()), step.live)
		}
	}
}

func TestATerminationThatFailsAfterDeregistrationIsMadeUpByTheNextPass(t *testing.T) {
	s := newScene(t)
	m, _ := s.machine(spec{Tags: s.marked("idle", hour)})
	s.Inject(sandbox.Match{Op: "TerminateInstances"}, sandbox.Fault{Code: "UnauthorizedOperation", Times: 1})

	if v := s.verdict(s.failingPass("ec2:TerminateInstances"), m); v.Err == nil || m.Ended() || m.Runner().Registered() {
		t.Fatalf("after the failure: error %v, ended %v, registered %v", v.Err, m.Ended(), m.Runner().Registered())
	}
	s.expect(s.pass(), m, r.End, r.Orphaned)
}

func TestOneProtectedMachineDoesNotShieldTheRestOfItsBatch(t *testing.T) {
	s := newScene(t)
	protected, _ := s.machine(spec{Deadline: -minute})
	other, _ := s.machine(spec{Deadline: -minute})
	protected.SetProtected(true)

	report := s.failingPass("OperationNotPermitted")
	s.expect(report, other, r.End, r.Expired)
	if s.verdict(report, protected).Err == nil || !protected.Runner().Registered() {
		t.Error("the protected machine should be reported as failed, and keep its runner")
	}
}

func TestFailingToWriteTheReasonOrReadTheExtrasDoesNotBlockTermination(t *testing.T) {
	s := newScene(t)
	m, _ := s.machine(spec{Runner: sandbox.RunnerGone})
	for _, action := range []string{"ec2:CreateTags", "ec2:GetConsoleOutput", "pricing:*"} {
		s.Deny(action)
	}
	report := s.pass()
	s.expect(report, m, r.End, r.Orphaned)
	if len(report.Notes) != 2 || s.verdict(report, m).Cost.SoFar != nil {
		t.Errorf("want a note each on the console and the price, and an unknown cost: %q", report.Notes)
	}
}

func TestARunnerThatNeverComesOnlineEndsAfterBothTimeouts(t *testing.T) {
	s := newScene(t)
	m, _ := s.machine(spec{Runner: sandbox.RunnerNeverOnline, Age: minute})
	s.expect(s.pass(), m, r.Keep, r.Booting)
	s.Advance(10 * minute)
	s.expect(s.pass(), m, r.Mark, r.Offline)
	s.Advance(6 * minute)
	s.expect(s.pass(), m, r.End, r.Offline, "never came online")
}

func TestWhileGitHubIsDownOnlyTheOverdueEnd(t *testing.T) {
	s := newScene(t)
	overdue, _ := s.machine(spec{Deadline: -minute})
	orphan, _ := s.machine(spec{Runner: sandbox.RunnerGone})
	s.Inject(sandbox.Match{Service: sandbox.GitHub}, sandbox.Fault{Status: http.StatusBadGateway})

	report := s.failingPass("502")
	s.expect(report, overdue, r.End, r.Expired)
	s.expect(report, orphan, r.Keep, r.Unknown)
	if ops := s.Calls().Ops(); slices.Index(ops, "TerminateInstances") > slices.Index(ops, "ListRunners") {
		t.Errorf("the overdue machine waited for GitHub: %v", ops)
	}
}

func TestAnEmptyPageDoesNotHideAMachine(t *testing.T) {
	s := newScene(t)
	m, _ := s.machine(spec{Deadline: -minute})
	s.Inject(sandbox.Match{Op: "DescribeInstances"}, sandbox.Fault{EmptyPage: true})
	s.expect(s.pass(), m, r.End, r.Expired)
}

func TestSweep(t *testing.T) {
	stray := func(scope string, age time.Duration) func(*scene) *sandbox.Runner {
		return func(s *scene) *sandbox.Runner {
			return s.AddRunner(sandbox.RunnerSpec{Scope: scope, Name: runner.NewName(s.Now().Add(-age)), Offline: true})
		}
	}
	for _, c := range []struct {
		name    string
		make    func(*scene) *sandbox.Runner
		removed bool
	}{
		{"a spot reclaim left it", func(s *scene) *sandbox.Runner {
			m, _ := s.machine(spec{Market: "spot", Age: 5 * minute})
			m.Reclaim()
			return m.Runner()
		}, true},
		{"its machine lives, on hold", func(s *scene) *sandbox.Runner {
			m, _ := s.machine(spec{Runner: sandbox.RunnerOffline, Age: 3 * hour, Tags: sandbox.Tags{"runnerctl:hold-until": s.in(hour)}})
			return m.Runner()
		}, false},
		{"its machine has a later format", func(s *scene) *sandbox.Runner {
			m, _ := s.machine(spec{Runner: sandbox.RunnerOffline, Age: 3 * hour, Tags: sandbox.Tags{"runnerctl:schema": "2"}})
			return m.Runner()
		}, false},
		{"no machine, over an hour old", stray("acme/ml", 65*minute), true},
		{"no machine, and it may be launching", stray("acme/ml", 55*minute), false},
		{"an organization's, over a day old", stray("acme", 25*hour), true},
		{"an organization's, under a day old", stray("acme", 23*hour), false},
		{"no machine, but a job is on it", func(s *scene) *sandbox.Runner {
			elsewhere := s.AddRunner(sandbox.RunnerSpec{Name: runner.NewName(s.Now().Add(-5 * hour))})
			s.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{On: elsewhere})
			elsewhere.SetStatus(sandbox.Offline)
			elsewhere.SetBusy(false)
			return elsewhere
		}, false},
		{"no machine, but online", func(s *scene) *sandbox.Runner {
			return s.AddRunner(sandbox.RunnerSpec{Name: runner.NewName(s.Now().Add(-5 * hour))})
		}, false},
		{"a name that only begins like ours", func(s *scene) *sandbox.Runner {
			return s.AddRunner(sandbox.RunnerSpec{Name: "runnerctl-1-my-workstation", Offline: true})
		}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t)
			s.opts.Scopes = append(s.opts.Scopes, runner.NewScope("github.com", "acme", ""))
			registration := c.make(s)
			report := s.pass()
			if registration.Registered() == c.removed || (len(report.Removals) == 1) != c.removed {
				t.Errorf("registered: %v; removals: %v", registration.Registered(), report.Removals)
			}
		})
	}
}

func TestSettleStaysUntilTheMarkedAreEndedOrCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{})
		orphan, _ := s.machine(spec{Runner: sandbox.RunnerGone})
		dead, _ := s.machine(spec{Runner: sandbox.RunnerOffline})
		revived, run := s.machine(spec{})
		time.AfterFunc(2*minute, func() { run.AddJob(sandbox.JobSpec{On: revived.Runner()}) })

		began, reconciler := time.Now(), s.reconciler()
		report := reconciler.Settle(t.Context(), reconciler.Pass(t.Context()), func(int, time.Time) {})
		s.expect(report, orphan, r.End, r.Orphaned)
		s.expect(report, dead, r.End, r.Offline)
		s.expect(report, revived, r.Keep, r.Working)
		if took := time.Since(began); took < 5*minute || took > 5*minute+5*time.Second {
			t.Errorf("it stayed %s of simulated time, for a wait of 5m", took)
		}
	})
}

func TestSettleEndsNoMoreInAllThanOnePassMay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{})
		s.opts.Policy.MaxTerminations = 2
		s.machine(spec{Runner: sandbox.RunnerGone})
		s.machine(spec{Deadline: -minute})
		for range 3 {
			s.machine(spec{Runner: sandbox.RunnerOffline})
		}
		s.machine(spec{})
		reconciler := s.reconciler()
		reconciler.Settle(t.Context(), reconciler.Pass(t.Context()), func(int, time.Time) {})
		if left := len(s.Live()); left != 3 {
			t.Errorf("%d of 6 machines are left; the overdue one and two more should have ended", left)
		}
	})
}

func TestRegionsScopesAndAdoptionsAreReadTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{})
		s.opts.Regions, s.opts.Scopes = []string{"us-east-1", "us-east-2", "us-west-2"}, []runner.Scope{connect.Repo, connect.Org}
		s.opts.Policy.MinCPU, s.opts.Policy.MinCPUFor = 5, 10*minute
		s.adopt("cml")
		s.adopt("ec2-gha")
		for _, region := range s.opts.Regions {
			s.machine(spec{Region: region, Working: true})
		}
		for _, op := range []string{"DescribeInstances", "GetMetricData", "ListRunners"} {
			s.Inject(sandbox.Match{Op: op}, sandbox.Fault{Delay: 5 * time.Second})
		}
		began := time.Now()
		if s.pass(); time.Since(began) != 10*time.Second {
			t.Errorf("the pass took %s of the simulated clock; EC2 and then the rest make 10s", time.Since(began))
		}
	})
}
