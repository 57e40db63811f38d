package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/reconcile"
)

const (
	publishEvery   = 3 * time.Second
	publishTimeout = 15 * time.Second
	// publishRetry is the pause after a write that was denied.
	publishRetry = time.Minute
	// stallCheck is how often stalls are looked for. Pools that stall together are then announced together.
	stallCheck = 15 * time.Second
)

// keepPublished publishes the status of the pools that this copy serves. Nothing else waits for it, or minds if it fails.
func (c *Controller) keepPublished(ctx context.Context) {
	publisher := status.Publisher{Cloud: c.opts.Cloud, Region: c.regions()[0], Scope: c.opts.Scope}
	publish := func(ctx context.Context, timeout time.Duration, stopped bool) error {
		n := c.notice()
		if n.Stopped = stopped; len(n.Pools) == 0 {
			publisher.Withdraw()
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return publisher.Publish(ctx, n)
	}
	var failure error
	for pause := time.Second; pace.Pause(ctx, pause) == nil; {
		err := publish(ctx, publishTimeout, false)
		if err != nil && failure == nil && ctx.Err() == nil {
			c.opts.Log.Warn("status not published", "error", err.Error())
		}
		failure, pause = err, lo.Ternary(awserr.IsDenied(err), publishRetry, publishEvery)
	}
	if failure == nil {
		_ = publish(context.WithoutCancel(ctx), reconcile.StopGrace, true) // if this fails, the silence says the same within a minute
	}
}

func (c *Controller) notice() (n status.Notice) {
	for _, s := range c.Status() {
		if s.IsOurs {
			n.Pools = append(n.Pools, s.Pool)
		}
	}
	n.BudgetLeft = c.opts.Allowance.Whole().Left()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, source := range lo.Union([]string{poolsFileSource}, slices.Sorted(maps.Keys(c.remarks))) {
		n.Notes = append(n.Notes, c.remarks[source].Notes...)
		for _, err := range c.remarks[source].Problems {
			n.Errors = append(n.Errors, err.Error())
		}
	}
	n.Errors = lo.Uniq(n.Errors)
	return n
}

// announceStalls tells once of each pool that has been unable to serve for long, and once of its recovery.
func (c *Controller) announceStalls(ctx context.Context) {
	told := map[string]bool{}
	for pace.Pause(ctx, stallCheck) == nil {
		var stalled, recovered []string
		for _, s := range c.Status() {
			isStalled := !s.StalledSince.IsZero()
			switch {
			case isStalled && !told[s.Name]:
				reason, detail := cmp.Or(s.Reason, status.Booting), cmp.Or(s.Detail, "jobs wait, and none has started")
				c.opts.Log.Error("pool is stalled", "pool", s.Name, "reason", reason, "detail", detail)
				stalled = append(stalled, fmt.Sprintf("%s (%s): %s", s.Name, reason, report.Masked(detail)))
			case !isStalled && told[s.Name]:
				c.opts.Log.Info("pool has recovered", "pool", s.Name)
				recovered = append(recovered, s.Name)
			}
			told[s.Name] = isStalled
		}
		c.announce(fmt.Sprintf("%s unable to serve for %s. `runnerctl status` says more.", report.Count(len(stalled), "pool"), report.Span(stalledAfter)), stalled)
		c.announce(report.Count(len(recovered), "pool")+" recovered.", recovered)
	}
}
