package reconcile_test

import (
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	r "github.com/runnerctl/runnerctl/reconcile"
)

func TestAPassRenewsTheClaimOnAMachineForAsLongAsItsJobWaits(t *testing.T) {
	s := newScene(t)
	m, run := s.machine(spec{})
	job := run.AddJob(sandbox.JobSpec{Labels: []string{labelOf(m)}})
	job.SetStatus(sandbox.Waiting)
	var claimed string
	for range 4 {
		s.Advance(10 * minute)
		if s.expect(s.pass(), m, r.Keep, r.Awaited); m.Tag("runnerctl:claimed") <= claimed {
			t.Fatalf("the claim stays at %q", claimed)
		}
		claimed = m.Tag("runnerctl:claimed")
	}
	job.Finish(sandbox.Cancelled)
	s.Advance(10 * minute)
	if s.expect(s.pass(), m, r.Mark, r.Idle); m.Tag("runnerctl:claimed") != claimed {
		t.Error("the claim is renewed although nothing waits")
	}
}

func TestARoleThatMayNotRenewAClaimIsToldWhatToDo(t *testing.T) {
	s := newScene(t)
	m, run := s.machine(spec{})
	run.AddJob(sandbox.JobSpec{Labels: []string{labelOf(m)}})
	s.Deny("ec2:CreateTags")
	s.failingPass("apply terraform/setup again")
}
