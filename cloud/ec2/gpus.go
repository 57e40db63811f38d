package ec2

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/pace"
)

// A GPUOffer is a type that meets a need, in one region.
type GPUOffer struct {
	InstanceType
	Region         string
	OnDemand, Spot Terms // Spot is that of the cheapest zone
}

// Terms are those on which a type is sold in one market.
type Terms struct {
	Hourly      float64 // in the region's Currency; 0 is unknown
	QuotaAllows *bool   // one machine, if no other uses the quota; nil is unknown
}

// In returns the terms in a market. For SpotFirst they are spot's.
func (o GPUOffer) In(market cloud.Market) Terms {
	return lo.Ternary(market == cloud.OnDemand, o.OnDemand, o.Spot)
}

// A GPUList is what the regions have for a need, under the default image.
type GPUList struct {
	Offers []GPUOffer // cheapest first in the Spec's market, and those without a price last
	Limit  float64    // the most that a launch would pay for an hour; 0 is unknown

	Unread     []error // why regions are missing
	Incomplete []error // why prices or quotas are
	Unmet      []error // which part of the need no region has
}

// WithinLimit reports whether a launch in the market could choose the offer.
func (l GPUList) WithinLimit(o GPUOffer, market cloud.Market) bool {
	hourly := o.In(market).Hourly
	return hourly > 0 && hourly <= l.Limit
}

// ListGPUs takes a Spec that is Resolved and has a Need.
func (c *Client) ListGPUs(ctx context.Context, spec cloud.Spec) (list GPUList) {
	ctx, cancel := context.WithTimeout(ctx, regionTimeout)
	defer cancel()
	surveys, errs := make([]survey, len(spec.Regions)), make([]error, len(spec.Regions))
	pace.Each(len(surveys), func(i int) {
		surveys[i], errs[i] = c.survey(ctx, spec.Regions[i], spec.Need, []cloud.Market{cloud.OnDemand, cloud.Spot})
	})
	var types []InstanceType
	for i, s := range surveys {
		types, list.Incomplete = append(types, s.types...), append(list.Incomplete, s.zonesErr, s.quotaErr)
		for _, t := range s.matches {
			if len(spec.Need.GPUs) > 0 || specialDriver(t) == "" {
				offer, errs := s.offerOf(spec.Regions[i], t)
				list.Offers, list.Incomplete = append(list.Offers, offer), append(list.Incomplete, errs...)
			}
		}
	}
	list.Unread, list.Incomplete = awserr.Distinct(errs...), awserr.Distinct(list.Incomplete...)
	if len(list.Unread) == 0 {
		list.Unmet = unmet(spec.Need, spec.Regions, types)
	}
	list.Limit = priceLimit(spec, convert(list.Offers, func(o GPUOffer) float64 { return o.OnDemand.Hourly }))
	priced, unpriced := lo.FilterReject(list.Offers, func(o GPUOffer, _ int) bool { return o.In(spec.Market).Hourly > 0 })
	slices.SortStableFunc(priced, func(a, b GPUOffer) int { return cmp.Compare(a.In(spec.Market).Hourly, b.In(spec.Market).Hourly) })
	list.Offers = slices.Concat(priced, unpriced)
	return list
}

func (s survey) offerOf(region string, t InstanceType) (_ GPUOffer, errs []error) {
	terms := func(market cloud.Market) Terms {
		var prices []float64
		for _, zone := range append([]string{""}, s.zones[t.Name]...) {
			q := s.quote(cloud.Offer{Region: region, Zone: zone, Type: t.Name, Market: market})
			if prices = append(prices, q.hourly); q.err != nil && !q.unlisted {
				errs = append(errs, q.err)
			}
		}
		return Terms{lo.Min(lo.Compact(prices)), s.quotaAllows(t, market)}
	}
	offer := GPUOffer{t, region, terms(cloud.OnDemand), terms(cloud.Spot)}
	return offer, errs
}
