package ec2

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
)

// affordable leaves the candidates that are known to be within MaxPrice.
func (p *Planner) affordable(ctx context.Context, candidates []Candidate, f *findings) []Candidate {
	if p.spec.MaxPrice == 0 {
		return candidates
	}
	var offers []cloud.Offer
	for _, c := range candidates {
		// A block is paid for whether or not it is used.
		if offer := c.AsPriced(); c.Market != cloud.CapacityBlock && !slices.Contains(offers, offer) {
			offers = append(offers, offer)
		}
	}
	prices, errs := make([]float64, len(offers)), make([]error, len(offers))
	currencies := make([]string, len(offers))
	pace.Each(len(offers), func(i int) { prices[i], currencies[i], errs[i] = p.aws.LocalPrice(ctx, offers[i]) })

	return slices.DeleteFunc(candidates, func(c Candidate) bool {
		switch i := slices.Index(offers, c.AsPriced()); {
		case i < 0, errs[i] == nil && prices[i] <= p.spec.MaxPrice:
			return false
		case errs[i] != nil:
			f.excluded = append(f.excluded, fmt.Errorf("--max-price cannot be kept: %w", errs[i]))
		default:
			f.exclude("%s %s costs %s an hour in %s, more than --max-price %g: raise that, or choose a cheaper type or market",
				c.Market, c.Type, report.Price(prices[i], currencies[i]), cmp.Or(offers[i].Zone, c.Region), p.spec.MaxPrice)
		}
		return true
	})
}
