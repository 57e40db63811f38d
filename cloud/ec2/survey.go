package ec2

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
)

// priceTimeout leaves a region's other look-ups half of their time.
const priceTimeout = regionTimeout / 2

// A survey is what one region offers for a need, at which prices, and under which quotas.
type survey struct {
	catalogue
	matches  []InstanceType
	quotes   map[cloud.Offer]quote // by Offer.AsPriced
	quotas   map[Quota]int         // in vCPUs; it lacks those that are unknown
	quotaErr error
}

// survey reads on-demand prices whatever the markets, since they set the limit on what is bought.
func (c *Client) survey(ctx context.Context, region string, need cloud.Need, markets []cloud.Market) (s survey, err error) {
	if s.catalogue, err = c.catalogue(ctx, region); err != nil {
		return s, err
	}
	s.matches = s.meeting(need)
	var (
		offers []cloud.Offer
		quotas []Quota
	)
	for _, t := range s.matches {
		offers = append(offers, cloud.Offer{Region: region, Type: t.Name, Market: cloud.OnDemand})
		if slices.Contains(markets, cloud.Spot) {
			for _, zone := range append([]string{""}, s.zones[t.Name]...) {
				offers = append(offers, cloud.Offer{Region: region, Zone: zone, Type: t.Name, Market: cloud.Spot})
			}
		}
		for _, market := range markets {
			quotas = append(quotas, QuotaOf(t.Name, market))
		}
	}
	var reads sync.WaitGroup
	reads.Go(func() { s.quotas, s.quotaErr = c.recentQuotas(ctx, region, lo.Uniq(quotas)) })
	pricing, cancel := context.WithTimeout(ctx, priceTimeout)
	defer cancel()
	s.quotes = lo.KeyBy(c.quotes(pricing, offers), func(q quote) cloud.Offer { return q.Offer })
	reads.Wait()
	return s, nil
}

// quote takes the dearest zone's spot price where the survey does not know the zones.
func (s survey) quote(o cloud.Offer) quote {
	if s.zones == nil {
		o.Zone = ""
	}
	return s.quotes[o.AsPriced()]
}

// quotaAllows reports whether the quota is large enough for one such machine, used or not. Nil is unknown.
func (s survey) quotaAllows(t InstanceType, market cloud.Market) *bool {
	if vCPUs, known := s.quotas[QuotaOf(t.Name, market)]; known && isQuotaCertain(t.Name, market) {
		return new(vCPUs >= t.VCPUs)
	}
	return nil
}

// quotaLife is short, so that a pool that waits for quota soon learns that it was raised.
const quotaLife = time.Minute

type regionalQuota struct {
	region string
	Quota
}

func (c *Client) recentQuotas(ctx context.Context, region string, quotas []Quota) (map[Quota]int, error) {
	ctx, cancel := context.WithTimeout(ctx, OptionalTimeout)
	defer cancel()
	sizes, errs := make([]int, len(quotas)), make([]error, len(quotas))
	pace.Each(len(quotas), func(i int) {
		sizes[i], errs[i] = c.quotas.Get(ctx, regionalQuota{region, quotas[i]}, quotaLife, func() (int, error) { return c.QuotaVCPUs(ctx, region, quotas[i]) })
	})
	known := map[Quota]int{}
	for i, q := range quotas {
		if errs[i] == nil {
			known[q] = sizes[i]
		}
	}
	return known, lo.CoalesceOrEmpty(errs...)
}

// priceSpread is how many times the price of the cheapest match on demand a machine may cost, unless MaxPrice says otherwise.
const priceSpread = 2

// priceLimit returns the most that a machine may cost, given the on-demand prices of the matches, of which 0 is unknown. It is 0 where that cannot be told.
func priceLimit(spec cloud.Spec, onDemand []float64) float64 {
	if spec.MaxPrice > 0 {
		return spec.MaxPrice
	}
	return priceSpread * lo.Min(lo.Compact(onDemand))
}
