package ec2

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/runnerctl/runnerctl/cloud"
)

const (
	maxPageSize     = 1000
	maxFilterValues = 200
	// pageTimeout keeps a silent region from holding up the work in the others.
	pageTimeout = 20 * time.Second
)

// List returns the machines that the query means, those terminated within the last hour or so among them.
// The error joins those of the regions that could not be read. The listing holds beside it.
func (c *Client) List(ctx context.Context, regions []string, q cloud.Query) (cloud.Listing, error) {
	queries := map[string]cloud.Query{}
	for _, region := range regions {
		queries[region] = q
	}
	return c.list(ctx, regions, queries)
}

// Reread lists the machines as they are now, each in its own region. One that EC2 has forgotten is left out.
func (c *Client) Reread(ctx context.Context, machines ...cloud.Machine) (cloud.Listing, error) {
	queries := map[string]cloud.Query{}
	for region, ids := range idsByRegion(machines) {
		queries[region] = cloud.Query{IDs: ids}
	}
	return c.list(ctx, slices.Sorted(maps.Keys(queries)), queries)
}

func (c *Client) list(ctx context.Context, regions []string, queries map[string]cloud.Query) (cloud.Listing, error) {
	found, errs := make([][]cloud.Machine, len(regions)), make([]error, len(regions))
	var all sync.WaitGroup
	for i, region := range regions {
		all.Go(func() { found[i], errs[i] = c.describe(ctx, region, queries[region], len(regions) > 1) })
	}
	all.Wait()
	listing := cloud.Listing{Machines: slices.Concat(found...), Unread: map[string]error{}}
	for i, err := range errs {
		if err != nil {
			listing.Unread[regions[i]] = err
		}
	}
	return listing, errors.Join(errs...)
}

func (c *Client) describe(ctx context.Context, region string, q cloud.Query, amongOthers bool) (machines []cloud.Machine, _ error) {
	seen := map[string]bool{} // a list that shifts between pages can repeat an instance
	for _, filters := range filtersFor(q) {
		in := &sdk.DescribeInstancesInput{MaxResults: aws.Int32(maxPageSize), Filters: filters}
		for pages := sdk.NewDescribeInstancesPaginator(c.ec2(region), in); pages.HasMorePages(); {
			limited, cancel := ctx, func() {}
			if amongOthers {
				limited, cancel = context.WithTimeout(ctx, pageTimeout)
			}
			page, err := pages.NextPage(limited)
			cancel()
			if err != nil {
				return nil, failed("list instances", region, err)
			}
			for _, r := range page.Reservations {
				for i := range r.Instances {
					if m := newMachine(region, &r.Instances[i]); !seen[m.ID] && q.Matches(&m) {
						seen[m.ID] = true
						machines = append(machines, m)
					}
				}
			}
		}
	}
	return machines, nil
}

var wildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

// filtersFor returns the filters of each call that the query takes. They narrow the list as far as EC2 can.
func filtersFor(q cloud.Query) (calls [][]types.Filter) {
	for ids := range slices.Chunk(q.IDs, maxFilterValues) {
		calls = append(calls, where("instance-id", ids...))
	}
	if calls != nil {
		return calls
	}
	var filters []types.Filter
	if q.Adopt == nil {
		filters = where("tag-key", cloud.TagSchema)
	}
	for _, tag := range q.TagPatterns() {
		value := wildcards.Replace(tag.Value)
		if tag.Prefix {
			value += "*"
		}
		filters = append(filters, where("tag:"+tag.Key, value)...)
	}
	return [][]types.Filter{filters}
}

func newMachine(region string, in *types.Instance) cloud.Machine {
	m := cloud.Machine{
		ID:           aws.ToString(in.InstanceId),
		Region:       region,
		Type:         string(in.InstanceType),
		Market:       cloud.OnDemand,
		Image:        aws.ToString(in.ImageId),
		MetadataTags: in.MetadataOptions != nil && in.MetadataOptions.InstanceMetadataTags == types.InstanceMetadataTagsStateEnabled,
		Tags:         make([]cloud.Tag, len(in.Tags)),
		PrivateIP:    aws.ToString(in.PrivateIpAddress),
		PublicIP:     aws.ToString(in.PublicIpAddress),
		Launched:     aws.ToTime(in.LaunchTime),
		Halted:       transitionTime(aws.ToString(in.StateTransitionReason)),
	}
	if in.InstanceLifecycle != "" {
		m.Market = cloud.Market(in.InstanceLifecycle)
	}
	if in.IamInstanceProfile != nil {
		m.InstanceProfile = aws.ToString(in.IamInstanceProfile.Arn)
	}
	if in.Placement != nil {
		m.Zone = aws.ToString(in.Placement.AvailabilityZone)
	}
	if in.State != nil {
		m.State = cloud.State(in.State.Name)
	}
	if in.StateReason != nil {
		m.StateReason, m.StateMessage = aws.ToString(in.StateReason.Code), aws.ToString(in.StateReason.Message)
	}
	for i, t := range in.Tags {
		m.Tags[i] = cloud.Tag{Key: aws.ToString(t.Key), Value: aws.ToString(t.Value)}
	}
	m.ReadTags()
	return m
}

// transitionTime reads "User initiated (2026-01-31 18:00:00 GMT)", the only
// place where EC2 says when an instance stopped running.
func transitionTime(reason string) time.Time {
	_, when, _ := strings.Cut(reason, "(")
	t, err := time.Parse("2006-01-02 15:04:05 MST)", when)
	if err != nil {
		return time.Time{}
	}
	return t.UTC()
}
