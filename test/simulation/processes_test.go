package simulation

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/reconcile"
)

// A command is what a process runs.
type command string

const (
	passCommand   command = ""
	startCommand  command = "start"
	stopCommand   command = "stop"
	adjustCommand command = "hold, extend or drain"
)

// A selection is how a stop names its machines.
type selection string

const (
	byID    selection = "by id"
	byLabel selection = "by label"
	byRun   selection = "by run"
)

// process is one run of runnerctl.
type process struct {
	storm
	command command
	number  int
	dry     bool
	run     *run           // whose job it is, if any
	budget  *aStartsBudget // where it has one
	selects selection
	lasts   int // calls, for which the storm holds
	turned  bool
	meddles bool
	kill    context.CancelFunc
	done    chan func() // gives the review of what it returned

	began        time.Time
	frozenTil    time.Time
	lastRead     time.Time        // of GitHub
	lastSchedule sandbox.Schedule // as it was read
	ended        int              // machines, on GitHub's word
	launchedIn   []string         // regions
	rollingBack  atomic.Bool
	hadSchedule  bool // its machine had one when it began
	overlapped   bool // with another change to its machine's lifetime

	troubled     bool // by a fault, an event, another process or the time that it took
	failed       bool // a fault struck one of its calls
	planFailed   bool // before its first launch call
	githubFailed bool
	ec2Failed    bool
	awsFailed    bool // any service of its, so the schedules too
}

func (p *process) String() string { return fmt.Sprint(cmp.Or(p.command, "pass"), " ", p.number) }

// weather is what goes wrong with the calls of one process.
type weather string

const (
	fair        weather = ""
	flaky       weather = "calls fail at random"
	outage      weather = "one kind of call fails"
	githubDown  weather = "GitHub is down"
	regionDown  weather = "a region is down"
	noAccess    weather = "everything is 404"
	noRunners   weather = "runners are 404"
	noRuns      weather = "runs are 404"
	readOnly    weather = "writes are 404"
	limited     weather = "the rate limit is spent"
	sluggish    weather = "replies are slow"
	stormy      weather = "replies are slow, and calls fail"
	frozen      weather = "the process is suspended"
	lostReplies weather = "replies to one kind of call are lost"
	killed      weather = "the process is killed"
)

var weathers = []weather{
	flaky, flaky, outage, githubDown, regionDown, noAccess, noRunners, noRuns, readOnly, limited, sluggish, stormy, frozen, lostReplies, killed, killed,
}

func weatherNames() (names []situation) {
	for _, w := range weathers {
		names = append(names, situation("weather: "+w))
	}
	return names
}

// reconcile starts a pass, or two at once, and lets them go as far as they can without waiting.
func (s *sim) reconcile() {
	s.finishPasses(1)
	for range 2 - s.passesUnderWay() {
		p := &process{dry: s.percent(6), meddles: s.percent(50), lasts: oneOf(s.dice, 1, 3, 1000, 1000)}
		if s.percent(70) {
			p.storm = oneOf(s.dice, oneOf(s.dice, s.theme.storms...), storm{oneOf(s.dice, weathers...), "", s.IntN(oneOf(s.dice, 5, 30))})
		}
		if s.startPass(p); !s.percent(15) {
			break
		}
	}
	s.serve()
}

func (s *sim) passesUnderWay() int {
	return len(slices.DeleteFunc(slices.Clone(s.processes), func(p *process) bool { return p.command != passCommand }))
}

func (s *sim) startPass(p *process) {
	if p.dry {
		s.saw("pass: dry")
	}
	opts := s.opts
	opts.GitHub, opts.Cloud, opts.DryRun = s.newGitHub(), s.newCloud(), p.dry
	s.spawn(p, func(ctx context.Context) func() {
		report := reconcile.New(opts).Pass(ctx)
		return func() { s.review(p, report) }
	})
}

func (s *sim) spawn(p *process, run func(context.Context) (review func())) {
	s.started++
	p.number, p.began, p.done = s.started, s.now(), make(chan func(), 1)
	for _, other := range s.processes {
		other.troubled, p.troubled = true, true
		s.saw(situation(cmp.Or(p.command, "pass") + ": beside another"))
	}
	s.processes = append(s.processes, p)
	s.tell("%v begins: dry %t, weather %q at %s", p, p.dry, p.weather, cmp.Or(p.op, "any call"))
	ctx, kill := context.WithCancel(context.WithValue(context.Background(), processKey{}, p))
	p.kill = kill
	go func() {
		p.done <- run(ctx)
		s.stir()
	}()
}

func (s *sim) reapProcesses() {
	for _, p := range slices.Clone(s.processes) {
		select {
		case review := <-p.done:
			p.kill()
			s.processes = slices.DeleteFunc(s.processes, func(other *process) bool { return other == p })
			review()
		default:
		}
	}
}

// disturb decides what happens before the call, and to it.
func (s *sim) disturb(r *request, c sandbox.Call) {
	p := r.process
	if p.meddles && s.percent(4) {
		p.troubled = true
		s.happen()
	}
	if p.meddles && s.percent(60) {
		p.troubled = true
		s.change(func() { s.meddle(c) })
	}
	if !p.turned && (p.op == "" || p.op == c.Op) {
		p.skip--
		if p.turned = p.skip < 0; p.turned {
			p.op = c.Op
		}
	}
	if p.weather == fair || !p.turned {
		return
	}
	if p.lasts--; p.lasts < 0 && p.weather != killed {
		return
	}
	weather := p.weather
	fault, struck := s.fault(r, c)
	if !struck {
		return
	}
	p.troubled, p.ec2Failed = true, p.ec2Failed || c.Service == sandbox.EC2 || weather == killed || weather == frozen
	p.failed, p.planFailed = true, p.planFailed || p.launchedIn == nil && c.Op != "RunInstances"
	p.githubFailed = p.githubFailed || c.Service == sandbox.GitHub || weather == frozen
	p.awsFailed = p.awsFailed || p.ec2Failed || c.Service != sandbox.GitHub
	s.saw(situation("weather: " + weather))
	r.undo = s.w.Inject(sandbox.Match{}, fault)
}

func (s *sim) fault(r *request, c sandbox.Call) (f sandbox.Fault, struck bool) {
	p, github := r.process, c.Service == sandbox.GitHub
	notFound, down := sandbox.Fault{Status: http.StatusNotFound}, sandbox.Fault{Status: http.StatusServiceUnavailable}
	aboutRunners := strings.Contains(c.URL, "/runners")
	switch p.weather {
	case flaky:
		return s.anyFault(c), s.percent(25)
	case outage:
		return down, c.Op == p.op
	case lostReplies:
		return sandbox.Fault{LoseReply: true}, c.Op == p.op
	case githubDown:
		return down, github
	case regionDown:
		return down, c.Region == s.opts.Regions[len(s.opts.Regions)-1]
	case noAccess:
		return notFound, github
	case noRunners:
		return notFound, aboutRunners
	case noRuns:
		return notFound, github && !aboutRunners
	case readOnly:
		return notFound, github && c.Write
	case limited:
		return sandbox.Fault{Limit: sandbox.Primary, Wait: oneOf(s.dice, 50*time.Second, 50*time.Minute)}, github
	case sluggish:
		r.delay = s.seconds(2, 14)
	case stormy:
		if r.delay = oneOf(s.dice, 0, s.seconds(1, 8), s.seconds(10, 28)); s.percent(30) || c.Write && s.percent(50) {
			f = s.anyFault(c)
		}
	case frozen:
		// The world goes on meanwhile, and the network may be gone on waking.
		p.frozenTil, p.weather = s.now().Add(s.span()), oneOf(s.dice, fair, regionDown)
		p.lasts = oneOf(s.dice, 3, 1000)
		for range s.IntN(3) {
			s.after(time.Second, s.happen)
		}
		s.tell("%v is suspended for %v", p, p.frozenTil.Sub(s.now()))
	case killed:
		// Nothing more gets out, not even what the process would finish after a signal.
		p.kill()
		s.saw(situation(cmp.Or(p.command, "pass") + ": killed"))
		f.Drop = true
	}
	return f, true
}

func (s *sim) anyFault(c sandbox.Call) sandbox.Fault {
	if c.Service == sandbox.GitHub {
		return oneOf(s.dice,
			sandbox.Fault{Status: http.StatusInternalServerError}, sandbox.Fault{Status: http.StatusBadGateway},
			sandbox.Fault{Limit: sandbox.Secondary, Status: http.StatusTooManyRequests, Wait: 20 * time.Second},
			sandbox.Fault{Limit: sandbox.Secondary}, sandbox.Fault{Drop: true}, sandbox.Fault{LoseReply: true})
	}
	return oneOf(s.dice,
		sandbox.Fault{Status: http.StatusInternalServerError}, sandbox.Fault{Code: "RequestLimitExceeded"},
		sandbox.Fault{EmptyPage: true}, sandbox.Fault{Drop: true}, sandbox.Fault{LoseReply: true})
}
