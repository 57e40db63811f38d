package doctor

import (
	"context"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/runnerctl/runnerctl/internal/controller"
)

// poolsAtOnce keeps the dry runs within EC2's throttle on launch calls.
const poolsAtOnce = 2

// ExaminePools makes every check for each pool. A finding that all pools share is given once, and first.
func ExaminePools(ctx context.Context, common Options, pools []controller.Pool) []Check {
	found := make([][]Check, len(pools))
	var all errgroup.Group
	all.SetLimit(poolsAtOnce)
	for i, p := range pools {
		all.Go(func() error {
			o := common
			o.Spec, o.RegionErr = p.Spec, nil
			if o.Allowance.Book != nil {
				o.Allowance.Pool, o.Allowance.PoolUSD = p.Name, p.BudgetUSD
			}
			if found[i] = Examine(ctx, o); p.BudgetUSD != nil && o.Allowance.Book == nil {
				found[i] = append(found[i], notReached("the --ledger that serve has", "budget")...)
			}
			return nil
		})
	}
	_ = all.Wait()
	shared := lo.Filter(found[0], func(c Check, _ int) bool {
		return len(pools) > 1 && lo.EveryBy(found, func(checks []Check) bool { return slices.Contains(checks, c) })
	})
	checks := slices.Clone(shared)
	for i, p := range pools {
		for _, c := range lo.Without(found[i], shared...) {
			c.Pool = p.Name
			checks = append(checks, c)
		}
	}
	return checks
}
