package controller

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// sessionTrustedFor is how long after its last refresh the session counts as ours.
	sessionTrustedFor = 3 * time.Minute
	// justAnnouncedFor is how long GitHub leaves a job assigned before it assigns it anew.
	justAnnouncedFor = 5 * time.Minute
	// listSlack is how late a listing may be before the pool stops going by it.
	listSlack = 2 * time.Minute
)

// state is what one pool knows. It makes no call, and its poolRunner's lock guards it.
type state struct {
	Pool
	digest string // the Spec's PoolDigest
	// A pool that is leaving the file launches nothing. It has left once its last machine has ended.
	leaving, left bool

	scope runner.Scope
	log   *slog.Logger
	now   time.Time // as of the update under way
	// listTrustedFor is how long a listing of the machines is acted on.
	listTrustedFor time.Duration
	onJobStarted   func(pool string, waited time.Duration)

	plan    plan  // it has no launcher until the first succeeds, and after one that found the settings wrong
	exposed error // set while a fork's pull request could reach the machines

	wantedSet  *setSettings // nil until the first plan succeeds
	set        scaleset.Set
	standby    bool
	openedAt   time.Time // zero without a session
	confirmed  time.Time // when the session was last known to be ours
	counts     scaleset.Statistics
	sessionErr error // of the last try to open or poll it

	waiting map[string]*job // by GitHub's id
	started map[string]*job // by the name of its runner
	queue   queueView

	machines  map[string]*machine  // by id; ended ones stay for as long as EC2 lists them
	listedAt  map[string]time.Time // by region
	listErr   error                // of a region of the pool, in the last listing
	recovered bool                 // the back-offs have been rebuilt from the machines that ended before we began
	launches  map[*launchInProgress]bool

	budgetRoom                   *int // nil without a budget
	backOffs                     backOffs
	lastRefusal, lastBootFailure string
	loggedReason                 status.Reason
	unableSince                  time.Time // zero while it serves
}

// launchInProgress is a launch that has not returned.
type launchInProgress struct {
	began   time.Time
	machine string // the id of the last that EC2 accepted
}

func (s *state) listening() bool {
	return !s.openedAt.IsZero() && s.now.Sub(s.confirmed) < sessionTrustedFor
}

// listed is true if one of the pool's regions has been listed lately, and in this session. A region that is down does not stop the others.
func (s *state) listed() bool {
	return slices.ContainsFunc(s.Spec.Regions, func(region string) bool {
		return !s.listedAt[region].Before(s.openedAt) && s.now.Sub(s.listedAt[region]) < s.listTrustedFor
	})
}

func (s *state) live() []*machine {
	live := slices.DeleteFunc(slices.Collect(maps.Values(s.machines)), func(m *machine) bool { return m.state == ended })
	slices.SortFunc(live, func(a, b *machine) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return live
}

func (s *state) facts() facts {
	f := facts{
		now: s.now, current: s.listening() && s.listed(), mayLaunch: s.plan.launcher != nil && s.exposed == nil,
		partlyListed: s.listErr != nil, unheard: s.queue.unheard, nextProbe: s.queue.nextProbe,
		assigned: s.counts.Assigned, running: min(s.counts.Running, s.counts.Assigned), announced: len(s.waiting),
		machines: s.live(), backOffs: s.backOffs, budgetRoom: s.budgetRoom,
	}
	for _, m := range f.machines {
		m.outdated = (m.state == Starting || m.state == Idle || m.state == Lost && m.ScaleSet != s.set.ID) && s.isOutdated(m)
	}
	for _, j := range s.waiting {
		if s.now.Sub(j.assigned) < justAnnouncedFor {
			f.justAnnounced++
		}
	}
	for _, m := range f.in(Working) {
		if m.Run.ID == 0 && s.started[m.Runner] == nil { // it has taken one of them, and that message is late
			f.announced, f.justAnnounced = max(f.announced-1, 0), max(f.justAnnounced-1, 0)
		}
	}
	for l := range s.launches {
		switch m := s.machines[l.machine]; {
		case l.machine == "":
			f.unaccepted++
			f.launching++
		case m == nil || m.state == ended && s.started[m.Runner] == nil:
			f.launching++
		}
	}
	return f
}

// isOutdated reports whether a job would get something else on a new machine, or should get none.
func (s *state) isOutdated(m *machine) bool {
	otherSettings := m.PoolSettings != s.digest
	if m.PoolSettings == "" {
		otherSettings = cmp.Or(m.Shape, s.Spec.Shape) != s.Spec.Shape
	}
	otherImage := s.plan.launcher != nil && m.PoolSettings != "" && !s.plan.launcher.HasImage(&m.Machine)
	return otherSettings || otherImage || s.exposed != nil || !slices.Contains(s.Spec.Regions, m.Region)
}

// decideNow decides, and ends the back-offs whose cause has passed.
func (s *state) decideNow() decision {
	b := &s.backOffs
	longestRound := time.Hour + s.Spec.IdleTimeout + s.Spec.BootTimeout
	for _, waste := range []*backOff{&b.failedBoots, &b.lostRunners, &b.unused} {
		waste.expire(s.now, longestRound)
	}
	b.refusals.expire(s.now, 5*longestRefusalPause)
	f := s.facts()
	if slices.ContainsFunc(f.idleSinceLastLoss(), func(m *machine) bool { return s.now.Sub(m.since) > keptRunnerAfter }) {
		b.lostRunners.clear()
	}
	d := decide(s.Limits, f)
	if f.current && d.unexplained == 0 {
		b.unused.clear()
	}
	if f.current && d.served+d.unserved == 0 { // whatever was announced has started or gone, unheard
		clear(s.waiting)
	}
	s.noteReason(d)
	return d
}
