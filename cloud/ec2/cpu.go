package ec2

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"

	"github.com/runnerctl/runnerctl/cloud"
)

const maxMetricQueries = 500

// CPU returns each machine's samples since the given time, by instance id and
// newest first. A period that CloudWatch lacks is left out, and so is every
// machine of a request that failed.
func (c *Client) CPU(ctx context.Context, machines []cloud.Machine, since time.Time) (map[string][]cloud.CPUSample, error) {
	var (
		samples = map[string][]cloud.CPUSample{}
		errs    []error
		mu      sync.Mutex
		reads   sync.WaitGroup
	)
	for region, ids := range idsByRegion(machines) {
		for chunk := range slices.Chunk(ids, maxMetricQueries) {
			reads.Go(func() {
				read, err := c.cpu(ctx, region, chunk, since)
				mu.Lock()
				defer mu.Unlock()
				errs = append(errs, failed("read CPU use", region, err))
				for i, series := range read {
					slices.SortFunc(series, func(a, b cloud.CPUSample) int { return b.Start.Compare(a.Start) })
					samples[chunk[i]] = series
				}
			})
		}
	}
	reads.Wait()
	return samples, errors.Join(errs...)
}

func (c *Client) cpu(ctx context.Context, region string, ids []string, since time.Time) ([][]cloud.CPUSample, error) {
	in := &cloudwatch.GetMetricDataInput{StartTime: aws.Time(since.Truncate(cloud.CPUPeriod)), EndTime: aws.Time(c.Now())}
	slot := map[string]int{}
	for i, id := range ids {
		query := "m" + strconv.Itoa(i)
		slot[query] = i
		in.MetricDataQueries = append(in.MetricDataQueries, types.MetricDataQuery{
			Id: &query,
			MetricStat: &types.MetricStat{
				Metric: &types.Metric{
					Namespace:  aws.String("AWS/EC2"),
					MetricName: aws.String("CPUUtilization"),
					Dimensions: []types.Dimension{{Name: aws.String("InstanceId"), Value: &id}},
				},
				Period: aws.Int32(int32(cloud.CPUPeriod.Seconds())),
				Stat:   aws.String("Maximum"),
			},
		})
	}
	series := make([][]cloud.CPUSample, len(ids))
	for pages := cloudwatch.NewGetMetricDataPaginator(cloudwatch.NewFromConfig(c.config(region)), in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, result := range page.MetricDataResults {
			i, asked := slot[aws.ToString(result.Id)]
			if !asked || len(result.Values) != len(result.Timestamps) {
				continue
			}
			for j, start := range result.Timestamps {
				series[i] = append(series[i], cloud.CPUSample{Start: start, Percent: result.Values[j]})
			}
		}
	}
	return series, nil
}
