package controller

import (
	"context"
	"sync"
	"time"
)

// tick is how often a pool decides when nothing has happened, for what comes due by the clock.
const tick = 5 * time.Second

// poolRunner makes one pool's calls. It holds its lock only between them.
type poolRunner struct {
	*Controller
	settings Pool

	changed wakeUp // the state, so the loop should decide
	planned wakeUp // there is a plan, so the listener can begin
	replan  wakeUp

	mu    sync.Mutex
	state state
	// restartPoll ends the poll under way, which advertised pollCapacity.
	restartPoll  func()
	pollCapacity int
}

func newPoolRunner(c *Controller, settings Pool) *poolRunner {
	return &poolRunner{
		Controller: c, settings: settings, changed: newWakeUp(), planned: newWakeUp(), replan: newWakeUp(), restartPoll: func() {},
		state: state{
			Pool: settings, scope: c.opts.Scope, log: c.opts.Log.With("pool", settings.Name), onJobStarted: c.opts.JobStarted,
			listTrustedFor: c.opts.Watch + listSlack, backOffs: newBackOffs(),
			waiting: map[string]*job{}, started: map[string]*job{},
			machines: map[string]*machine{}, listedAt: map[string]time.Time{}, launches: map[*launchInProgress]bool{},
		},
	}
}

// locked gives do the state, which it must not keep.
func (p *poolRunner) locked(do func(*state)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state.now = p.now()
	do(&p.state)
}

// update is locked, for a change that the loop should see.
func (p *poolRunner) update(change func(*state)) {
	p.locked(change)
	p.changed.send()
}

// loop starts what each decision asks for, and waits for none of it.
func (p *poolRunner) loop(ctx context.Context) {
	for p.changed.wait(ctx, tick) {
		p.locked(func(s *state) {
			d := s.decideNow()
			for range d.launch {
				p.startLaunch(ctx, s)
			}
			for _, m := range d.renew {
				p.startRenewal(ctx, m)
			}
			p.startRetirements(ctx, s, d.retire)
			if d.capacity > p.pollCapacity { // GitHub reads it only as a poll begins
				p.restartPoll()
			}
		})
	}
}
