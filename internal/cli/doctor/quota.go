package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/pace"
)

const quotaCheck = "quota"

// quotas has a check for each region, market and type. One that is too low is a
// failure only where the launch has nothing to fall back on.
func (o Options) quotas(ctx context.Context) []Check {
	if len(o.Reservations) > 0 {
		return []Check{Unchecked.of(quotaCheck, "not looked at: a reservation was counted against it when it was made")}
	}
	byRegion := make([][]Check, len(o.Regions))
	pace.Each(len(o.Regions), func(i int) { byRegion[i] = o.quotasIn(ctx, o.Regions[i]) })
	checks := slices.Compact(slices.Concat(byRegion...))
	if len(checks) == 0 {
		return notReached("an instance type that the region has", quotaCheck)
	}
	if slices.ContainsFunc(checks, func(c Check) bool { return c.Status != Failed }) {
		for i := range checks {
			if checks[i].Status == Failed {
				checks[i].Status = Warning
			}
		}
	}
	return checks
}

func (o Options) quotasIn(ctx context.Context, region string) []Check {
	types, err := o.Cloud.InstanceTypes(ctx, region, o.InstanceTypes)
	if err != nil {
		return []Check{Unchecked.of(quotaCheck, "needs the types' vCPUs in %s", region)}
	}
	var checks []Check
	for _, market := range o.Markets() {
		for _, t := range types {
			checks = append(checks, o.quota(ctx, region, ec2.QuotaOf(t.Name, market), t))
		}
	}
	return checks
}

func (o Options) quota(ctx context.Context, region string, q ec2.Quota, t ec2.InstanceType) Check {
	limit, err := o.Cloud.QuotaVCPUs(ctx, region, q)
	if err != nil {
		return Unchecked.of(quotaCheck, "%v Or look at %s", err, q.URL(region))
	}
	needed := o.Count * t.VCPUs
	fact := fmt.Sprintf("%q allows %d vCPUs in %s, used or not; %d x %s needs %d", q.Name, limit, region, o.Count, t.Name, needed)
	// A machine that is shutting down still counts, so the next launch has to wait unless there is room for both.
	advised := 2 * needed
	if limit >= advised {
		return OK.of(quotaCheck, "%s", fact)
	}
	advice := fmt.Sprintf("Ask for twice that, since a machine counts until it has shut down, at %s or with: "+
		"aws service-quotas request-service-quota-increase --region %s --service-code ec2 --quota-code %s --desired-value %d",
		q.URL(region), region, q.Code, advised)
	switch {
	case limit >= needed:
		return OK.of(quotaCheck, "%s. %s", fact, advice)
	case limit == 0:
		fact += ". An account on AWS's Free plan must first upgrade to a paid one"
	}
	return Failed.of(quotaCheck, "%s. %s", fact, advice)
}
