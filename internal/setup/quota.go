package setup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/provision"
)

// A Shortfall is a quota that is too low for the first job.
type Shortfall struct {
	ec2.Quota
	Region      string
	Has, Wanted int // vCPUs
}

func (s Shortfall) String() string {
	return fmt.Sprintf("%q allows %d vCPUs in %s", s.Name, s.Has, s.Region)
}

// CheckFirstJob refuses an account that can run no GPU, and returns the quota that would hold up the first job, if one would.
// Whatever else a launch lacks, set-up is about to make or doctor will find.
func (p *Plan) CheckFirstJob(ctx context.Context) (*Shortfall, error) {
	spec := cloud.Spec{Scope: p.scope(), Regions: p.Regions[:1], Engine: cloud.EC2}.Resolved()
	_, problems := provision.Check(ctx, provision.StartOptions{GitHub: p.GitHub, Cloud: p.Cloud, Spec: spec})
	if slices.ContainsFunc(problems, func(err error) bool { return strings.Contains(err.Error(), awserr.FreePlanAdvice) }) {
		return nil, input.Mistakef("%s", awserr.FreePlanAdvice)
	}
	region := p.Regions[0]
	types, err := p.Cloud.InstanceTypes(ctx, region, spec.InstanceTypes)
	first := lo.FirstOrEmpty(types)
	// Twice what it needs, since a machine counts until it has shut down.
	s := Shortfall{Quota: ec2.QuotaOf(first.Name, cloud.OnDemand), Region: region, Wanted: 2 * first.VCPUs}
	if err == nil {
		s.Has, err = p.Cloud.QuotaVCPUs(ctx, region, s.Quota)
	}
	if err != nil {
		p.note("the GPU quota could not be read (%s)", awserr.Brief(err))
		return nil, ctx.Err()
	}
	return lo.Ternary(s.Has < first.VCPUs, &s, nil), nil
}
