package simulation

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/reconcile"
)

// pass is one run of `runnerctl reconcile`.
type pass struct {
	storm
	number  int
	dry     bool
	lasts   int // calls, for which the storm holds
	turned  bool
	meddles bool
	kill    context.CancelFunc
	done    chan reconcile.Report

	began        time.Time
	frozenTil    time.Time
	lastRead     time.Time        // of GitHub
	lastSchedule sandbox.Schedule // as it was read
	ended        int              // machines, on GitHub's word
	troubled     bool             // by a fault, an event, another pass or the time that it took
	ec2Failed    bool
	awsFailed    bool // any service of its, so the schedules too
}

// weather is what goes wrong with the calls of one pass.
type weather string

const (
	fair       weather = ""
	flaky      weather = "calls fail at random"
	outage     weather = "one kind of call fails"
	githubDown weather = "GitHub is down"
	regionDown weather = "a region is down"
	noAccess   weather = "everything is 404"
	noRunners  weather = "runners are 404"
	noRuns     weather = "runs are 404"
	readOnly   weather = "writes are 404"
	limited    weather = "the rate limit is spent"
	sluggish   weather = "replies are slow"
	stormy     weather = "replies are slow, and calls fail"
	frozen     weather = "the process is suspended"
	killed     weather = "the process is killed"
)

var weathers = []weather{
	flaky, flaky, outage, githubDown, regionDown, noAccess, noRunners, noRuns, readOnly, limited, sluggish, stormy, frozen, killed, killed,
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
	for range 2 - len(s.passes) {
		p := &pass{dry: s.percent(6), meddles: s.percent(50), lasts: oneOf(s.dice, 1, 3, 1000, 1000)}
		if s.percent(70) {
			p.storm = oneOf(s.dice, oneOf(s.dice, s.theme.storms...), storm{oneOf(s.dice, weathers...), "", s.IntN(oneOf(s.dice, 5, 30))})
		}
		if s.startPass(p); !s.percent(15) {
			break
		}
	}
	s.serve()
}

func (s *sim) startPass(p *pass) {
	s.started++
	p.number, p.began, p.done = s.started, s.now(), make(chan reconcile.Report, 1)
	s.passes = append(s.passes, p)
	if len(s.passes) > 1 {
		s.passes[0].troubled, p.troubled = true, true
		s.saw("pass: beside another")
	}
	if p.dry {
		s.saw("pass: dry")
	}
	s.tell("pass %d begins: dry %t, weather %q at %s", p.number, p.dry, p.weather, cmp.Or(p.op, "any call"))

	opts := s.opts
	opts.GitHub, opts.Cloud, opts.DryRun = s.newGitHub(), s.newCloud(), p.dry
	ctx, kill := context.WithCancel(context.WithValue(context.Background(), passKey{}, p))
	p.kill = kill
	go func() {
		p.done <- reconcile.New(opts).Pass(ctx)
		s.stir()
	}()
}

func (s *sim) reapPasses() {
	s.passes = slices.DeleteFunc(s.passes, func(p *pass) bool {
		select {
		case report := <-p.done:
			p.kill()
			s.review(p, report)
			return true
		default:
			return false
		}
	})
}

// disturb decides what happens before the call, and to it.
func (s *sim) disturb(r *request, c sandbox.Call) {
	p := r.pass
	if p.meddles && s.percent(4) {
		p.troubled, p.ec2Failed, p.awsFailed = true, true, true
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
	p.awsFailed = p.awsFailed || p.ec2Failed || c.Service != sandbox.GitHub
	s.saw(situation("weather: " + weather))
	r.undo = s.w.Inject(sandbox.Match{}, fault)
}

func (s *sim) fault(r *request, c sandbox.Call) (f sandbox.Fault, struck bool) {
	p, github := r.pass, c.Service == sandbox.GitHub
	notFound, down := sandbox.Fault{Status: http.StatusNotFound}, sandbox.Fault{Status: http.StatusServiceUnavailable}
	aboutRunners := strings.Contains(c.URL, "/runners")
	switch p.weather {
	case flaky:
		return s.anyFault(c), s.percent(25)
	case outage:
		return down, c.Op == p.op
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
		s.tell("pass %d is suspended for %v", p.number, p.frozenTil.Sub(s.now()))
	case killed:
		// Nothing more gets out, not even what the reconciler would finish after a signal.
		p.kill()
		s.saw("pass: killed")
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
