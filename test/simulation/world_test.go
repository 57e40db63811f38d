package simulation

import (
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/reconcile"
)

const (
	repo        = "acme/ml"
	org         = "acme"
	siblingRepo = "acme/web" // uses the organization's runners, and is not searched
	foreignRepo = "other/ml"

	otherAccount = "eu-west-1" // a region that is never read stands for one

	fullPage = 100

	bootTimeout    = 10 * time.Minute
	idleTimeout    = 15 * time.Minute
	offlineTimeout = 5 * time.Minute
)

// sim is one history under way. Only the test's own goroutine touches it,
// apart from what network.mu guards.
type sim struct {
	dice
	network
	w    *sandbox.World
	opts reconcile.Options

	theme          theme
	mix            []event             // what can happen, each as often as it should
	ambushes       map[string][]string // events that lie in wait for a kind of call
	liars          int                 // the percentage of jobs that start with busy false
	punctual       bool                // machines boot at once
	reliableStarts bool                // real starts meet no trouble
	halfFailing    bool                // real starts ask for two machines, get one, and then lose GitHub
	budgeted       bool                // real starts have a budget
	holdOnFailure  time.Duration       // of the machines for one job
	adopting       string              // the tool whose machines we look after, if any
	market         sandbox.Market      // of our machines, where their cost matters

	machines   []*machine
	runs       []*run
	bystanders []*sandbox.Runner // people's own, which fill the first pages
	sideRuns   []*sandbox.Run    // with no use for a machine, likewise
	jobs       map[*sandbox.Job]*job
	fullZones  map[string]bool
	registered map[string]bool // the names of the runners that real starts have registered
	movedAt    time.Time       // when a run last changed lists
	replaced   bool            // a list has shifted and kept its length
	agenda     []appointment
	empty      bool // at the last step
	calm       bool // faults have stopped, and nothing new begins

	cleanPasses []cleanPass

	began     time.Time
	lines     []line
	seen      tally
	checks    tally
	violation string
}

func newSim(d dice, t theme) *sim {
	s := &sim{dice: d, seen: tally{}, checks: tally{}, fullZones: map[string]bool{}, registered: map[string]bool{}, jobs: map[*sandbox.Job]*job{}}
	s.w = sandbox.New(sandbox.Options{
		Start:        time.Now().Add(oneOf(d, 0, 0, 0, -2*time.Hour)), // our clock may run ahead
		OfflineAfter: oneOf(d, 0, 90*time.Second),
		CancelAfter:  oneOf(d, 0, 5*time.Second, 200*time.Second),
		RateLimit:    1_000_000, // pages of two can spend the real one, and limits come as weather instead
	})
	s.began = s.now()
	s.opts = reconcile.Options{
		Scopes:  anyScopes(d),
		Regions: []string{"us-east-1", "us-west-2"}[:oneOf(d, 1, 1, 1, 2)],
		Policy:  reconcile.DefaultPolicy(),
		Rescue:  d.percent(50),
	}
	s.w.AddScope(siblingRepo)
	s.connect(oneOf(d, fullPage, 2))
	s.theme, s.liars = t, 30
	s.mix = chooseEvents(d, s.theme)
	s.tell("%s: scopes %v, regions %v, pages of %d", s.theme.name, s.opts.Scopes, s.opts.Regions, s.pageSize)
	s.change(func() { s.theme.open(s) })
	s.tell("adopting %q, rescue %t, schedules %t, %+v", s.adopting, s.opts.Rescue, s.scheduling(), s.opts.Policy)
	return s
}

func (s *sim) now() time.Time { return s.w.Now() }

func (s *sim) within(window time.Duration, t time.Time) bool { return s.now().Sub(t) <= window }

func (s *sim) anyScope() string { return oneOf(s.dice, s.opts.Scopes...).Name() }

// An appointment is something that the world will do by itself.
type appointment struct {
	at time.Time
	do func()
}

func (s *sim) after(d time.Duration, do func()) {
	a := appointment{s.now().Add(d), do}
	i := slices.IndexFunc(s.agenda, func(later appointment) bool { return later.at.After(a.at) })
	if i < 0 {
		i = len(s.agenda)
	}
	s.agenda = slices.Insert(s.agenda, i, a)
}

// catchUp plays what has come due, and notes how things stand for the invariants.
func (s *sim) catchUp() {
	for len(s.agenda) > 0 && !s.agenda[0].at.After(s.now()) {
		due := s.agenda[0]
		s.agenda = s.agenda[1:]
		s.change(due.do)
	}
	s.watch()
}

// change makes a change, and sees both how things stood before it and what comes of it.
func (s *sim) change(do func()) {
	s.watch()
	do()
	s.watch()
}

func (s *sim) watch() {
	now := s.now()
	for _, r := range s.runs {
		s.advanceRun(r, now)
	}
	for _, m := range s.machines {
		m.watch(now)
	}
}

// pick returns one of the items that match.
func pick[T any](d dice, items []T, match func(T) bool) (item T, found bool) {
	matches := slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !match(item) })
	if len(matches) == 0 {
		return item, false
	}
	return oneOf(d, matches...), true
}
