// Package controller is `runnerctl serve`: it keeps each pool's machines matched to its jobs.
//
// Each pool has a listener, which hears of jobs from GitHub, and a loop, which asks [decide] what to
// launch, renew and retire. The pools share a listing of the machines, a look at GitHub's queue, and a published status.
// Nothing is stored. What a restart forgets is in the machines' tags or at GitHub.
package controller

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"

	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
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
	// Regions are reconciled, beside those of the pools. The status is published in the first.
	Regions []string
	Bucket  launch.Bucket // nil where there is none

	// Reload, where set, returns the pools as they are now. It is asked every ReloadEvery, and at each signal on ReloadNow.
	Reload      func(context.Context) ([]Pool, error)
	ReloadEvery time.Duration
	ReloadNow   <-chan os.Signal

	Owner       string // names this process to GitHub
	AllowPublic bool
	// Watch is how often the fleet is listed.
	Watch      time.Duration
	Reconciler *reconcile.Reconciler
	Passed     func(report reconcile.Report, took time.Duration) // is told of each of its passes
	// Allowance has the budget that all pools share. Its Book must be set if a pool has a budget.
	Allowance budget.Allowance

	Log *slog.Logger
	// Announce, where set, is told what people should hear of without reading the log.
	Announce func(headline string, details []string)
	// JobStarted, where set, is told how long each job waited for its machine.
	JobStarted func(pool string, waited time.Duration)
	// Launched, where set, is told of each machine that came online, and when its launch began. It holds up nothing but Run's return.
	Launched func(ctx context.Context, machine launch.Started, began time.Time)
}

// Pool is one pool's settings.
type Pool struct {
	Name string
	Limits
	Spec      cloud.Spec // Resolved, and with Name as its Label
	BudgetUSD *float64   // its own, for each month
	Warnings  []string   // about its lines in the file
}

// Limits are the settings that decide how many machines a pool has.
type Limits struct {
	MaxMachines int // 0 pauses the pool
	Warm        int
	WarmHours   input.Hours
}

// A Controller runs the pools of one scope.
type Controller struct {
	opts     Options
	service  *scaleset.Client
	launcher *launch.Launcher
	engines  *engines
	removals *rate.Limiter // of the registrations that ended machines leave behind
	relist   wakeUp
	work     sync.WaitGroup

	// What the pools ask GitHub alike.
	isPublic  pace.Recent[runner.Scope, bool]
	groups    pace.Recent[runner.Scope, []runner.Group]
	jobsOfRun singleflight.Group

	mu    sync.Mutex
	pools []*poolRunner
	// formerRegions has, for each region, the time until which a machine may be there. The pools may have left it.
	formerRegions map[string]time.Time
	remarks       map[string]report.Remarks // for the status, by their source
}

// New returns a Controller. It makes no call.
func New(opts Options) *Controller {
	c := &Controller{
		opts: opts, service: opts.GitHub.ScaleSets(opts.Scope), removals: ending.NewPacer(), relist: newWakeUp(),
		formerRegions: map[string]time.Time{}, remarks: map[string]report.Remarks{},
	}
	for _, p := range opts.Pools {
		c.pools = append(c.pools, newPoolRunner(c, p))
	}
	return c
}

// Run serves until ctx ends, and returns within 30 seconds of that. It fails, with an
// [input.Mistake] and before it has made anything, only if a pool's settings cannot work.
func (c *Controller) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	c.launcher, c.engines = launch.NewForPools(ctx, c.opts.Cloud, c.opts.GitHub), &engines{log: c.opts.Log, opened: map[engineKey]*ec2.Engine{}}
	defer c.launcher.Close()
	defer c.engines.keepOnly(nil)
	defer c.work.Wait()
	defer stop()

	plans, err := c.planAll(ctx, c.opts.Pools)
	if err != nil || ctx.Err() != nil {
		return err
	}
	for _, p := range c.allPools() {
		p.start(ctx, plans[p.name])
	}
	c.warnOf(c.opts.Pools)
	for _, loop := range []func(context.Context){c.keepListed, c.keepReloaded, c.watchQueue, c.keepPublished, c.announceStalls, c.findLeftMachines} {
		c.work.Go(func() { loop(ctx) })
	}
	// A copy that stands by makes passes too, since it may have a region that the other lacks.
	c.opts.Reconciler.Watch(ctx, c.regions, func(r reconcile.Report, took time.Duration) {
		c.opts.Passed(r, took)
		c.remark("the last pass", report.Remarks{Problems: r.Problems})
		for _, v := range r.Machines {
			c.keepRegionOf(v.Machine)
		}
		for _, p := range c.allPools() {
			p.update(func(s *state) { s.learnFromPass(r) })
		}
	})
	return nil
}

func (c *Controller) allPools() []*poolRunner {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.pools)
}

// remark replaces what the status says from that source. It reports whether there is a problem that is new.
func (c *Controller) remark(source string, remarks report.Remarks) (isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	gist := func(r report.Remarks) string {
		text, _, _ := strings.Cut(fmt.Sprint(r.Problems), "; request ")
		return text
	}
	isNew = len(remarks.Problems) > 0 && gist(remarks) != gist(c.remarks[source])
	c.remarks[source] = remarks
	return isNew
}

// note is remark for notes, and logs those that are new.
func (c *Controller) note(source string, notes []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, note := range lo.Without(notes, c.remarks[source].Notes...) {
		c.opts.Log.Warn("note", "detail", note)
	}
	c.remarks[source] = report.Remarks{Notes: notes}
}

func (c *Controller) announce(headline string, details []string) {
	if c.opts.Announce != nil && len(details) > 0 {
		c.opts.Announce(headline, details)
	}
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
