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
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

// Options configure a Controller.
type Options struct {
	GitHub *runner.Client
	Cloud  *ec2.Client
	Scope  runner.Scope
	Pools  []Pool
	Bucket launch.Bucket // nil where there is none

	Owner       string // names this process to GitHub
	AllowPublic bool
	// Watch is how often the fleet is listed.
	Watch      time.Duration
	Reconciler *reconcile.Reconciler
	Passed     func(report reconcile.Report, took time.Duration) // is told of each of its passes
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
	Spec cloud.Spec // Resolved, and with Name as its Label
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
	service  *scaleset.Client
	pools    []*poolRunner
	launcher *launch.Launcher
	engines  *engines
	relist   wakeUp
	work     sync.WaitGroup
}

// New returns a Controller. It makes no call.
func New(opts Options) *Controller {
	c := &Controller{opts: opts, service: opts.GitHub.ScaleSets(opts.Scope), relist: newWakeUp()}
	for _, p := range opts.Pools {
		c.pools = append(c.pools, newPoolRunner(c, p))
	}
	return c
}

// Run serves until ctx ends, and returns within 30 seconds of that. It fails, with an
// [input.Mistake] and before it has made anything, only if no pool's settings can work.
func (c *Controller) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	c.launcher, c.engines = launch.NewForPools(ctx, c.opts.Cloud, c.opts.GitHub), &engines{log: c.opts.Log, opened: map[engineKey]*ec2.Engine{}}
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
		if err := <-firstPlans; input.IsMistake(err) && ctx.Err() == nil {
			mistakes = append(mistakes, err)
		} else {
			break
		}
	}
	if len(mistakes) == len(c.pools) {
		return errors.Join(awserr.Distinct(mistakes...)...)
	}
	c.work.Go(func() { c.keepListed(ctx) })
	// The passes are left to the other copy while that has every session.
	c.opts.Reconciler.Watch(ctx, c.Standby, func(report reconcile.Report, took time.Duration) {
		c.opts.Passed(report, took)
		for _, p := range c.pools {
			p.update(func(s *state) { s.learnFromPass(report) })
		}
	})
	return nil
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
		return input.Mistakef("%s has no scale set %s in runner group %s: check the name, and the pool's runner-group in the pools file",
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
