package controller

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/scaleset"
)

// tick is how often a pool decides when nothing has happened, for what comes due by the clock.
const tick = 5 * time.Second

// poolRunner makes one pool's calls. It holds its lock only between them.
type poolRunner struct {
	*Controller
	name string
	log  *slog.Logger

	changed wakeUp // the state, so the loop should decide
	planned wakeUp // there is a plan, so the listener can begin
	replan  wakeUp

	mu    sync.Mutex
	state state
	// restartPoll ends the poll under way, which advertised pollCapacity. endSession has the listener begin again.
	restartPoll, endSession func()
	pollCapacity            int
}

func newPoolRunner(c *Controller, settings Pool) *poolRunner {
	log := c.opts.Log.With("pool", settings.Name)
	return &poolRunner{
		Controller: c, name: settings.Name, log: log, changed: newWakeUp(), planned: newWakeUp(), replan: newWakeUp(), restartPoll: func() {}, endSession: func() {},
		state: state{
			Pool: settings, digest: settings.Spec.PoolDigest(), scope: c.opts.Scope, log: log, onJobStarted: c.opts.JobStarted,
			listTrustedFor: c.opts.Watch + listSlack, backOffs: newBackOffs(),
			waiting: map[string]*job{}, started: map[string]*job{}, queue: queueView{passedOver: map[int64]bool{}},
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

func (p *poolRunner) settings() (settings Pool) {
	p.locked(func(s *state) { settings = s.Pool })
	return settings
}

// start runs the pool until ctx ends, or until it has left the file and its last machine has ended.
func (p *poolRunner) start(ctx context.Context, first plan) {
	p.update(func(s *state) { p.takePlan(s, first) })
	p.work.Go(func() {
		serving, stop := context.WithCancel(ctx)
		var listener sync.WaitGroup
		p.work.Go(func() { p.keepPlanned(serving) })
		listener.Go(func() { p.listen(serving) })
		hadSet := p.loop(ctx)
		stop()
		if listener.Wait(); ctx.Err() == nil {
			p.leave(ctx, hadSet)
		}
	})
}

// loop starts what each decision asks for, and waits for none of it. It returns the set that the pool had when it left.
func (p *poolRunner) loop(ctx context.Context) (set scaleset.Set) {
	for left := false; !left && p.changed.wait(ctx, tick); {
		p.locked(func(s *state) {
			d := s.decideNow()
			for range d.launch {
				p.startLaunch(ctx, s)
			}
			for _, m := range d.renew {
				p.startRenewal(ctx, m, s.Pool)
			}
			p.startRetirements(ctx, s, d.retire)
			if d.capacity > p.pollCapacity { // GitHub reads it only as a poll begins
				p.restartPoll()
			}
			s.left = s.leaving && (s.standby || len(s.live())+len(s.launches) == 0)
			if left = s.left; !s.standby {
				set = s.set
			}
		})
	}
	return set
}

func (p *poolRunner) leave(ctx context.Context, set scaleset.Set) {
	p.Controller.mu.Lock()
	p.pools = lo.Without(p.pools, p)
	p.Controller.mu.Unlock()
	p.remark(p.name, report.Remarks{})
	if set.ID != 0 {
		if err := deleteUnattended(ctx, p.service, set, p.opts.Owner); err != nil {
			p.log.Warn("scale set left", "error", err.Error(), "detail", "`runnerctl serve --remove "+p.name+"` deletes it")
		}
	}
	p.log.Info("pool removed")
}
