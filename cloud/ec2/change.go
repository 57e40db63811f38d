package ec2

import (
	"context"
	"slices"
	"sync"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/runnerctl/runnerctl/cloud"
)

const (
	maxBatch = 1000
	// oneByOneWidth is how many single calls run at once after a batch has failed.
	oneByOneWidth = 8
)

// Terminate ends the machines. One that EC2 no longer knows counts as ended.
func (c *Client) Terminate(ctx context.Context, machines []cloud.Machine) cloud.Failures {
	return c.batch(ctx, machines, func(ctx context.Context, region string, ids []string) error {
		_, err := c.ec2(region).TerminateInstances(ctx, &sdk.TerminateInstancesInput{InstanceIds: ids})
		if len(ids) == 1 && isNotFound(err) {
			return nil
		}
		return failed("terminate", region, err)
	})
}

// SetTags writes the tags on each of the machines.
func (c *Client) SetTags(ctx context.Context, machines []cloud.Machine, tags ...cloud.Tag) cloud.Failures {
	return c.batch(ctx, machines, func(ctx context.Context, region string, ids []string) error {
		_, err := c.ec2(region).CreateTags(ctx, &sdk.CreateTagsInput{Resources: ids, Tags: sdkTags(tags)})
		return failed("write tags", region, err)
	})
}

// RemoveTag takes the key off each of the machines.
func (c *Client) RemoveTag(ctx context.Context, machines []cloud.Machine, key string) cloud.Failures {
	return c.batch(ctx, machines, func(ctx context.Context, region string, ids []string) error {
		_, err := c.ec2(region).DeleteTags(ctx, &sdk.DeleteTagsInput{Resources: ids, Tags: []types.Tag{{Key: &key}}})
		return failed("remove a tag", region, err)
	})
}

type batchCall func(ctx context.Context, region string, ids []string) error

// batch makes one call per region. EC2 fails a whole batch for one bad or
// protected id, so a failed batch is repeated one machine at a time.
func (c *Client) batch(ctx context.Context, machines []cloud.Machine, call batchCall) cloud.Failures {
	var (
		mu       sync.Mutex
		failures = cloud.Failures{}
		regions  sync.WaitGroup
	)
	record := func(id string, err error) {
		if err != nil {
			mu.Lock()
			defer mu.Unlock()
			failures[id] = err
		}
	}
	for region, ids := range idsByRegion(machines) {
		regions.Go(func() {
			for chunk := range slices.Chunk(ids, maxBatch) {
				err := call(ctx, region, chunk)
				if err == nil || len(chunk) == 1 {
					record(chunk[0], err)
					continue
				}
				var singles errgroup.Group
				singles.SetLimit(oneByOneWidth)
				for _, id := range chunk {
					singles.Go(func() error {
						err := c.in(region).paced.writes.Wait(ctx)
						if err == nil {
							err = call(ctx, region, []string{id})
						}
						record(id, err)
						return nil
					})
				}
				_ = singles.Wait() // each failure is in its own slot
			}
		})
	}
	regions.Wait()
	return failures
}

func idsByRegion(machines []cloud.Machine) map[string][]string {
	ids := map[string][]string{}
	for i := range machines {
		ids[machines[i].Region] = append(ids[machines[i].Region], machines[i].ID)
	}
	return ids
}
