package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	identityCheck    = "AWS identity"
	permissionsCheck = "AWS permissions"
	scheduleCheck    = "schedules"

	// nobody is an instance id that EC2 has given to no instance.
	nobody = "i-00000000000000000"
)

func (o Options) aws(ctx context.Context, githubWorks bool) []Check {
	identity := o.identity(ctx)
	checks := []Check{identity}
	// Without credentials, "all" fails for the same reason as the identity.
	if o.RegionErr != nil && (identity.Status == OK || errors.Is(o.RegionErr, ec2.ErrNoRegion)) {
		checks = append(checks, Failed.of("region", "%v", o.RegionErr))
	}
	if identity.Status != OK || o.RegionErr != nil {
		return append(checks, notReached("AWS credentials and a region", permissionsCheck, quotaCheck, offeringsCheck, imageCheck, networkCheck, launchCheck)...)
	}

	var (
		all                      sync.WaitGroup
		permissions, quota, plan []Check
	)
	typed := o.withTypesOfNeed(ctx)
	all.Go(func() {
		permissions = slices.Concat(o.permissions(ctx), typed.prices(ctx), o.schedules(ctx), o.shell(ctx))
	})
	all.Go(func() { quota = typed.quotas(ctx) })
	all.Go(func() { plan = o.launch(ctx, githubWorks) })
	all.Wait()
	if slices.ContainsFunc(plan, func(c Check) bool { return strings.Contains(c.Detail, awserr.FreePlanAdvice) }) {
		quota = notReached("a paid plan: on the Free plan, no quota lets a GPU type run", quotaCheck)
	}
	return slices.Concat(checks, permissions, quota, plan)
}

func (o Options) identity(ctx context.Context) Check {
	if o.CloudErr != nil {
		return Failed.of(identityCheck, "%v", o.CloudErr)
	}
	var region string
	if len(o.Regions) > 0 {
		region = o.Regions[0]
	}
	arn, err := o.Cloud.Identity(ctx, region)
	if err != nil {
		return Failed.of(identityCheck, "%v", err)
	}
	return OK.of(identityCheck, "%s", arn)
}

// permissions tries what is done to a machine after its launch.
//
// A good policy allows that only on machines with our tag, so the dry runs need
// such a machine. They use one that has ended, in case an endpoint ignores the dry run.
func (o Options) permissions(ctx context.Context) []Check {
	var checks []Check
	found, err := o.Cloud.List(ctx, o.Regions, cloud.Query{})
	allowed := []string{"ec2:DescribeInstances"}
	if err != nil {
		checks, allowed = append(checks, Failed.of(permissionsCheck, "%v", err)), nil
	}
	subject := cloud.Machine{ID: nobody, Region: o.Regions[0]}
	if m, ok := lo.Find(found.Machines, func(m cloud.Machine) bool { return m.Gone() && m.Managed() }); ok {
		subject = m
	}

	actions := []ec2.Action{ec2.TerminateInstances, ec2.CreateTags, ec2.DeleteTags, ec2.GetConsoleOutput}
	if o.Engine != cloud.EC2 {
		actions = append(actions, ec2.DescribeInstanceAttribute, ec2.ModifyInstanceAttribute)
	}
	var open []string
	for _, action := range actions {
		switch err := o.Cloud.DryRun(ctx, action, subject); {
		case err == nil:
			allowed = append(allowed, string(action))
		case subject.ID == nobody:
			open = append(open, string(action))
		case !awserr.IsDenied(err):
			checks = append(checks, Unchecked.of(permissionsCheck, "%s: %v", action, err))
		case action == ec2.GetConsoleOutput:
			checks = append(checks, Warning.of(permissionsCheck, "a failed boot cannot be explained: %v", err))
		default:
			checks = append(checks, Failed.of(permissionsCheck, "%v", err))
		}
	}
	if open != nil {
		checks = append(checks, Unchecked.of(permissionsCheck,
			"%s can be tried only on a machine of ours that has ended: run this again within an hour of one", strings.Join(open, ", ")))
	}
	if allowed != nil {
		checks = slices.Insert(checks, 0, OK.of(permissionsCheck, "%s", strings.Join(allowed, ", ")))
	}
	return checks
}

func (o Options) prices(ctx context.Context) []Check {
	if len(o.InstanceTypes) == 0 {
		return nil
	}
	offer := cloud.Offer{Region: o.Regions[0], Type: o.InstanceTypes[0], Market: cloud.OnDemand}
	price, currency, err := o.Cloud.LocalPrice(ctx, offer)
	if err != nil {
		return []Check{Warning.of("prices", "optional, for costs in reports and for --max-price: %v", err)}
	}
	return []Check{OK.of("prices", "%s costs %s an hour on demand in %s", offer.Type, report.Price(price, currency), offer.Region)}
}

func (o Options) schedules(ctx context.Context) []Check {
	if o.SchedulerRole == "" {
		return notReached("--scheduler-role, which is optional: it ends a hung machine while Actions is down", scheduleCheck)
	}
	// A new name has no schedule, so this gets no further than reading.
	now := o.Cloud.Now()
	m := cloud.Machine{Region: o.Regions[0]}
	m.Runner = runner.NewName(now)
	if err := o.Cloud.MoveSchedule(ctx, m, now); !errors.Is(err, ec2.ErrNoSchedule) {
		return []Check{Failed.of(scheduleCheck, "--scheduler-role cannot work: %v", err)}
	}
	return []Check{Unchecked.of(scheduleCheck, "they can be read, but making one has no dry run: start warns if that fails")}
}
