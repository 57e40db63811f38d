package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
)

// pricedAs drops the zone where the price is the same in all of them.
func pricedAs(offer cloud.Offer) cloud.Offer {
	if offer.Market != cloud.Spot {
		offer.Zone = ""
	}
	return offer
}

// affordable leaves the candidates that are known to be within MaxPrice.
func (s *starter) affordable(ctx context.Context, candidates []candidate, f *findings) []candidate {
	if s.opts.MaxPrice == 0 {
		return candidates
	}
	var offers []cloud.Offer
	for _, c := range candidates {
		// A block is paid for whether or not it is used.
		if offer := pricedAs(c.Offer); c.Market != cloud.CapacityBlock && !slices.Contains(offers, offer) {
			offers = append(offers, offer)
		}
	}
	prices, errs := make([]float64, len(offers)), make([]error, len(offers))
	pace.Each(len(offers), func(i int) { prices[i], errs[i] = s.aws.Price(ctx, offers[i]) })

	return slices.DeleteFunc(candidates, func(c candidate) bool {
		switch i := slices.Index(offers, pricedAs(c.Offer)); {
		case i < 0, errs[i] == nil && prices[i] <= s.opts.MaxPrice:
			return false
		case errs[i] != nil:
			f.obstacles = append(f.obstacles, fmt.Errorf("--max-price cannot be kept: %w", errs[i]))
		default:
			f.obstacle("%s %s costs $%.4g an hour in %s, more than --max-price %g: raise that, or choose a cheaper type or market",
				c.Market, c.Type, prices[i], cmp.Or(offers[i].Zone, c.Region), s.opts.MaxPrice)
		}
		return true
	})
}

// checkRoom refuses machines that would take the scope past MaxMachines.
func (s *starter) checkRoom(ctx context.Context, more int) error {
	if s.opts.MaxMachines == 0 {
		return nil
	}
	fleet, err := s.fleet(ctx)
	if err != nil {
		return blameAccess(fmt.Errorf("--max-machines cannot be kept: %w", err))
	}
	if len(fleet)+more > s.opts.MaxMachines {
		return s.tooMany(fmt.Sprintf("has %s, and %d more would be", report.Count(len(fleet), "machine"), more))
	}
	return nil
}

// checkRank settles the race between launches that all found room at the same
// time, as those of a matrix do. Each sees the same order, and the last give way.
func (s *starter) checkRank(ctx context.Context, id string) error {
	if s.opts.MaxMachines == 0 {
		return nil
	}
	fleet, err := s.fleet(ctx)
	s.passOver(ctx, err)
	slices.SortFunc(fleet, func(a, b cloud.Machine) int {
		return cmp.Or(a.Launched.Compare(b.Launched), strings.Compare(a.ID, b.ID))
	})
	if slices.IndexFunc(fleet, func(m cloud.Machine) bool { return m.ID == id }) >= s.opts.MaxMachines {
		return s.tooMany("had other launches at the same moment, which put " + id)
	}
	return nil
}

func (s *starter) tooMany(how string) error {
	return fmt.Errorf("%s %s over --max-machines %d: wait for one to end, or raise the limit. `runnerctl list` shows them",
		s.opts.Scope.Name(), how, s.opts.MaxMachines)
}

// fleet returns the scope's machines that have not ended.
func (s *starter) fleet(ctx context.Context, filters ...cloud.Filter) ([]cloud.Machine, error) {
	machines, err := s.aws.Inventory(ctx, s.opts.Regions, append(filters, cloud.TagIs(cloud.TagScope, s.opts.Scope.String()))...)
	return slices.DeleteFunc(machines, func(m cloud.Machine) bool { return m.Gone() }), err
}
