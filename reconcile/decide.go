package reconcile

import (
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
)

const (
	// finishGrace lets a runner upload its last logs, and its guard act first.
	finishGrace = 2 * time.Minute

	// unseenJobFactor stretches a wait where a job could be running out of our sight.
	unseenJobFactor = 3
)

// snapshot is all that is known about one machine at one moment.
type snapshot struct {
	evidence.Reading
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
	if d, ok := decideByEC2(&s.Reading, now); ok {
		return d
	}
	m, use := s.Machine, ending.InUse(&s.Reading, ending.Caller{}, now)
	switch {
	case m.Damage != nil:
		return keep(Unknown)
	case s.Adopted() && s.Unknown == nil && len(s.Runners) == 0 && !s.Retired():
		return keep(Unmatched) // it may serve a repository that we were not asked about
	case s.sharesARunner():
		return keep(Unmatched)
	case use.Has(ending.HeldAfterFailure):
		return keep(Held)
	case use.Has(ending.Unknown):
		return keep(Unknown)
	case p.quiet(s.cpuSinceItsJobBegan(), now) && (!s.Adopted() || len(s.Runners) > 0):
		return end(Quiet)
	case use.Has(ending.Working):
		return keep(Working) // the job's record outranks status and busy, which both lie at times
	case s.OnlyJobIsOver() && now.Sub(s.Last.Completed) > finishGrace:
		return end(Finished)
	case s.OnlyJobIsOver() && m.Pool != "" && len(s.Runners) == 0: // serve is about to do the same
		return end(Finished)
	case s.runIsOver() && !s.Shared() && !s.Busy():
		return end(Finished)
	case !s.Online() && now.Sub(m.Created) < m.BootTimeout:
		return keep(Booting)
	case len(s.Runners) == 0 && (s.WorksUnseen() || s.Adopted()):
		return s.wait(Orphaned, p.OfflineTimeout, now)
	case len(s.Runners) == 0:
		return end(Orphaned)
	case !s.Online() && s.Busy():
		return s.wait(Offline, unseenJobFactor*p.OfflineTimeout, now)
	case !s.Online():
		return s.wait(Offline, p.OfflineTimeout, now)
	case s.Busy():
		return keep(Working)
	case use.Has(ending.Awaited):
		return keep(Awaited)
	case !m.Drain.IsZero():
		return end(Idle)
	case m.Pool != "" && now.Sub(m.Claimed) < m.IdleTimeout:
		return keep(Warm)
	}
	return s.wait(Idle, s.idleTimeout(p), now)
}

// decideByEC2 holds the first rules, which need nothing from GitHub.
func decideByEC2(s *evidence.Reading, now time.Time) (decision, bool) {
	m := s.Machine
	switch {
	case !s.Adopted() && !m.Deadline.IsZero() && now.After(m.Deadline):
		return end(Expired), true
	case ending.InUse(s, ending.Caller{}, now).Has(ending.Held):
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
		from = cloud.Later(from, m.Claimed)
		if s.Last != nil {
			from = cloud.Later(from, s.Last.Completed)
		}
	}
	timeout = s.stretched(timeout)
	if reason != Idle && s.Last == nil && s.WorksUnseen() { // its job may have failed out of our sight
		timeout = max(timeout, m.HoldOnFailure)
	}
	d.due = from.Add(timeout)
	if !now.Before(d.due) {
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
	if s.WorksUnseen() {
		timeout *= unseenJobFactor
	}
	return timeout
}

// markedAs ignores a mark from the future, which could put off the end for
// ever. It also ignores one from before an adopted machine was restarted.
func (s snapshot) markedAs(reason Reason, now time.Time) bool {
	mark := s.Machine.Suspect
	restarted := s.Adopted() && mark.Since.Before(s.Machine.Launched)
	return Reason(mark.Reason) == reason && !mark.Since.After(now) && !restarted
}

// cpuSinceItsJobBegan leaves out the samples from before the job, which say nothing about it.
func (s snapshot) cpuSinceItsJobBegan() []cloud.CPUSample {
	return slices.DeleteFunc(slices.Clone(s.cpu), func(sample cloud.CPUSample) bool {
		return s.Working != nil && sample.Start.Before(s.Working.Started)
	})
}

// clearsMark reports whether the machine showed a sign of life. An unknown fact
// or a hold is no such sign, so a wait runs on through them.
func (d decision) clearsMark() bool {
	return d.reason == Working || d.reason == Booting || d.reason == Awaited || d.reason == Warm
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
