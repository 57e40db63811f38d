package launch

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/report"
)

// explainChoice says what a need came to, and why it did not come to anything cheaper.
func (f *fallbackLoop) explainChoice(chosen ec2.Candidate) {
	if chosen.Price == 0 {
		return
	}
	f.req.Log.Note("chose %s, with %s, at %s an hour", chosen, chosen.Kind.GPUText(), chosen.PriceText())
	type miss struct {
		ec2.Candidate
		why string
	}
	var cheaper []miss
	for _, c := range f.candidates {
		// A pool passes over a placement that had no capacity for an earlier launch.
		if r := cmp.Or(f.refused.find(c, time.Time{}), f.remembered.find(c, time.Time{})); r != nil && c.Price < chosen.Price {
			cheaper = append(cheaper, miss{c, lo.Ternary(r.NoCapacity, "no capacity", r.Cause)})
		}
	}
	for _, alike := range lo.PartitionBy(cheaper, func(m miss) string { return m.why }) {
		candidates := lo.Map(alike, func(m miss, _ int) ec2.Candidate { return m.Candidate })
		f.req.Log.Note("cheaper, but not to be had: %s. The cause: %s", summarize(candidates), alike[0].why)
	}
}

// summarize names each type once for each market, with its lowest price where that is known.
func summarize(candidates []ec2.Candidate) string {
	byType := lo.PartitionBy(candidates, func(c ec2.Candidate) string { return string(c.Market) + c.Type })
	return strings.Join(lo.Map(byType, func(alike []ec2.Candidate, _ int) string {
		c := lo.MinBy(alike, func(a, b ec2.Candidate) bool { return a.Price < b.Price })
		where := c.Zone
		if len(alike) > 1 {
			regions := lo.Uniq(lo.Map(alike, func(c ec2.Candidate, _ int) string { return c.Region }))
			where = report.Count(len(alike), "placement") + " of " + strings.Join(regions, " and ")
		}
		if c.Price > 0 {
			return fmt.Sprintf("%s %s at %s in %s", c.Market, c.Type, c.PriceText(), where)
		}
		return fmt.Sprintf("%s %s in %s", c.Market, c.Type, where)
	}), ", ")
}
