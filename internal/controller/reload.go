package controller

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
)

const (
	// settleTime parts two readings of a changed file, so that one which is half written is not taken up.
	settleTime = 500 * time.Millisecond
	// refusalLasts is how long pools that could not be planned are not planned again. The fault may be outside the file.
	refusalLasts = time.Minute

	// poolsFileSource has the remarks that the status gives first.
	poolsFileSource = "the pools file"
)

// keepReloaded takes up each change of the pools. A mistake, or a failed read, changes nothing.
func (c *Controller) keepReloaded(ctx context.Context) {
	if c.opts.Reload == nil {
		return
	}
	var (
		current   = c.opts.Pools
		refused   []Pool
		refusedAt time.Time
	)
	for {
		asked := false
		select {
		case <-c.opts.ReloadNow:
			asked = true
		case <-time.After(c.opts.ReloadEvery):
		case <-ctx.Done():
			return
		}
		pools, err := c.opts.Reload(ctx)
		isChanged := !reflect.DeepEqual(pools, current)
		switch {
		case err != nil, !isChanged && !asked:
		case !asked && reflect.DeepEqual(pools, refused) && time.Since(refusedAt) < refusalLasts, isChanged && !c.isSettled(ctx, pools):
			continue
		default:
			if err = c.apply(ctx, pools, asked); err == nil {
				current = pools
			} else {
				refused, refusedAt = pools, time.Now()
			}
		}
		if ctx.Err() != nil {
			return
		}
		c.reportReload(err)
		if !slices.ContainsFunc(c.allPools(), (*poolRunner).isLaunching) {
			c.engines.keepOnly(current)
		}
	}
}

func (c *Controller) isSettled(ctx context.Context, pools []Pool) bool {
	_ = pace.Pause(ctx, settleTime) // the reading fails if ctx has ended
	again, _ := c.opts.Reload(ctx)
	return reflect.DeepEqual(pools, again)
}

func (p *poolRunner) isLaunching() (launching bool) {
	p.locked(func(s *state) { launching = len(s.launches) > 0 })
	return launching
}

func (c *Controller) reportReload(err error) {
	var remarks report.Remarks
	for _, each := range report.Errors(err) {
		remarks.Problem(fmt.Errorf("the pools file is not taken up: %w", each))
	}
	if c.remark(poolsFileSource, remarks) {
		c.opts.Log.Error("pools file not taken up", "error", err.Error(), "detail", "the pools stay as they were")
		if input.IsMistake(err) { // a failed read mends itself, or shows in other ways
			c.announce("The pools file is not taken up, and the pools stay as they were.", strings.Split(err.Error(), "\n"))
		}
	}
}

// apply plans the pools whose settings are new, or with planEvery all of them, and changes nothing unless they can work.
func (c *Controller) apply(ctx context.Context, pools []Pool, planEvery bool) error {
	running := lo.KeyBy(c.allPools(), func(p *poolRunner) string { return p.name })
	isNew := func(p Pool, _ int) bool {
		if running[p.Name] == nil {
			return true
		}
		old := running[p.Name].settings()
		return !reflect.DeepEqual(old.Spec, p.Spec) || old.MaxMachines == 0 && p.MaxMachines > 0
	}
	changed, unchanged := lo.FilterReject(pools, isNew)
	plans, err := c.planAll(ctx, changed)
	if err != nil || ctx.Err() != nil {
		return err
	}
	for _, settings := range pools {
		if p := running[settings.Name]; p == nil || !p.change(settings, plans[settings.Name]) {
			p = newPoolRunner(c, settings)
			c.mu.Lock()
			c.pools = append(c.pools, p)
			c.mu.Unlock()
			p.start(ctx, plans[settings.Name])
		}
		delete(running, settings.Name)
	}
	for _, p := range running {
		p.update(func(s *state) { s.leaving, s.Limits = true, Limits{} })
	}
	c.opts.Log.Info("pools file taken up", "pools", len(pools), "planned_anew", len(changed), "removed", len(running))
	c.warnOf(pools)
	if planEvery { // an image's parameter may have changed. A mistake that is not new must not refuse the file.
		plans, _ = c.planAll(ctx, unchanged)
		for _, p := range c.allPools() {
			p.update(func(s *state) { p.takePlan(s, plans[p.name]) })
		}
	}
	c.relist.send()
	return nil
}

// change gives the pool new settings. It returns false if the pool has already left.
func (p *poolRunner) change(settings Pool, made plan) (taken bool) {
	p.update(func(s *state) {
		if taken = !s.left; !taken {
			return
		}
		if !reflect.DeepEqual(s.Spec, settings.Spec) { // the change may be the cure for what was going wrong
			s.plan, s.backOffs, s.digest = plan{}, newBackOffs(), settings.Spec.PoolDigest()
			p.replan.send()
		}
		s.Pool, s.leaving = settings, false
		p.takePlan(s, made)
	})
	return taken
}

func (c *Controller) warnOf(pools []Pool) {
	c.note("the pools", lo.FlatMap(pools, func(p Pool, _ int) []string { return p.Warnings }))
}
