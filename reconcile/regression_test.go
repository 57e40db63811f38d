package reconcile_test

// Each test here is a series of mishaps like those in test/simulation, cut down to one cause.

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox/connect"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	r "github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

func TestAFailedTerminationIsNotRepeatedOnStaleEvidence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{})
		m, _ := s.machine(spec{Working: true, Deadline: -minute})
		terminate := sandbox.Match{Op: "TerminateInstances"}
		s.Inject(terminate, sandbox.Fault{Status: 500, Delay: 16 * time.Second, Times: 2})
		s.AfterNext(terminate, func(sandbox.Call) { m.SetTag("runnerctl:deadline", s.in(hour)) })
		s.failingPass("terminate")
		s.expect(s.pass(), m, r.Keep, r.Working)
	})
}

func TestARunThatLaunchesDuringASlowPassIsNotRescued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{})
		s.opts.Rescue = true
		s.AfterNext(sandbox.Match{Op: "DescribeInstances"}, func(sandbox.Call) {
			m, run := s.machine(spec{Runner: sandbox.RunnerNeverOnline, Many: true, Age: time.Second})
			run.AddJob(sandbox.JobSpec{Labels: []string{labelOf(m)}})
		})
		s.Inject(sandbox.Match{Op: "ListRunners"}, sandbox.Fault{Limit: sandbox.Secondary, Wait: 60 * time.Second})
		s.Inject(sandbox.Match{Op: "ListRuns"}, sandbox.Fault{Limit: sandbox.Secondary, Wait: 62 * time.Second})
		s.pass()
		s.expectNoWrites()
	})
}

func TestASlowReplyDoesNotBackdateAMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{})
		m, _ := s.machine(spec{})
		s.Inject(sandbox.Match{Op: "DescribeInstances"}, sandbox.Fault{Delay: 20 * time.Second})
		seenIdle := "idle " + s.in(20*time.Second)
		if s.pass(); m.Tag("runnerctl:suspect") != seenIdle {
			t.Errorf("the mark is %q, want %q", m.Tag("runnerctl:suspect"), seenIdle)
		}
	})
}

// idleCML is an adopted machine whose wait is over.
func (s *scene) idleCML() *sandbox.Instance {
	s.adopt("cml")
	m := s.cmlMachine()
	s.AddRunner(sandbox.RunnerSpec{Name: m.Tag("Name"), On: m})
	s.pass()
	s.Advance(16 * minute)
	return m
}

func TestAJobThatSlipsOntoAnAdoptedMachineKeepsIt(t *testing.T) {
	s := newScene(t)
	m := s.idleCML()
	s.BeforeNext(sandbox.Match{Op: "DeleteRunner"}, func(sandbox.Call) {
		s.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{On: m.Runner()})
		m.Runner().SetBusy(false)
	})
	s.expect(s.pass(), m, r.Keep, r.Working)
}

func TestAnAdoptedMachineEndsAlthoughThePassThatRemovedItsRunnerFailed(t *testing.T) {
	s := newScene(t)
	m := s.idleCML()
	allow := s.Deny("ec2:TerminateInstances")
	s.failingPass("terminate")
	allow()
	s.expect(s.pass(), m, r.Mark, r.Orphaned)
	s.Advance(6 * minute)
	s.expect(s.pass(), m, r.End, r.Orphaned)
}

func TestAMarkFromTheFutureDoesNotPutOffTheEnd(t *testing.T) {
	s := newScene(t)
	m, _ := s.machine(spec{Tags: s.marked("idle", -3*hour)})
	s.expect(s.pass(), m, r.Mark, r.Idle)
	s.Advance(16 * minute)
	s.expect(s.pass(), m, r.End, r.Idle)
}

func TestAnOrganizationsMachineIsLookedForInTheNamedRepositories(t *testing.T) {
	s := newScene(t)
	s.opts.Scopes = append(s.opts.Scopes, connect.Org)
	m := s.AddMachine(spec{Scope: "acme", Many: true, Age: 2 * hour, Tags: s.marked("idle", hour)})
	s.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{On: m.Runner()})
	m.Runner().SetBusy(false)
	s.expect(s.pass(), m, r.Keep, r.Working)
}

func TestAStoppedJobDoesNotComeBackOnceEC2HasForgottenItsMachine(t *testing.T) {
	s := newScene(t)
	w := s.workflow(spec{Retries: 1})
	stopped, _ := s.machine(spec{Run: w.run, Retries: 1, Working: true, Tags: sandbox.Tags{"runnerctl:ended": "stop"}})
	stopped.Terminate()
	s.Advance(2 * hour)
	w.m.Reclaim()
	s.Advance(11 * minute)
	w.run.Complete(sandbox.Failure)
	if s.says(s.pass().Runs[0].Detail, "out of sight"); w.run.Attempt() != 1 {
		t.Error("the run was run again")
	}
}

func TestARetryWaitsUntilTheConsoleCanBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{})
		w := s.workflow(spec{Retries: 1})
		w.m.SetConsole("runnerctl: oom-kill oom-kills=1\n")
		w.m.Crash()
		s.Advance(11 * minute)
		w.run.Complete(sandbox.Failure)
		mend := s.Inject(sandbox.Match{Op: "GetConsoleOutput"}, sandbox.Fault{Status: 503})
		s.failingPass("console")
		mend()
		s.says(s.pass().Runs[0].Detail, "a later pass decides")
		s.Advance(sandbox.ConsoleBlank)
		if s.says(s.pass().Runs[0].Detail, "out of memory"); w.run.Attempt() != 1 {
			t.Error("the run was run again")
		}
	})
}

func TestARegistrationThatComesToLifeDuringThePassStays(t *testing.T) {
	s := newScene(t)
	elsewhere := s.AddMachine(spec{Region: "eu-west-1", Age: 2 * hour, Runner: sandbox.RunnerOffline})
	s.AfterNext(sandbox.Match{Op: "ListRunners"}, func(sandbox.Call) { elsewhere.Runner().Connect() })
	s.pass()
	s.expectNoWrites()
}

func TestAScheduleStartsFromTheLatestDeadline(t *testing.T) {
	s := newScene(t)
	s.opts.SchedulerRole = schedulerRole
	m, _ := s.machine(spec{Working: true, Deadline: hour})
	s.AfterNext(sandbox.Match{Op: "ListRunners"}, func(sandbox.Call) { m.SetTag("runnerctl:deadline", s.in(5*hour)) })
	s.Deny("scheduler:UpdateSchedule")
	s.pass()
	if s.Advance(4 * hour); m.Ended() {
		t.Error("the schedule ended a working job at its old deadline")
	}
}

func TestAJobStoppedBetweenTheTwoReadingsOfAPassDoesNotComeBack(t *testing.T) {
	s := newScene(t)
	w := s.workflow(spec{Retries: 1})
	s.AfterNext(sandbox.Match{Op: "DescribeInstances"}, func(sandbox.Call) {
		w.m.SetTag("runnerctl:ended", "stop")
		w.m.Terminate()
		w.train.Finish(sandbox.Failure, sandbox.ShutdownSignal)
		w.run.Complete(sandbox.Failure)
	})
	if s.pass(); w.run.Attempt() != 1 || w.m.Tag("runnerctl:ended") != "stop" {
		t.Errorf("the run is at attempt %d, and the reason is %q", w.run.Attempt(), w.m.Tag("runnerctl:ended"))
	}
}

func TestAJobStoppedAfterTheSurveyDoesNotComeBackWithALostOne(t *testing.T) {
	s := newScene(t)
	w := s.workflow(spec{Retries: 1})
	other, _ := s.machine(spec{Run: w.run, Retries: 1})
	eval := w.run.AddJob(sandbox.JobSpec{Name: "eval", On: other.Runner()})
	w.exit(sandbox.ExitCode(75))
	s.BeforeNext(sandbox.Match{Op: "GetRun"}, func(sandbox.Call) {
		other.SetTag("runnerctl:ended", "stop")
		other.Terminate()
		eval.Finish(sandbox.Failure, sandbox.ShutdownSignal)
		w.run.Complete(sandbox.Failure)
	})
	if s.says(s.pass().Runs[0].Detail, "runnerctl stop"); w.run.Attempt() != 1 {
		t.Error("the run was run again")
	}
}

func TestAMachineWhoseJobHasJustEndedIsNoLeakToAnnounce(t *testing.T) {
	s := newScene(t)
	ended := func() *sandbox.Instance {
		m, run := s.machine(spec{Working: true})
		run.Complete(sandbox.Success)
		return m
	}
	long := ended()
	s.Advance(3 * minute)
	just := ended()
	r := s.pass()
	if !just.Ended() || s.verdict(r, just).EndedALeak() || !s.verdict(r, long).EndedALeak() {
		t.Errorf("%+v", r.Machines)
	}
}

func TestASharedRunnerThatTookASecondJobAfterACancelIsKept(t *testing.T) {
	for _, scope := range []string{"acme/ml", "acme"} {
		t.Run(scope, func(t *testing.T) {
			s := newScene(t)
			s.AddScope("acme/web")
			s.opts.Scopes = []runner.Scope{lo.Ternary(scope == "acme", connect.Org, connect.Repo)}
			m, _ := s.machine(spec{Scope: scope, Working: true, Shared: true})
			m.Runner().TakeSecondJob()
			second := s.AddRun(sandbox.RunSpec{Repo: lo.Ternary(scope == "acme", "acme/web", scope)}).AddJob(sandbox.JobSpec{On: m.Runner()})
			m.Runner().SetStatus(sandbox.Offline)
			s.Advance(5 * minute)
			if s.pass(); m.Ended() {
				t.Errorf("%s: it was ended with a job on it", scope)
			}
			second.Finish(sandbox.Success)
			if s.pass(); !m.Ended() {
				t.Errorf("%s: it was kept after that job", scope)
			}
		})
	}
}
