package ec2

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/report"
)

// choosesByPrice is false beside reservations, which are paid for already. A need then only says which of them will do.
func (p *Planner) choosesByPrice() bool { return p.spec.Need.IsSet() && len(p.spec.Reservations) == 0 }

// quiet returns a Planner that says nothing.
func (p *Planner) quiet() *Planner { return NewPlanner(p.aws, p.spec, new(progress.Log)) }

// cheapestFirst returns the placements that meet the need and are within the limit on price: by market, and then by price.
func (p *Planner) cheapestFirst(regions []*regionResources, f *findings) []Candidate {
	// Dozens of types may match. What speaks against one is said only if it could be bought, or if its region has no other.
	matches := lo.Map(regions, func(res *regionResources, _ int) []Candidate { return p.quiet().candidatesIn(res, new(findings)) })
	var (
		priced   []Candidate
		onDemand []quote
	)
	for i, res := range regions {
		for _, c := range matches[i] {
			onDemand = append(onDemand, res.survey.quote(cloud.Offer{Region: c.Region, Type: c.Type, Market: cloud.OnDemand}))
		}
		priced = append(priced, withPrices(matches[i], res.survey, f)...)
	}
	slices.SortStableFunc(priced, func(a, b Candidate) int { return cmp.Compare(a.Price, b.Price) })
	chosen := p.withinLimit(priced, onDemand, f)
	markets := p.spec.Markets()
	slices.SortStableFunc(chosen, func(a, b Candidate) int { return slices.Index(markets, a.Market) - slices.Index(markets, b.Market) })

	for i, res := range regions {
		if len(matches[i]) == 0 {
			res.typeNames = lo.Slice(res.typeNames, 0, 1)
		} else {
			res.typeNames = lo.Uniq(lo.FilterMap(chosen, func(c Candidate, _ int) (string, bool) { return c.Type, c.Region == res.region }))
		}
		if len(res.survey.matches) == 0 {
			f.mention("%s has no type with %s", res.region, p.spec.Need)
		}
		p.candidatesIn(res, f)
		barByQuota(chosen, res)
	}
	return chosen
}

// withPrices leaves out the candidates whose price is unknown.
func withPrices(candidates []Candidate, s survey, f *findings) (priced []Candidate) {
	var failure, unlisted error
	for _, c := range candidates {
		switch q := s.quote(c.Offer); {
		case q.unlisted: // as a type is that is sold only as Capacity Blocks
			unlisted = q.err
		case q.err != nil:
			failure = q.err
		default:
			c.Price = q.hourly
			priced = append(priced, c)
		}
	}
	if failure != nil || unlisted != nil && len(priced) == 0 {
		f.excluded = append(f.excluded, fmt.Errorf("choosing by GPU takes prices, as --instance-type does not: %w", cmp.Or(failure, unlisted)))
	}
	return priced
}

// withinLimit takes candidates that are sorted by price, and the on-demand quote of each match.
func (p *Planner) withinLimit(priced []Candidate, onDemand []quote, f *findings) []Candidate {
	if len(priced) == 0 {
		return nil
	}
	limit := priceLimit(p.spec, convert(onDemand, func(q quote) float64 { return q.hourly }))
	if limit == 0 {
		f.excluded = append(f.excluded, fmt.Errorf("without --max-price, choosing by GPU takes an on-demand price to set its limit: %w", onDemand[0].err))
		return nil
	}
	within, beyond := lo.FilterReject(priced, func(c Candidate, _ int) bool { return c.Price <= limit })
	limitText := report.Price(limit, Currency(priced[0].Region)) + " an hour" + lo.Ternary(p.spec.MaxPrice > 0, " (--max-price)", " (twice the cheapest match on demand)")
	if len(within) == 0 {
		f.exclude("nothing with %s is within %s. %s", p.spec.Need, limitText, higherLimit(beyond))
		return nil
	}
	p.log.Phase("%s with %s, up to %s; the cheapest comes first", report.Count(len(within), "placement"), p.spec.Need, limitText)
	if len(beyond) > 0 {
		dearer := "The limit is " + limitText + ". " + higherLimit(beyond)
		for i := range within {
			within[i].Dearer = dearer
		}
	}
	return within
}

// higherLimit names the next few types, each at its lowest price.
func higherLimit(beyond []Candidate) string {
	const named = 3
	next := lo.Slice(lo.UniqBy(beyond, func(c Candidate) string { return c.Type }), 0, named)
	return "A higher --max-price would reach " + strings.Join(convert(next, func(c Candidate) string {
		return fmt.Sprintf("%s %s (%s) at %s", c.Market, c.Type, c.Kind.GPUText(), c.PriceText())
	}), ", ")
}

// barByQuota refuses those of the region's candidates that are larger than their quota. Those under one quota share a refusal.
func barByQuota(candidates []Candidate, res *regionResources) {
	refusals := map[Quota]*Refusal{}
	for i, c := range candidates {
		if c.Region != res.region || lo.FromPtrOr(res.survey.quotaAllows(c.Kind, c.Market), true) {
			continue
		}
		quota := QuotaOf(c.Type, c.Market)
		if refusals[quota] == nil {
			cause := quotaCause(c, new(res.survey.quotas[quota]))
			refusals[quota] = &Refusal{Of: c, Cause: cause, Err: errors.New(cause), Remedy: ChangeAccount, HeldBy: countsAgainstQuotaOf(c)}
		}
		candidates[i].Barred = refusals[quota]
	}
}
