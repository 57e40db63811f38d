package doctor

import (
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud/ec2"
)

// withTypesOfNeed names, for the checks that go by type, the cheapest type under each quota that a need could come to.
// The launch check says what is wrong where there is none.
func (o Options) withTypesOfNeed(ctx context.Context) Options {
	if !o.Need.IsSet() || len(o.Reservations) > 0 {
		return o
	}
	list := o.Cloud.ListGPUs(ctx, o.Spec)
	offers := slices.DeleteFunc(list.Offers, func(offer ec2.GPUOffer) bool { return !list.WithinLimit(offer, o.Market) })
	cheapest := lo.UniqBy(offers, func(offer ec2.GPUOffer) string { return offer.Region + ec2.QuotaOf(offer.Name, o.Markets()[0]).Code })
	// The check of prices asks for the first type in the first region.
	first, others := lo.FilterReject(cheapest, func(offer ec2.GPUOffer, _ int) bool { return offer.Region == o.Regions[0] })
	o.InstanceTypes = lo.Uniq(lo.Map(slices.Concat(first, others), func(offer ec2.GPUOffer, _ int) string { return offer.Name }))
	return o
}
