package ec2

import (
	"cmp"
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/report"
)

// affordable leaves the candidates that are known to be within MaxPrice.
func (p *Planner) affordable(ctx context.Context, candidates []Candidate, f *findings) []Candidate {
	if p.spec.MaxPrice == 0 {
		return candidates
	}
	quotes := p.aws.quotes(ctx, convert(candidates, func(c Candidate) cloud.Offer { return c.AsPriced() }))
	return lo.Filter(candidates, func(c Candidate, i int) bool {
		switch q := quotes[i]; {
		case c.Market == cloud.CapacityBlock, q.err == nil && q.hourly <= p.spec.MaxPrice: // a block is paid for whether or not it is used
			return true
		case q.err != nil:
			f.excluded = append(f.excluded, fmt.Errorf("--max-price cannot be kept: %w", q.err))
		default:
			f.exclude("%s %s costs %s an hour in %s, more than --max-price %g: raise that, or choose a cheaper type or market",
				c.Market, c.Type, report.Price(q.hourly, Currency(c.Region)), cmp.Or(q.Zone, c.Region), p.spec.MaxPrice)
		}
		return false
	})
}
