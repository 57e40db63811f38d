// Package controller is `runnerctl serve`: it keeps each pool's machines matched to its jobs.
//
// Each pool has a listener, which hears of jobs from GitHub, and a loop, which asks [decide] what to
// launch, renew and retire. Nothing is stored. What a restart forgets is in the machines' tags or at GitHub.
package controller

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ec2fleet"
	"github.com/runnerctl/runnerctl/internal/ec2launch"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

// stopGrace is how long a pass, or the closing of a session, may go on after a signal.
const stopGrace = 8 * time.Second

// Options configure a Controller.
type Options struct {
	GitHub *runner.Client
	Cloud  *cloud.Client
	Scope  runner.Scope
	Pools  []Pool

	Owner       string // names this process to GitHub
	AllowPublic bool
	// Watch is how often the fleet is listed, and Reconcile called.
	Watch     time.Duration
	Reconcile func(context.Context) reconcile.Report
	// CheckBudget, where set, is asked before each launch and each renewal. An error forbids it.
	CheckBudget func(context.Context) error

	Log *slog.Logger
	// JobStarted, where set, is told how long each job waited for its machine.
	JobStarted func(pool string, waited time.Duration)
	// Launched, where set, is told of each machine that came online, and when its launch began. It holds up nothing but Run's return.
	Launched func(ctx context.Context, machine launch.Started, began time.Time)
}

// Pool is one pool's settings.
type Pool struct {
	Name string
	Limits
	Launch ec2launch.Resolved // its Request's Label is Name
}

// Limits are the settings that decide how many machines a pool has.
type Limits struct {
	MaxMachines int
	Warm        int
	WarmHours   input.Hours
}

// A Controller runs the pools of one scope.
type Controller struct {
	opts     Options
	fleet    ec2fleet.Fleet
	service  *scaleset.Client
	pools    []*poolRunner
	launcher *launch.Launcher
	engines  *engines
	relist   wakeUp
	work     sync.WaitGroup
}

// New returns a Controller. It makes no call.
func New(opts Options) *Controller {
	c := &Controller{opts: opts, fleet: ec2fleet.Fleet{Client: opts.Cloud}, service: opts.GitHub.ScaleSets(opts.Scope), relist: newWakeUp()}
	for _, p := range opts.Pools {
		c.pools = append(c.pools, newPoolRunner(c, p))
	}
	return c
}

// Run serves until ctx ends, and returns within 30 seconds of that. It fails, with a
// [*launch.InputError] and before it has made anything, only if no pool's settings can work.
func (c *Controller) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	c.launcher, c.engines = launch.NewForPools(ctx, c.fleet, c.opts.GitHub), &engines{log: c.opts.Log, opened: map[engineKey]*ec2launch.Engine{}}
	defer c.launcher.Close()
	defer c.engines.close()
	defer c.work.Wait()
	defer stop()

	firstPlans := make(chan error, len(c.pools))
	for _, p := range c.pools {
		c.work.Go(func() { p.keepPlanned(ctx, firstPlans) })
		c.work.Go(func() { p.listen(ctx) })
		c.work.Go(func() { p.loop(ctx) })
	}
	var mistakes []error
	for range c.pools {
		if err := <-firstPlans; isInputError(err) && ctx.Err() == nil {
			mistakes = append(mistakes, err)
		} else {
			break
		}
	}
	if len(mistakes) == len(c.pools) {
		return errors.Join(launch.Distinct(mistakes...)...)
	}
	c.work.Go(func() { c.keepListed(ctx) })
	c.keepReconciled(ctx)
	return nil
}

func isInputError(err error) bool {
	_, is := errors.AsType[*launch.InputError](err)
	return is
}

// keepReconciled leaves the passes to the other copy while that has every session.
func (c *Controller) keepReconciled(ctx context.Context) {
	passes, release := pace.Grace(context.WithoutCancel(ctx), ctx, stopGrace)
	defer release()
	for ctx.Err() == nil {
		next := time.Now().Add(c.opts.Watch)
		if !c.Standby() {
			report := c.opts.Reconcile(passes)
			for _, p := range c.pools {
				p.update(func(s *state) { s.learnFromPass(report) })
			}
		}
		_ = pace.Pause(ctx, time.Until(next)) // the loop checks ctx
	}
}

// Standby reports whether another copy has the session of every pool.
func (c *Controller) Standby() bool {
	return !slices.ContainsFunc(c.Status(), func(s Status) bool { return !s.Standby })
}

// Remove deletes a pool's scale set. Its idle machines then end by themselves.
func Remove(ctx context.Context, github *runner.Client, scope runner.Scope, pool, runnerGroup string) error {
	if runnerGroup != "" {
		group, err := github.Group(ctx, scope, runnerGroup) // it may be given by id
		if err != nil {
			return err
		}
		runnerGroup = group.Name
	}
	service := github.ScaleSets(scope)
	set, err := service.Find(ctx, runnerGroup, pool)
	if errors.Is(err, scaleset.ErrSetGone) {
		return launch.InputErrorf("%s has no scale set %s in runner group %s: check the name, and the pool's runner-group in the pools file",
			scope.Name(), pool, cmp.Or(runnerGroup, "Default"))
	}
	if err != nil {
		return err
	}
	return service.Delete(ctx, set)
}

// now is EC2's time, without the monotonic reading, which stands still while a laptop sleeps.
func (c *Controller) now() time.Time { return c.opts.Cloud.Now().Round(0) }

// wakeUp asks a loop to run soon. Several requests before it does count as one.
type wakeUp chan struct{}

func newWakeUp() wakeUp { return make(wakeUp, 1) }

func (w wakeUp) send() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// wait returns false once ctx has ended.
func (w wakeUp) wait(ctx context.Context, atMost time.Duration) bool {
	select {
	case <-w:
	case <-time.After(atMost):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
