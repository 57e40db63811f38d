package controller

import (
	"context"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// listTimeout keeps a silent region, or a rate limit at GitHub, from holding up the rest of a listing.
	listTimeout = 20 * time.Second
	// listRetry is how soon a region that did not answer is asked again.
	listRetry = 10 * time.Second
)

// keepListed lists the machines and runners of all pools together. It does not wait for a pass, which can take minutes.
func (c *Controller) keepListed(ctx context.Context) {
	for next := c.opts.Watch; c.relist.wait(ctx, next); {
		var listening []*poolRunner
		var regions []string
		for _, p := range c.pools {
			p.locked(func(s *state) {
				if !s.openedAt.IsZero() {
					listening, regions = append(listening, p), append(regions, s.Spec.Regions...)
				}
			})
		}
		slices.Sort(regions)
		regions = slices.Compact(regions)
		l := c.list(ctx, regions)
		for _, p := range listening {
			p.update(func(s *state) {
				if !l.asked.Before(s.openedAt) {
					s.observe(l)
				}
			})
			c.work.Go(func() { p.recordRuns(ctx) })
		}
		next = c.opts.Watch
		if len(l.regions) < len(regions) {
			next = min(next, listRetry)
		}
	}
}

// list reads EC2 first. A runner is registered before its machine exists, so each machine's runner is then in the list, or gone.
func (c *Controller) list(ctx context.Context, regions []string) listing {
	l := listing{asked: c.now()}
	limited, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	found, _ := c.opts.Cloud.List(limited, regions, cloud.Query{Scope: c.opts.Scope.String()})
	for _, region := range regions {
		if err := found.Unread[region]; err == nil || awserr.IsClosedRegion(err) {
			l.regions = append(l.regions, region)
		} else if ctx.Err() == nil {
			c.opts.Log.Error("machines not listed", "error", err.Error())
		}
	}
	l.machines = slices.DeleteFunc(found.Machines, func(m cloud.Machine) bool { return !m.Managed() || m.Pool == "" })
	if !slices.ContainsFunc(l.machines, func(m cloud.Machine) bool { return !m.Gone() }) {
		return l
	}

	ctx, cancel = context.WithTimeout(ctx, listTimeout)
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
