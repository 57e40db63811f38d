package reconcile_test

import (
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	r "github.com/runnerctl/runnerctl/reconcile"
)

const schedulerRole = "arn:aws:iam::123456789012:role/runnerctl-scheduler"

func TestAMissingScheduleIsAddedOnceAndEndsTheMachineJustAfterItsDeadline(t *testing.T) {
	s := newScene(t)
	m, _ := s.machine(spec{Working: true, Deadline: hour})
	if s.pass(); len(s.Schedules()) != 0 {
		t.Fatal("a schedule was made without a role")
	}
	s.opts.SchedulerRole = schedulerRole
	s.pass()
	s.pass()
	if n := s.Calls().Count(sandbox.Match{Op: "CreateSchedule"}); n != 1 || m.Tag("runnerctl:schedule") == "" {
		t.Fatalf("%d schedules were made; the tag is %q", n, m.Tag("runnerctl:schedule"))
	}
	if s.Advance(hour - minute); m.Ended() {
		t.Fatal("the schedule fired before the deadline")
	}
	if s.Advance(4 * minute); !m.Ended() || m.Ending().By != sandbox.BySchedule || len(s.Schedules()) != 0 {
		t.Errorf("ending: %+v; schedules left: %d", m.Ending(), len(s.Schedules()))
	}
}

func TestAScheduleAddedDuringAnExtendFollowsTheNewDeadline(t *testing.T) {
	s := newScene(t)
	s.opts.SchedulerRole = schedulerRole
	m, _ := s.machine(spec{Working: true, Deadline: hour})
	s.BeforeNext(sandbox.Match{Op: "CreateSchedule"}, func(sandbox.Call) { m.SetTag("runnerctl:deadline", s.in(5*hour)) })
	s.pass()
	if s.Advance(4 * hour); m.Ended() {
		t.Error("the schedule ended a working job at its old deadline")
	}
}

func TestAScheduleThatAFailedPassLeftAtAnOldDeadlineIsMendedByTheNext(t *testing.T) {
	s := newScene(t)
	s.opts.SchedulerRole = schedulerRole
	m, _ := s.machine(spec{Working: true, Deadline: hour})
	s.BeforeNext(sandbox.Match{Op: "CreateSchedule"}, func(sandbox.Call) { m.SetTag("runnerctl:deadline", s.in(5*hour)) })
	mend := s.Inject(sandbox.Match{Op: "UpdateSchedule"}, sandbox.Fault{Code: "ValidationException"})
	s.failingPass("move the schedule")
	mend()
	s.pass()
	if s.Advance(4 * hour); m.Ended() {
		t.Fatal("the schedule ended a working job at its old deadline")
	}
	if s.Advance(2 * hour); !m.Ended() {
		t.Error("the schedule did not fire after the new deadline")
	}
}

func TestAPassDoesNotBringBackAScheduleThatAnExtendHasMoved(t *testing.T) {
	s := newScene(t)
	s.opts.SchedulerRole = schedulerRole
	m, _ := s.machine(spec{Working: true, Deadline: hour})
	m.AddSchedule(m.Runner().Name, s.Now().Add(5*hour))
	m.DeleteTag("runnerctl:schedule")
	s.pass()
	if s.Advance(4 * hour); m.Ended() || m.Tag("runnerctl:schedule") == "" {
		t.Errorf("ended: %v; the tag is %q", m.Ended(), m.Tag("runnerctl:schedule"))
	}
}

func TestAScheduleGoesWithItsMachineButNotIfTerminationFails(t *testing.T) {
	s := newScene(t)
	m, _ := s.machine(spec{Runner: sandbox.RunnerGone})
	m.AddSchedule("backstop", s.Now().Add(hour))
	allow := s.Deny("ec2:TerminateInstances")
	if s.failingPass("terminate"); len(s.Schedules()) != 1 {
		t.Fatal("the backstop of a machine that still runs was removed")
	}
	allow()
	if s.expect(s.pass(), m, r.End, r.Orphaned); len(s.Schedules()) != 0 {
		t.Error("the schedule outlived its machine")
	}
}

func TestADeniedScheduleIsANote(t *testing.T) {
	s := newScene(t)
	s.opts.SchedulerRole = schedulerRole
	s.machine(spec{Working: true})
	s.Deny("scheduler:*")
	s.says(s.pass().Notes[0], "scheduler:CreateSchedule")
}
