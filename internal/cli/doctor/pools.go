package doctor

import (
	"context"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/runnerctl/runnerctl/cloud"
)

// poolsAtOnce keeps the dry runs within EC2's throttle on launch calls.
const poolsAtOnce = 2

// ExaminePools makes every check for each pool, whose name is its Label. A finding that all pools share is given once, and first.
func ExaminePools(ctx context.Context, common Options, pools []cloud.Spec) []Check {
	found := make([][]Check, len(pools))
	var all errgroup.Group
	all.SetLimit(poolsAtOnce)
	for i, spec := range pools {
		all.Go(func() error {
			o := common
			o.Spec, o.RegionErr = spec, nil
			found[i] = Examine(ctx, o)
			return nil
		})
	}
	_ = all.Wait()
	shared := lo.Filter(found[0], func(c Check, _ int) bool {
		return len(pools) > 1 && lo.EveryBy(found, func(checks []Check) bool { return slices.Contains(checks, c) })
	})
	checks := slices.Clone(shared)
	for i, spec := range pools {
		for _, c := range lo.Without(found[i], shared...) {
			c.Pool = spec.Label
			checks = append(checks, c)
		}
	}
	return checks
}
