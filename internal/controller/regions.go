package controller

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
)

// afterDeadline is how long a region is still reconciled once its last machine must have ended.
const afterDeadline = 15 * time.Minute

// Regions returns those that the command or a pool names, and those that may still have a machine.
func (c *Controller) Regions() []string {
	regions := slices.Clone(c.opts.Regions)
	for _, p := range c.allPools() {
		regions = append(regions, p.settings().Spec.Regions...)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.formerRegions, func(_ string, until time.Time) bool { return c.now().After(until) })
	return lo.Union(regions, slices.Sorted(maps.Keys(c.formerRegions)))
}

func (c *Controller) keepRegionOf(m cloud.Machine) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.formerRegions[m.Region] = cloud.Later(c.formerRegions[m.Region], cloud.Later(m.Deadline, c.now()).Add(afterDeadline))
}

// findLeftMachines looks once for machines in the regions that the pools left while no copy was running.
// An account may close any of those regions, so what cannot be read is passed over.
func (c *Controller) findLeftMachines(ctx context.Context) {
	others, _ := c.opts.Cloud.OtherRegions(ctx, c.Regions())
	pace.Each(len(others), func(i int) {
		found, _ := c.opts.Cloud.List(ctx, others[i:i+1], cloud.Query{Scope: c.opts.Scope.String()})
		for _, m := range found.Live() {
			if m.Pool != "" {
				c.opts.Log.Warn("machine in a region that no pool names", "pool", m.Pool, "machine", m.ID, "region", m.Region, "detail", "it is looked after until it ends")
				c.keepRegionOf(m)
				c.relist.send()
			}
		}
	})
}
