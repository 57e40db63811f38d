package controller

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// unlistedFor is how long EC2 may leave a new machine out of its lists.
	unlistedFor = 5 * time.Minute
	// idleSlack is how much sooner than us a machine's guard may find that it has been idle for its timeout.
	idleSlack = 2 * time.Minute
	// quickestFailedBoot is the least time in which a console can show a failure. A machine that was rolled back sooner came of a launch call that was cut off.
	quickestFailedBoot = 30 * time.Second
)

// State is what a machine is to its pool.
type State string

// The states.
const (
	Starting State = "booting"
	Idle     State = "idle"
	Working  State = "working"
	Finished State = "finished" // its job is said to be over, and it has yet to be ended
	Held     State = "held"     // finished, and on hold
	Lost     State = "lost"     // it will take no job: its runner is gone or silent, or it is drained
	ended    State = "ended"
)

// machine is one of a pool's machines.
type machine struct {
	cloud.Machine
	state State
	since time.Time
	// updated is when we last changed it ourselves. A listing that was asked for earlier is older news.
	updated  time.Time
	online   time.Time
	seenIdle time.Time // when a listing last showed its runner online and idle
	hourly   *float64
	// outdated is set on a machine with no job that no longer fits its pool.
	outdated bool

	acting        bool // a renewal or a retirement is under way
	retiring      bool // and it is a retirement
	tries         int
	nextTry       time.Time
	renewalFailed bool // and that has been logged
}

func (m *machine) mayAct(now time.Time) bool { return !m.acting && !now.Before(m.nextTry) }

func (m *machine) idleSince() time.Time { return cloud.Later(m.since, m.Claimed) }

// listing is what EC2 and GitHub said at about one moment.
type listing struct {
	asked    time.Time
	regions  []string         // those that answered
	unread   map[string]error // the others
	machines []cloud.Machine
	runners  map[string]runner.Runner // by name; nil if they could not be read
	whole    bool                     // no runner can be missing
}

func (s *state) observe(l listing) {
	if !s.recovered {
		s.recoverBackOffs(l.machines)
	}
	listed := map[string]bool{}
	for _, seen := range l.machines {
		if seen.Pool != s.Name {
			continue
		}
		listed[seen.ID] = true
		m := s.machines[seen.ID]
		switch {
		case m == nil && seen.Gone():
			s.machines[seen.ID] = &machine{Machine: seen, state: ended}
		case m == nil:
			m = &machine{Machine: seen, since: s.now}
			s.machines[seen.ID] = m
			s.setState(m, s.stateOf(m, l))
		case m.state != ended && (seen.Gone() || l.asked.After(m.updated)):
			m.Machine = seen
			s.setState(m, s.stateOf(m, l))
			if r, found := l.runners[m.Runner]; found && r.Online() && !r.Busy {
				m.seenIdle = l.asked
			}
		}
	}
	s.listErr = cmp.Or(lo.Map(s.Spec.Regions, func(region string, _ int) error { return l.unread[region] })...)
	maps.DeleteFunc(s.machines, func(id string, m *machine) bool {
		return !listed[id] && slices.Contains(l.regions, m.Region) && l.asked.Sub(m.Created) > unlistedFor
	})
	for _, region := range l.regions {
		s.listedAt[region] = l.asked
	}
	s.forgetJobs()
}

// stateOf says only whether a machine can take a job. Whether it may end is for package ending to say.
func (s *state) stateOf(m *machine, l listing) State {
	r, found := l.runners[m.Runner]
	runnerGone, j := !found && l.whole, s.started[m.Runner]
	mayBeBooting := m.state == Starting || m.state == "" && m.Claimed.IsZero()
	switch {
	case m.Gone():
		return ended
	case m.state == Finished, m.state == Held:
		return m.state
	case j != nil && j.isOver(), runnerGone && (j != nil || m.Run.ID != 0):
		return Finished
	case j != nil, m.Run.ID != 0, r.Busy:
		return Working
	case !m.Billing(), !m.Drain.IsZero(), m.ScaleSet != s.set.ID:
		return Lost
	case found && r.Online():
		return Idle
	case m.state == Starting && s.isLaunching(m): // its launch knows more
		return Starting
	case runnerGone:
		return Lost
	case mayBeBooting && s.now.Sub(m.Created) < m.BootTimeout:
		return Starting
	case !found && m.state != "" && m.state != Starting: // nothing new is known
		return m.state
	}
	return Lost
}

func (s *state) isLaunching(m *machine) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.launches)), func(l *launchInProgress) bool { return l.machine == m.ID })
}

// setState also tells the back-offs what the change shows.
func (s *state) setState(m *machine, next State) {
	was := m.state
	if next == was || was == ended {
		return
	}
	switch {
	case was == Starting && (next == Idle || next == Working):
		m.online = s.now
		s.backOffs.failedBoots.clear()
		s.log.Info("machine online", "machine", m.ID, "boot_seconds", seconds(s.now.Sub(m.Created)))
	case (was == Starting || was == Idle) && (next == Lost || next == ended) && s.isWasted(m):
		s.noteWaste(m)
	}
	if next == Working || next == Finished {
		s.queue.unheard, s.queue.lastNews = false, s.now
	}
	m.state, m.since, m.tries, m.nextTry = next, s.now, 0, time.Time{}
	if next == ended {
		s.log.Info("machine ended", "machine", m.ID, "reason", m.Ended, "ec2_reason", m.StateReason, s.cost(m))
	}
}

// isWasted is false where a machine without a job went for a reason that says nothing about the next one.
func (s *state) isWasted(m *machine) bool {
	onPurpose := m.Ended == ending.Stop || ending.ByHand(&m.Machine) || !m.Drain.IsZero() || m.retiring && m.state == Starting || m.outdated
	cutOff := m.Ended == ending.Rollback && !m.Halted.IsZero() && m.Halted.Sub(m.Launched) < quickestFailedBoot
	return !onPurpose && !cutOff && !ending.ByEC2(&m.Machine) && m.Run.ID == 0 && s.started[m.Runner] == nil
}

func (s *state) noteWaste(m *machine) {
	b := &s.backOffs
	if m.state == Starting {
		b.failedBoots.fail(m.Created, s.now)
		return
	}
	b.unused.fail(m.Created, s.now)
	if !m.retiring && s.now.Sub(m.idleSince()) < m.IdleTimeout-idleSlack {
		b.lostRunners.fail(m.Created, s.now)
	}
	// A job that is said to have waited this long, while a machine stood idle, does not exist.
	maps.DeleteFunc(s.waiting, func(_ string, j *job) bool { return s.now.Sub(j.assigned) > 2*justAnnouncedFor })
}

// recoverBackOffs goes by the machines that have lately ended without a job.
// Without this, a process that keeps restarting would launch a full round each time.
func (s *state) recoverBackOffs(listed []cloud.Machine) {
	machines := slices.DeleteFunc(slices.Clone(listed), func(m cloud.Machine) bool { return m.Pool != s.Name })
	slices.SortFunc(machines, func(a, b cloud.Machine) int { return a.Created.Compare(b.Created) })
	b := &s.backOffs
	for _, m := range machines {
		endedAt := m.Halted
		if endedAt.IsZero() { // EC2 gives no time for a machine that powered itself off
			endedAt = cloud.Earlier(m.Created.Add(m.IdleTimeout), s.now)
		}
		if m.Run.ID != 0 || !m.Claimed.IsZero() {
			b.failedBoots.clear()
		}
		switch {
		case !m.Gone() || !s.isWasted(&machine{Machine: m}):
		case m.Ended == ending.Rollback:
			b.failedBoots.resume(m.Created, endedAt)
		case m.Ended == ending.Idle:
			b.unused.resume(m.Created, endedAt)
		default: // its tags do not say why it ended, and neither of these holds up a job that GitHub names
			b.unused.resume(m.Created, endedAt)
			b.lostRunners.resume(m.Created, endedAt)
		}
	}
	s.recovered = true
}

// cost is left out of a log line where the price is unknown.
func (s *state) cost(m *machine) slog.Attr {
	if usd := cloud.Billed(m.Created, s.now).Cost(m.hourly); usd != nil {
		return slog.Float64("cost_usd", *report.Rounded(usd))
	}
	return slog.Attr{}
}

func seconds(d time.Duration) float64 { return max(d, 0).Round(100 * time.Millisecond).Seconds() }
