package reconcile

import (
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// finishGrace lets a runner upload its last logs, and its guard act first.
	finishGrace = 2 * time.Minute

	// doubt stretches a wait where a job could be running out of our sight.
	doubt = 3
)

// snapshot is all that is known about one machine at one moment.
type snapshot struct {
	evidence.Subject
	evidence.Facts
	cpu []cloud.CPUSample
}

// decision is what the rules make of a snapshot.
type decision struct {
	action Action
	reason Reason
	since  time.Time // for a wait: when the suspicion first arose
	due    time.Time // for a wait: when it is over
}

// decide holds every rule that can end a machine. The first that matches wins.
func decide(s snapshot, p Policy, now time.Time) decision {
	if d, ok := decideByEC2(s.Subject, now); ok {
		return d
	}
	m := s.Machine
	switch {
	case m.Damage != nil:
		return keep(Unknown)
	case s.Adopted() && s.Unknown == nil && len(s.Runners) == 0 && !s.Retired():
		return keep(Unmatched) // it may serve a repository that we were not asked about
	case s.sharesARunner():
		return keep(Unmatched)
	case s.Unknown != nil:
		return keep(Unknown)
	case p.quiet(s.cpuSinceItsJobBegan(), now) && (!s.Adopted() || len(s.Runners) > 0):
		return end(Quiet)
	case s.Working != nil:
		return keep(Working) // the job's record outranks status and busy, which both lie at times
	case s.Spent(m) && now.Sub(s.Last.Completed) > finishGrace:
		return end(Finished)
	case s.runIsOver() && !s.Shared() && !s.Busy():
		return end(Finished)
	case !s.Online() && now.Sub(m.Created) < m.BootTimeout:
		return keep(Booting)
	case len(s.Runners) == 0 && (s.worksUnseen() || s.Adopted()):
		return s.wait(Orphaned, p.OfflineTimeout, now)
	case len(s.Runners) == 0:
		return end(Orphaned)
	case !s.Online() && s.Busy():
		return s.wait(Offline, doubt*p.OfflineTimeout, now)
	case !s.Online():
		return s.wait(Offline, p.OfflineTimeout, now)
	case s.Busy():
		return keep(Working)
	case s.Awaited != nil:
		return keep(Awaited)
	case !m.Drain.IsZero():
		return end(Idle)
	}
	return s.wait(Idle, s.idleTimeout(p), now)
}

// decideByEC2 holds the first rules, which need nothing from GitHub.
func decideByEC2(s evidence.Subject, now time.Time) (decision, bool) {
	m := s.Machine
	switch {
	case !s.Adopted() && !m.Deadline.IsZero() && now.After(m.Deadline):
		return end(Expired), true
	case m.HoldUntil.After(now):
		return keep(Held), true
	case m.State == cloud.Stopped && s.Adopted():
		return keep(Stopped), true // other tools stop machines to use them again
	case m.State == cloud.Stopped && m.Damage == nil:
		return end(Stopped), true
	}
	return decision{}, false
}

func keep(reason Reason) decision { return decision{action: Keep, reason: reason} }
func end(reason Reason) decision  { return decision{action: End, reason: reason} }

// wait ends a machine only once the same suspicion has stood for the whole timeout.
func (s snapshot) wait(reason Reason, timeout time.Duration, now time.Time) decision {
	m := s.Machine
	d := decision{action: Mark, reason: reason, since: now}
	if s.markedAs(reason, now) {
		d.since = m.Suspect.Since
	}
	from := d.since
	if reason == Idle {
		// A short job, or a claim on the machine, can come and go between two passes.
		from = latest(from, m.Claimed)
		if s.Last != nil {
			from = latest(from, s.Last.Completed)
		}
	}
	if d.due = from.Add(s.stretched(timeout)); !now.Before(d.due) {
		d.action = End
	}
	return d
}

func (s snapshot) idleTimeout(p Policy) time.Duration {
	if s.Adopted() {
		return p.AdoptedIdleTimeout
	}
	return s.Machine.IdleTimeout
}

func (s snapshot) stretched(timeout time.Duration) time.Duration {
	if s.worksUnseen() {
		timeout *= doubt
	}
	return timeout
}

// markedAs takes a mark from the future for none, or it could put off the end
// for ever. Nor does one outlast a restart, which only an adopted machine survives.
func (s snapshot) markedAs(reason Reason, now time.Time) bool {
	mark := s.Machine.Suspect
	restarted := s.Adopted() && mark.Since.Before(s.Machine.Launched)
	return Reason(mark.Reason) == reason && !mark.Since.After(now) && !restarted
}

// cpuSinceItsJobBegan leaves out the calm before a job, which says nothing about that job.
func (s snapshot) cpuSinceItsJobBegan() []cloud.CPUSample {
	return slices.DeleteFunc(slices.Clone(s.cpu), func(sample cloud.CPUSample) bool {
		return s.Working != nil && sample.Start.Before(s.Working.Started)
	})
}

// clearsMark reports whether the machine showed a sign of life. Ignorance and
// a hold show none, so a wait runs on through them.
func (d decision) clearsMark() bool {
	return d.reason == Working || d.reason == Booting || d.reason == Awaited
}

// sharesARunner reports whether one of its runners could as well be another
// machine's: a scaling group gives all of its machines one Name.
func (s snapshot) sharesARunner() bool {
	return s.HasNamesake && slices.ContainsFunc(s.Runners, func(r evidence.Registration) bool {
		return r.Name == s.Machine.Tag("Name") && !strings.Contains(r.Name, s.Machine.ID)
	})
}

func (s snapshot) runIsOver() bool {
	return s.RunState == evidence.RunComplete || s.RunState == evidence.RunDeleted
}

// worksUnseen reports whether the machine can take jobs from repositories that we do not search.
func (s snapshot) worksUnseen() bool {
	if s.Adopted() && len(s.Runners) == 0 {
		return slices.ContainsFunc(s.Scopes, runner.Scope.IsOrg)
	}
	if s.Adopted() {
		return slices.ContainsFunc(s.Runners, func(r evidence.Registration) bool { return r.Scope.IsOrg() })
	}
	return s.Shared() && s.Scopes[0].IsOrg()
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
