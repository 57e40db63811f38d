package simulation

import (
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/reconcile"
)

// review counts what a finished pass reports, and checks that it left nothing overdue.
func (s *sim) review(p *pass, report reconcile.Report) {
	// The world goes on while a pass waits, as a rescue does for its cancel.
	p.troubled = p.troubled || s.now().After(p.began)
	for _, v := range report.Machines {
		s.tell("  pass %d: %s %s %s: %s (error: %v)", p.number, v.Machine.ID, v.Action, v.Reason, v.Detail, v.Err)
		m := s.machine(v.Machine.ID)
		if m.foreign && v.Action != reconcile.Keep {
			s.broke(foreignIsLeft, "pass %d would %s %v", p.number, v.Action, m)
		}
		if !m.foreign && !m.couldBeTrue(v.Reason, p.began) {
			s.broke(reasonsAreTrue, "pass %d called %v %s", p.number, m, v.Reason)
		}
		if v.Action == reconcile.Mark && !p.troubled && v.Due.Before(s.earliestEnd(m, m.look())) {
			s.broke(waitsRunOut, "pass %d is to end %v in %v", p.number, m, v.Due.Sub(s.now()))
		}
		switch {
		case v.Action == reconcile.Defer:
			s.saw("verdict: defer")
		case v.Action != reconcile.End:
			s.saw(situation("verdict: " + string(v.Action) + " " + string(v.Reason)))
			s.countKept(m, v)
		case !p.dry && m.Ended():
			s.saw(situation("ended: " + v.Reason))
		}
	}
	if len(report.Machines) > 10 {
		s.saw("pass: over a crowd")
	}
	for _, v := range report.Runs {
		s.tell("  pass %d: run %d: %s (error: %v)", p.number, v.Run.ID, v.Detail, v.Err)
		if v.Kind == reconcile.Failed && !v.Rerun {
			s.saw("run: not retried")
		}
	}
	if p.dry {
		return
	}
	for _, m := range s.machines {
		if !sound(m) || m.Ended() || m.visible.After(p.began) {
			continue
		}
		if !p.ec2Failed && m.deadline.Add(rounding).Before(p.began) {
			s.broke(deadlineHolds, "pass %d could reach EC2, and left %v", p.number, m)
		}
		if !p.awsFailed && m.visible.Before(p.began) {
			s.reviewSchedule(p, m)
		}
		// Such a pass has seen it at work, so every wait starts over.
		if j := m.working(); !p.troubled && j != nil && j.began.Before(p.began) && !m.heldTil.After(p.began) && (j.run == m.run || m.look() == looksBusy) {
			if m.first = ([looks]time.Time{}); m.Tag(cloud.TagSuspect) != "" {
				s.broke(waitsRunOut, "pass %d saw %v at work, and left its mark", p.number, m)
			}
		}
	}
}

func (s *sim) countKept(m *machine, v reconcile.Verdict) {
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

// couldBeTrue reports whether the machine looked as the reason says at any time during the pass.
func (m *machine) couldBeTrue(reason reconcile.Reason, since time.Time) bool {
	var last time.Time
	switch reason {
	case reconcile.Orphaned, reconcile.Unmatched:
		last = m.last[looksGone]
	case reconcile.Offline:
		last = m.last[looksOffline]
	case reconcile.Idle:
		last = m.last[looksIdle]
	case reconcile.Finished:
		return !m.many && !m.jobEnded.IsZero() || !m.shared && !m.run.lastOver.Before(since)
	default:
		return true
	}
	return !last.Before(since)
}
