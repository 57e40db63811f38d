package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/reconcile"
)

// review counts what a finished pass reports, and checks that it left nothing overdue.
func (s *sim) review(p *process, report reconcile.Report) {
	s.noteCleanPass(p, report)
	// The world goes on while a pass waits, as a rescue does for its cancel.
	p.troubled = p.troubled || s.now().After(p.began)
	for _, v := range report.Machines {
		s.tell("  pass %d: %s %s %s: %s (error: %v)", p.number, v.Machine.ID, v.Action, v.Reason, v.Detail, v.Err)
		m := s.machine(v.Machine.ID)
		if m.foreign && v.Action != reconcile.Keep {
			s.broke(foreignIsLeft, "pass %d would %s %v", p.number, v.Action, m)
		}
		if !m.foreign || v.Reason == reconcile.Unmatched {
			s.check(reasonsAreTrue+invariant(": "+v.Reason), s.couldBeTrue(m, v.Reason, p), "%v called %v %s", p, m, v.Reason)
		}
		if v.Action == reconcile.Mark && !p.troubled {
			s.check(waitsRunOut, !v.Due.Before(s.earliestEnd(m, m.look())), "pass %d is to end %v in %v", p.number, m, v.Due.Sub(s.now()))
		}
		switch {
		case v.Action == reconcile.Defer:
			s.saw("verdict: defer")
		case v.Action != reconcile.End:
			s.saw(situation("verdict: " + string(v.Action) + " " + string(v.Reason)))
			s.countKept(m, v)
		case !p.dry && m.Ended():
			if s.saw(situation("ended: " + v.Reason)); !m.failureHoldEnd().IsZero() && m.failureHoldEnd().Before(s.now()) {
				s.saw("ended: after the hold for a failure")
			}
		}
	}
	if len(report.Machines) > 10 {
		s.saw("pass: over a crowd")
	}
	for _, v := range report.Runs {
		s.tell("  pass %d: run %d: %s (error: %v)", p.number, v.Run.ID, v.Detail, v.Err)
		if v.Kind == retry.Failed && !v.Rerun {
			s.saw("run: not retried")
		}
	}
	if p.dry {
		return
	}
	for _, m := range s.machines {
		// An event in mid-pass excuses only the machine whose deadline it moved.
		if overdue := sound(m) && m.deadline.Add(rounding).Before(p.began); overdue && !p.ec2Failed && !m.visible.After(p.began) && m.reprieved.Before(p.began) {
			if end := m.Ending(); end == nil || !end.At.Before(p.began) {
				s.check(deadlineHolds, m.Ended(), "%v could reach EC2, and left %v", p, m)
			}
		}
		if !sound(m) || m.Ended() || m.visible.After(p.began) {
			continue
		}
		if !p.awsFailed && m.visible.Before(p.began) {
			s.reviewSchedule(p, m)
		}
		// Such a pass has seen it at work, so every wait starts over.
		if j := m.working(); !p.troubled && j != nil && j.began.Before(p.began) && !m.heldTil.After(p.began) && (j.run == m.run || m.look() == looksBusy) {
			m.first = [looks]time.Time{}
			s.check(waitsRunOut, m.Tag(cloud.TagSuspect) == "", "%v saw %v at work, and left its mark", p, m)
		}
	}
}

func (s *sim) countKept(m *machine, v reconcile.Verdict) {
	if v.Reason == reconcile.Held && s.heldAfterFailure(m, 0) {
		s.saw("kept: a failed job's machine")
	}
	j := m.working()
	if j == nil || v.Reason != reconcile.Working {
		return
	}
	switch m.look() {
	case looksIdle:
		s.saw("kept: a job whose runner showed idle")
	case looksOffline, looksOfflineAndFree:
		s.saw("kept: a job whose runner showed offline")
	}
	if j.run != m.run {
		s.saw("kept: a job of another run")
	}
}

// couldBeTrue reports whether the machine was as the reason says at any time during the pass.
func (s *sim) couldBeTrue(m *machine, reason reconcile.Reason, p *process) bool {
	during := func(t time.Time) bool { return !t.Before(p.began) }
	switch reason {
	case reconcile.Expired:
		return m.ours() && (s.now().After(m.deadline) || during(m.reprieved))
	case reconcile.Held:
		return during(m.lastHeld.Add(rounding)) || during(m.heldTil.Add(rounding)) || m.mayLookHeld(p)
	case reconcile.Stopped:
		return during(m.lastStopped)
	case reconcile.Unmatched:
		return !m.ours() && (m.foreign || during(m.last[looksGone]))
	case reconcile.Quiet:
		return m.quiet
	case reconcile.Unknown:
		return m.damaged || p.troubled
	case reconcile.Working:
		return during(m.lastAtWork)
	case reconcile.Finished:
		return !m.many && !m.jobEnded.IsZero() || !m.shared && during(m.run.lastOver)
	case reconcile.Booting:
		started := m.created
		if m.adopted { // a restart counts as a launch
			started = latest(started, m.reprieved)
		}
		return during(started.Add(m.bootTimeout+rounding)) && during(latest(m.last[looksOffline], m.last[looksGone]))
	case reconcile.Orphaned:
		return during(m.last[looksGone])
	case reconcile.Offline:
		return during(m.last[looksOffline])
	case reconcile.Idle:
		return during(m.last[looksIdle])
	case reconcile.Awaited:
		return slices.ContainsFunc(slices.Collect(maps.Values(s.jobs)), func(j *job) bool {
			return j.label == m.label && (j.Status() == sandbox.Queued || during(j.began) || j.on == nil && during(j.Ended()))
		})
	}
	panic("no check covers the reason " + reason)
}
