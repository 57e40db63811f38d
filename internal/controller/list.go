package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// listTimeout keeps a rate limit at GitHub from holding up the rest of a listing.
	listTimeout = 20 * time.Second
	// listRetry is how soon a region that did not answer is asked again.
	listRetry = 10 * time.Second
)

// keepListed lists the machines and runners of all pools together. It does not wait for a pass, which can take minutes.
func (c *Controller) keepListed(ctx context.Context) {
	var unread map[string]error
	for next := c.opts.Watch; c.relist.wait(ctx, next); {
		groups := map[*poolRunner]int64{} // of the pools that listen
		for _, p := range c.allPools() {
			p.locked(func(s *state) {
				if !s.openedAt.IsZero() {
					groups[p] = s.wantedSet.group.ID
				}
			})
		}
		if next = c.opts.Watch; len(groups) == 0 {
			continue
		}
		l := c.list(ctx)
		for region, err := range l.unread {
			if unread[region] == nil && ctx.Err() == nil {
				c.opts.Log.Error("machines not listed", "error", err.Error())
			}
		}
		for p, group := range groups {
			p.update(func(s *state) {
				if !l.asked.Before(s.openedAt) {
					s.observe(l)
				}
				if slices.ContainsFunc(s.Spec.Regions, func(region string) bool { return unread[region] != nil && l.unread[region] == nil }) {
					p.replan.send() // its plan may lack the region that is back
				}
			})
			c.work.Go(func() { p.recordRuns(ctx) })
			c.work.Go(func() { p.watchForPublic(ctx, group) })
		}
		c.nameUnknownPools(l.machines)
		if unread = l.unread; len(unread) > 0 {
			next = min(next, listRetry)
		}
	}
}

// watchForPublic has the idle machines retired as soon as a fork could reach them.
func (p *poolRunner) watchForPublic(ctx context.Context, groupID int64) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if err := p.checkPrivate(ctx, groupID); err == nil || input.IsMistake(err) {
		p.update(func(s *state) { s.exposed = err })
	}
}

// nameUnknownPools names the pools that left the file while no copy was running. They may also be another serve's.
func (c *Controller) nameUnknownPools(machines []cloud.Machine) {
	known := lo.Map(c.allPools(), func(p *poolRunner, _ int) string { return p.name })
	named := lo.Map(cloud.Listing{Machines: machines}.Live(), func(m cloud.Machine, _ int) string { return m.Pool })
	c.note("unknown pools", lo.Map(lo.Without(lo.Uniq(named), known...), func(pool string, _ int) string {
		return fmt.Sprintf("pool %s has machines, and is not in the file. They end once they are idle, and `runnerctl serve --remove %[1]s` deletes its scale set", pool)
	}))
}

// list reads EC2 first. A runner is registered before its machine exists, so each machine's runner is then in the list, or gone.
func (c *Controller) list(ctx context.Context) listing {
	l := listing{asked: c.now(), regions: c.regions()}
	found, _ := c.opts.Cloud.List(ctx, l.regions, cloud.Query{Scope: c.opts.Scope.String()})
	l.unread = lo.OmitBy(found.Unread, func(_ string, err error) bool { return awserr.IsClosedRegion(err) })
	l.regions = lo.Without(l.regions, lo.Keys(l.unread)...)
	l.machines = slices.DeleteFunc(found.Machines, func(m cloud.Machine) bool { return !m.Managed() || m.Pool == "" })
	if !slices.ContainsFunc(l.machines, func(m cloud.Machine) bool { return !m.Gone() }) {
		return l
	}

	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	// Without the runners, the pools go by their messages. The pass reports the failure.
	if runners, err := c.opts.GitHub.Runners(ctx, c.opts.Scope); err == nil {
		l.runners, l.whole = make(map[string]runner.Runner, len(runners.Items)), runners.Whole
		for _, r := range runners.Items {
			l.runners[r.Name] = r
		}
	}
	return l
}
