package controller

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/scaleset"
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
	scope runner.Scope
	log   *slog.Logger
	now   time.Time // as of the update under way
	// listTrustedFor is how long a listing of the machines is acted on.
	listTrustedFor time.Duration
	onJobStarted   func(pool string, waited time.Duration)

	launcher *launch.PoolLauncher // nil until the first plan, and after one that found the settings wrong

	set       scaleset.Set
	standby   bool
	openedAt  time.Time // zero without a session
	confirmed time.Time // when the session was last known to be ours
	counts    scaleset.Statistics

	waiting      map[string]*job // by GitHub's id
	started      map[string]*job // by the name of its runner
	queuedUnseen int             // jobs that the last pass found queued, whether assigned or not

	machines  map[string]*machine  // by id; ended ones stay for as long as EC2 lists them
	listedAt  map[string]time.Time // by region
	recovered bool                 // the back-offs have been rebuilt from the machines that ended before we began
	launches  map[*launchInProgress]bool

	backOffs    backOffs
	lastProblem string // of a launch or a plan
	loggedLimit Reason
}

// launchInProgress is a launch that has not returned.
type launchInProgress struct {
	began   time.Time
	machine string // the id of the last that EC2 accepted
}

func (s *state) listening() bool {
	return !s.openedAt.IsZero() && s.now.Sub(s.confirmed) < sessionTrustedFor
}

// listed is true once every region has been listed in this session, and one of them lately.
// So a region that goes down does not stop the fallback to the others.
func (s *state) listed() (lately bool) {
	for _, region := range s.Spec.Regions {
		if s.listedAt[region].Before(s.openedAt) {
			return false
		}
		lately = lately || s.now.Sub(s.listedAt[region]) < s.listTrustedFor
	}
	return lately
}

func (s *state) live() []*machine {
	live := slices.DeleteFunc(slices.Collect(maps.Values(s.machines)), func(m *machine) bool { return m.state == ended })
	slices.SortFunc(live, func(a, b *machine) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return live
}

func (s *state) facts() facts {
	f := facts{
		now: s.now, current: s.launcher != nil && s.listening() && s.listed(), shape: s.Spec.Shape,
		assigned: s.counts.Assigned, running: min(s.counts.Running, s.counts.Assigned), announced: len(s.waiting),
		machines: s.live(), backOffs: s.backOffs,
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
	s.logChanges(d)
	return d
}

// logChanges says why jobs have begun to wait, or the pool to hold back.
func (s *state) logChanges(d decision) {
	if !s.listening() || !s.listed() || d.limit == s.loggedLimit {
		return
	}
	switch s.loggedLimit = d.limit; d.limit {
	case "":
	case MaxMachines:
		s.log.Info("pool is full", "reason", d.limit, "waiting", d.unserved, "detail", "further jobs stay queued at GitHub until a machine ends")
	case UnusedIdlers:
		s.log.Warn("pool is backing off", "reason", d.limit, "waiting", d.unserved,
			"detail", "machines have idled out or lost their runners, so beyond the jobs that GitHub names, one is launched at a time")
	default:
		s.log.Warn("pool is backing off", "reason", d.limit, "waiting", d.unserved, "detail", s.lastProblem)
	}
}
