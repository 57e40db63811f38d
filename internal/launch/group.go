package launch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
)

// roomPoll is the shortest pause between counts of a scope that is at MaxMachines.
const roomPoll = 10 * time.Second

// group provides all the machines of one launch.
type group struct {
	plan
	waits     waitLimit
	keepAlive *keepAlive
	rollback  *rollback
	attempts  *syncList[Attempt]
	fallback  fallbackLoop // each machine gets a copy
}

func (l *Launcher) newGroup(p plan) group {
	made := new(syncList[*registration])
	g := group{plan: p, waits: newWaitLimit(p), keepAlive: &keepAlive{plan: p}, rollback: &rollback{plan: p, made: made}, attempts: new(syncList[Attempt])}
	g.fallback = fallbackLoop{
		plan: p, gates: l.gates, poller: l.poller, refused: new(unavailablePlacements), remembered: l.unavailable,
		registrar: registrar{p, l.registrations, made}, waits: g.waits, rollback: g.rollback, attempts: g.attempts,
	}
	return g
}

func (g group) provide(ctx context.Context) ([]Started, error) {
	g.waits.warnOfShortCredentials(ctx)
	ctx, cancel := g.waits.beforeExpiry(ctx)
	defer cancel()
	machines, err := g.reuseOrLaunch(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return machines, err
}

// reuseOrLaunch begins again for as long as it may wait for room under MaxMachines.
func (g group) reuseOrLaunch(ctx context.Context) ([]Started, error) {
	var reused []Started
	for {
		if len(reused) == 0 { // a machine may have become idle during the wait
			reused = reuser{g.plan}.claimIdle(ctx)
		}
		if len(reused) == g.req.Count {
			return reused, nil
		}
		launched, err := g.launchRest(ctx, reused)
		if err == nil {
			return slices.Concat(reused, launched), nil
		}
		if err := g.waitForRoom(ctx, err); err != nil {
			return nil, err
		}
		g.keepAlive.renew(ctx, reused)
	}
}

func (g group) launchRest(ctx context.Context, reused []Started) ([]Started, error) {
	req := g.req
	machines := make([]Started, req.Count-len(reused))
	if err := waitOutOutage(ctx, req.Log, func() error { return machineLimit{g.plan}.check(ctx, len(machines)) }); err != nil {
		return nil, err
	}
	if err := g.checkBudget(ctx, len(machines)); err != nil {
		return nil, err
	}
	if err := g.engine.Ready(); err != nil {
		return nil, err
	}
	if req.SchedulerRole == "" {
		req.Log.Note("without --scheduler-role, a machine that hangs is ended only when `runnerctl reconcile` next runs")
	}
	if req.ManyJobs {
		req.Log.Note("with --jobs many, any job on the machine can read a token that registers runners in %s for an hour", req.Scope.Name())
	}

	ready := &syncList[Started]{items: slices.Clone(reused)}
	launches, launching := errgroup.WithContext(ctx)
	for i := range machines {
		launches.Go(func() (err error) {
			loop := g.fallback
			if machines[i], err = loop.provide(launching); err == nil {
				ready.add(machines[i])
			}
			return err
		})
	}
	var renewals sync.WaitGroup
	renewals.Go(func() { g.keepAlive.run(launching, ready) })
	err := launches.Wait()
	if renewals.Wait(); err != nil {
		return nil, err
	}
	return machines, g.keepAlive.checkNoneLost(ctx)
}

// waitForRoom follows a launch that failed with err. It returns nil, after a
// pause, if the cause was MaxMachines and there is time to begin again.
func (g group) waitForRoom(ctx context.Context, err error) error {
	if _, full := errors.AsType[tooManyError](err); !full {
		return err
	}
	left, cutShort := g.waits.left(ctx, g.waits.capacityUntil)
	if left <= 0 && cutShort != "" {
		return fmt.Errorf("%w\nThe wait ended early, since %s", err, cutShort)
	}
	// Roll back before waiting. Otherwise two launches could each hold half of the room, and wait for the other.
	if left <= 0 || g.rollback.undoAll(ctx, ctx) != nil || len(g.rollback.spared) > 0 {
		return err // the last rollback tries again, and names what is left
	}
	// The jitter keeps the launches of a matrix from all taking the same free place.
	pause := min(roomPoll+rand.N(roomPoll), left)
	g.req.Log.Phase("no room under --max-machines %d; looking again in %s, for up to %s", g.req.MaxMachines, report.Span(pause), report.Span(left))
	return pace.Pause(ctx, pause)
}

// syncList is a list that the machines of a launch add to at once.
type syncList[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *syncList[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

func (l *syncList[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}
