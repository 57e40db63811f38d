package launch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	callSpace = 250 * time.Millisecond
)

// pollPace is how often a poller asks.
type pollPace struct {
	// An unchanged answer costs no quota, but counts towards GitHub's 900 calls a minute.
	runners  time.Duration
	machines time.Duration
	// A failed boot's last lines show for about 15 seconds: the guard lingers for 60, and the console lags by 45.
	consoles time.Duration
	// Runners are asked for by name up to fewRunners, or perPage for each page of the whole list if that is more.
	// In a large fleet the list is never unchanged, and so costs quota.
	fewRunners, perPage int
	// byID asks EC2 for just the machines that boot, and not for all that have their label.
	byID bool
}

var (
	quickPolls = pollPace{runners: 750 * time.Millisecond, machines: 2 * time.Second, consoles: 5 * time.Second, fewRunners: 3, perPage: 1}
	slowPolls  = pollPace{runners: 5 * time.Second, machines: 5 * time.Second, consoles: 10 * time.Second, fewRunners: 8, perPage: 4, byID: true}
)

// poller watches all booting machines together, so that the number of calls does not grow with theirs.
type poller struct {
	aws         *ec2.Client
	github      *runner.Client
	pace        pollPace
	start       func()
	close       func()
	runnerPages map[runner.Scope]int // as of the last full list

	mu       sync.Mutex
	followed []*subscription
}

// subscription holds the latest news of one machine.
type subscription struct {
	scope   runner.Scope
	record  cloud.Record
	region  string
	log     *progress.Log
	machine chan cloud.Machine
	runner  chan runnerStatus
	// bootFailed fires when the console shows that the guard has given up, while the machine still runs.
	bootFailed chan struct{}
	stage      string
	id         atomic.Pointer[string] // nil until the attempt knows it
	seenOnline atomic.Bool            // by GitHub or on the console, even if the attempt has stopped listening

	mu      sync.Mutex
	last    cloud.Machine // as EC2 last listed it
	console string        // the last text that was not empty
}

type runnerStatus struct {
	runner.Runner
	found bool
	err   error
}

func (s runnerStatus) online() bool { return s.found && (s.Online() || s.Busy) }

func newPoller(ctx context.Context, aws *ec2.Client, github *runner.Client, every pollPace) *poller {
	ctx, cancel := context.WithCancel(ctx)
	var loops sync.WaitGroup
	// Each poll returns how long after its own start the next is due.
	loop := func(wait time.Duration, poll func(context.Context) time.Duration) {
		loops.Go(func() {
			for pace.Pause(ctx, wait) == nil {
				began := time.Now()
				wait = max(poll(ctx)-time.Since(began), callSpace)
			}
		})
	}
	p := &poller{aws: aws, github: github, pace: every, runnerPages: map[runner.Scope]int{}, close: func() { cancel(); loops.Wait() }}
	p.start = sync.OnceFunc(func() {
		loop(every.runners, p.pollRunners)
		loop(every.machines/2, p.pollMachines)
		loop(every.consoles, p.pollConsoles)
	})
	return p
}

func (p *poller) follow(scope runner.Scope, m cloud.Machine, log *progress.Log) *subscription {
	p.start()
	sub := &subscription{
		scope: scope, record: m.Record, region: m.Region, log: log,
		machine: make(chan cloud.Machine, 1), runner: make(chan runnerStatus, 1), bootFailed: make(chan struct{}, 1),
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.followed = append(p.followed, sub)
	return sub
}

func (p *poller) forget(sub *subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.followed = slices.DeleteFunc(p.followed, func(other *subscription) bool { return other == sub })
}

func (p *poller) byScope() map[runner.Scope][]*subscription {
	p.mu.Lock()
	defer p.mu.Unlock()
	groups := map[runner.Scope][]*subscription{}
	for _, sub := range p.followed {
		groups[sub.scope] = append(groups[sub.scope], sub)
	}
	return groups
}

func (p *poller) pollRunners(ctx context.Context) time.Duration {
	calls := 0
	for scope, subs := range p.byScope() {
		tell := func(sub *subscription, status runnerStatus) {
			if !runner.IsDenied(status.err) {
				sub.warnOnce(ctx, "GitHub", status.err)
			}
			if status.online() {
				sub.seenOnline.Store(true)
			}
			replace(sub.runner, status)
		}
		if len(subs) > max(p.pace.fewRunners, p.pace.perPage*p.runnerPages[scope]) {
			list, err := p.github.Runners(ctx, scope)
			p.runnerPages[scope] = len(list.Items)/100 + 1
			calls += p.runnerPages[scope]
			// A list that shifted between pages may have hidden some runners, which are then asked for by name.
			subs = slices.DeleteFunc(subs, func(sub *subscription) bool {
				r, found := lo.Find(list.Items, func(r runner.Runner) bool { return r.Name == sub.record.Runner })
				settled := err != nil || found || list.Whole
				if settled {
					tell(sub, runnerStatus{r, found, err})
				}
				return settled
			})
		}
		pace.Each(len(subs), func(i int) {
			r, found, err := p.github.RunnerNamed(ctx, scope, subs[i].record.Runner)
			tell(subs[i], runnerStatus{r, found, err})
		})
		calls += len(subs)
	}
	return max(p.pace.runners, time.Duration(calls)*callSpace)
}

func (p *poller) pollMachines(ctx context.Context) time.Duration {
	for scope, subs := range p.byScope() {
		machines, err := p.machinesOf(ctx, scope, subs)
		for _, sub := range subs {
			sub.warnOnce(ctx, "EC2", err)
			last, _ := sub.seen()
			m, found := lo.Find(machines, func(m cloud.Machine) bool { return m.Runner == sub.record.Runner && (last.ID == "" || m.ID == last.ID) })
			if !found && err == nil && last.ID != "" {
				m, found = p.findEnded(ctx, last)
			}
			if found {
				replace(sub.machine, m)
				sub.mu.Lock()
				sub.last = m
				sub.mu.Unlock()
			}
		}
	}
	return p.pace.machines
}

// findEnded asks by id for a machine that has left the list. A terminated machine can lose its tags at once.
func (p *poller) findEnded(ctx context.Context, m cloud.Machine) (cloud.Machine, bool) {
	found, _ := p.aws.Reread(ctx, m) // the next poll asks again
	latest, _ := found.ByID(m.ID)
	if !latest.Gone() {
		return m, false
	}
	m.State, m.StateReason, m.StateMessage = latest.State, latest.StateReason, latest.StateMessage
	return m, true
}

// machinesOf lists the machines that are followed, and perhaps others.
func (p *poller) machinesOf(ctx context.Context, scope runner.Scope, subs []*subscription) ([]cloud.Machine, error) {
	var regions, ids []string
	query := cloud.Query{Scope: scope.String(), Label: subs[0].record.Label}
	for _, sub := range subs {
		regions = append(regions, sub.region)
		if sub.record.Label != query.Label {
			query.Label = ""
		}
		if id := sub.id.Load(); id != nil {
			ids = append(ids, *id)
		}
	}
	slices.Sort(regions)
	if p.pace.byID && len(ids) == len(subs) {
		query = cloud.Query{IDs: ids}
	}
	found, err := p.aws.List(ctx, slices.Compact(regions), query)
	return found.Machines, err
}

func (s *subscription) seen() (m cloud.Machine, console string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last, s.console
}

// warnOnce reports only a service's first failure, since each has a request id of its own.
func (s *subscription) warnOnce(ctx context.Context, service string, err error) {
	if err != nil && ctx.Err() == nil && s.log.FirstTime("trouble with "+service) {
		s.log.Warn("%v (still trying)", err)
	}
}

// replace puts news in the place of any that is unread. Each channel has one writer.
func replace[T any](latest chan T, news T) {
	select {
	case <-latest:
	default:
	}
	latest <- news
}
