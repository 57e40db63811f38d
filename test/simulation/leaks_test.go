package simulation

import (
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/reconcile"
)

// settling is how long GitHub takes to fail a silent runner's job, and the
// grace after that. A boot timeout is shorter.
const settling = 12*time.Minute + time.Second

// tagsLast is a little less than the time for which a terminated machine keeps its tags.
const tagsLast = 19 * time.Minute

// checkThatLeaksEnd stops the faults and the lies, and lets the world settle.
// Counted from the first pass after that, each leak must be gone after the
// first pass at or beyond its bound:
//
//	expired, stopped, finished, orphaned or drained   at once
//	offline                                           5 minutes; 15 if it shows busy
//	idle                                              15 minutes
//	an organization's shared machine                  three times as long, and 15 minutes if orphaned
//	held after a failure                              two minutes after the hold
//	a lost job that has retries left                  at once
//	the registration of a terminated machine          at once
//	a registration whose machine EC2 has forgotten    at an hour old; a day for an organization
func (s *sim) checkThatLeaksEnd() {
	s.tell("faults stop")
	s.calm, s.agenda = true, nil
	s.opts.Policy.MaxTerminations = reconcile.DefaultPolicy().MaxTerminations
	s.wait(settling)
	for _, m := range s.machines {
		s.change(m.showTruth)
	}

	began, owed, bounds := s.now(), s.owedRetries(), map[*machine]time.Duration{}
	passes := []time.Duration{0}
	for _, m := range s.machines {
		if bound, leaks := s.bound(m); leaks {
			bounds[m], passes = bound, append(passes, bound)
			s.saw("leak: a machine")
		}
	}
	slices.Sort(passes)
	for _, at := range slices.Compact(passes) {
		s.wait(began.Add(at + at/time.Minute*time.Second).Sub(s.now())) // marks have whole seconds
		s.calmPass()
		for _, m := range s.machines {
			// A retry may have given it a job to wait for since.
			if bound, leaks := bounds[m]; leaks && bound <= at && (at == 0 || s.awaiting(m, 0) == nil) {
				s.check(leaksEnd, m.Ended(), "%v should have ended within %v", m, bound)
			}
		}
	}
	for _, r := range s.runs {
		if attempt, isOwed := owed[r]; isOwed {
			s.check(lostIsRetried, r.Attempt() != attempt, "%v is still at attempt %d", r, attempt)
		}
	}
}

func (s *sim) calmPass() {
	var dead []*machine
	for _, m := range s.machines {
		if s.isClutter(m) {
			dead = append(dead, m)
			s.saw("leak: a registration")
		}
	}
	s.startPass(&process{})
	s.finishPasses(0)
	for _, m := range dead {
		s.check(clutterGoes, m.look() == looksGone, "%v is gone, and its runner is not", m)
	}
}

// isClutter reports whether the machine has left a registration that a pass should remove now.
func (s *sim) isClutter(m *machine) bool {
	if !m.Ended() || m.foreign || m.adopted || m.look() != looksOfflineAndFree {
		return false // GitHub refuses to remove one that shows busy, and other tools' are theirs
	}
	inSight := m.ours() && s.within(tagsLast, m.Ending().At)
	return inSight || !s.within(m.patience(), m.created)
}

// bound reports whether the machine is a leak, and how soon it must end.
func (s *sim) bound(m *machine) (time.Duration, bool) {
	l := m.look()
	spent := !m.many && !m.jobEnded.IsZero()
	switch {
	case m.Ended() || m.foreign || m.remote || m.damaged:
		return 0, false
	case m.ours() && !s.within(time.Second, m.deadline):
		return 0, true
	case m.heldTil.After(s.now()) || len(m.jobs) > 0:
		return 0, false
	case s.heldAfterFailure(m, -rounding):
		return max(m.failureHoldEnd().Sub(s.now()), 0) + 2*time.Minute, m.lastJob.run == m.run && !m.run.deleted
	case m.State() == sandbox.Stopped:
		return 0, m.ours()
	case m.adopted && l == looksGone && !m.retired:
		return 0, false // it may serve another repository
	case spent && m.ownJobEnded.Equal(m.jobEnded) && !m.run.deleted && (len(s.machines) <= 10 || l != looksBusy):
		return 0, true
	case l == looksBusy:
		s.saw(stuckOnline)
		return 0, false
	case !m.shared && m.run.Status() == sandbox.Completed && l != looksOffline:
		return 0, true
	case l == looksIdle && s.awaiting(m, 0) != nil:
		return 0, false
	}
	if m.adopted && l == looksGone && len(s.opts.Scopes) > 1 {
		return 3 * offlineTimeout, true // nothing shows any longer that it was not the organization's
	}
	if m.worksUnseen() && l != looksIdle {
		return max(m.wait(l), m.holdOnFailure), true // its job may have failed out of sight
	}
	return m.wait(l), true
}

// owedRetries returns the runs that the next pass must run again, with their present attempts.
func (s *sim) owedRetries() map[*run]int {
	owed := map[*run]int{}
	for _, r := range s.runs {
		if r.deleted || r.Status() != sandbox.Completed || !r.cancelledAt.IsZero() || r.rescued == r.Attempt() ||
			!r.replacedAt.IsZero() || r.Attempt() > r.retries {
			continue
		}
		// Once EC2 has forgotten a machine, nothing says who ended it.
		plain := func(j *job) bool {
			m := j.on
			if !j.lost() || j.failure != 0 && j.failure != killedForMemory || m.run != r || !m.Ended() || m.quiet {
				return false
			}
			end := m.Ending()
			onTime := end.By == sandbox.BySchedule && sound(m) && end.At.After(m.deadline)
			byRule := !slices.Contains([]string{"", ending.Stop, ending.Rollback, ending.Stopped}, end.Tags[cloud.TagEnded])
			// A second stop, which could not ask GitHub, may have written its reason afterwards.
			return s.within(tagsLast, end.At) && m.Tag(cloud.TagEnded) != ending.Stop && (end.By == sandbox.ByEC2 || onTime || byRule)
		}
		failed := slices.DeleteFunc(s.current(r), func(j *job) bool { return !j.failed() })
		if len(failed) > 0 && !slices.ContainsFunc(failed, func(j *job) bool { return !plain(j) }) {
			owed[r] = r.Attempt()
			s.saw("leak: a lost job")
		}
	}
	return owed
}
