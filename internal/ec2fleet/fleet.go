// Package ec2fleet stores machines' records in EC2's tags. It gives the packages
// launch and ending the cloud that they ask for, so that neither names a tag or a filter.
package ec2fleet

import (
	"context"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
)

// Fleet is the machines of one AWS account.
type Fleet struct{ *cloud.Client }

// Like lists our machines, ended ones too, whose Scope, Runner, Label, Shape and FromPool are
// those of like, and whose Run starts with like's. An empty field matches any.
func (f Fleet) Like(ctx context.Context, regions []string, like cloud.Record) ([]cloud.Machine, error) {
	filters := []cloud.Filter{cloud.HasTag(cloud.TagSchema)}
	for _, tag := range [][2]string{
		{cloud.TagScope, like.Scope}, {cloud.TagRunner, like.Runner}, {cloud.TagLabel, like.Label}, {cloud.TagShape, like.Shape}, {cloud.TagFromPool, like.FromPool},
	} {
		if tag[1] != "" {
			filters = append(filters, cloud.TagIs(tag[0], tag[1]))
		}
	}
	if like.Run != "" {
		filters = append(filters, cloud.TagStartsWith(cloud.TagRun, like.Run))
	}
	return f.Inventory(ctx, regions, filters...)
}

// IsClosedRegion reports whether err means that the organization denies the whole region.
func (Fleet) IsClosedRegion(err error) bool {
	denial, _ := awserr.DenialOf(err)
	return denial.Policy == awserr.ServiceControl
}

// RestartIdleTimeout tells the machines' guards, and the reconciler, that a job is coming.
func (f Fleet) RestartIdleTimeout(ctx context.Context, machines []cloud.Machine) cloud.Failures {
	return f.SetTags(ctx, machines, cloud.TimeTag(cloud.TagClaimed, f.Now()))
}

// Claim is RestartIdleTimeout, and also records the claim's owner.
func (f Fleet) Claim(ctx context.Context, machines []cloud.Machine, claim cloud.Claim) cloud.Failures {
	return f.SetTags(ctx, machines, cloud.TimeTag(cloud.TagClaimed, f.Now()), claim.Tag())
}

// ClearMark drops the reconciler's suspicion of the machines.
func (f Fleet) ClearMark(ctx context.Context, machines []cloud.Machine) cloud.Failures {
	return f.RemoveTag(ctx, machines, cloud.TagSuspect)
}

// RecordReason notes why the machines are being ended.
func (f Fleet) RecordReason(ctx context.Context, machines []cloud.Machine, reason string) cloud.Failures {
	return f.SetTags(ctx, machines, cloud.Tag{Key: cloud.TagEnded, Value: reason})
}

// RecordRetirement notes on an adopted machine that it served the scope, and updates m.
func (f Fleet) RecordRetirement(ctx context.Context, m *cloud.Machine, scope string) error {
	retired := cloud.Tag{Key: cloud.TagRetired, Value: scope}
	err := f.SetTags(ctx, []cloud.Machine{*m}, retired)[m.ID]
	if err == nil {
		m.Tags = append([]cloud.Tag{retired}, m.Tags...)
	}
	return err
}
