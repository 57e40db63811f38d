// Package ec2 makes every call to EC2, Scheduler, Pricing, CloudWatch and SSM. For a launch it has a [Planner],
// which finds the placements, and a [Creator], which makes machines in them.
package ec2

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/runnerctl/runnerctl/internal/awsconfig"
	"github.com/runnerctl/runnerctl/internal/pace"
)

const (
	// requestTimeout keeps one unreachable region from stalling the others for good.
	requestTimeout = 30 * time.Second

	// A Date header has whole seconds and spends time in transit, so a smaller
	// difference does not show that the local clock is wrong.
	clockTolerance = 5 * time.Second

	// homeRegion answers account-wide questions when no region is configured.
	homeRegion = "us-east-1"
)

// AllRegions stands for every region that is enabled in the account.
const AllRegions = "all"

// ErrNoRegion means that neither the caller nor the AWS configuration names a region.
var ErrNoRegion = errors.New("no AWS region is set: pass --region, or set AWS_REGION")

// Options configures a Client. The zero value works.
type Options struct {
	// AWS replaces the SDK's default chain of variables, files and roles.
	AWS *aws.Config
	// CacheDir keeps prices between runs. Empty keeps them in memory only.
	CacheDir string
}

// Client reaches one AWS account in any region. It is safe for concurrent use.
type Client struct {
	cfg      aws.Config
	skew     atomic.Int64 // EC2's clock minus ours, in nanoseconds
	made     time.Time
	cacheDir string

	// What all plans share, by region.
	gpuTypes pace.Recent[string, []InstanceType]
	gpuZones pace.Recent[string, map[string][]string]
	quotas   pace.Recent[regionalQuota, int]

	mu         sync.Mutex
	regional   map[string]*regional
	priceBooks map[string]*priceBook
}

// New returns a Client. It makes no call.
func New(ctx context.Context, opts Options) (c *Client, err error) {
	c = &Client{regional: map[string]*regional{}, priceBooks: map[string]*priceBook{}, cacheDir: opts.CacheDir, made: time.Now()}
	client := awshttp.NewBuildableClient().WithTimeout(requestTimeout)
	if opts.AWS != nil {
		c.cfg = opts.AWS.Copy()
	} else if c.cfg, err = awsconfig.Load(ctx, client); err != nil {
		return nil, err
	}
	if c.cfg.HTTPClient == nil {
		c.cfg.HTTPClient = client
	}
	return c, nil
}

// Now is the time by EC2's clock, as of its latest reply. Deadlines are judged
// by it, so that a laptop whose clock runs ahead cannot end a machine early.
func (c *Client) Now() time.Time {
	return time.Now().Add(time.Duration(c.skew.Load())).UTC()
}

// Regions resolves what the user asked for: nothing means the configured
// region, and AllRegions every enabled one.
func (c *Client) Regions(ctx context.Context, asked []string) ([]string, error) {
	switch {
	case slices.Contains(asked, AllRegions):
		return c.enabledRegions(ctx, asked)
	case len(asked) > 0:
		return asked, nil
	case c.cfg.Region != "":
		return []string{c.cfg.Region}, nil
	}
	return nil, ErrNoRegion
}

// OtherRegions returns the enabled regions that are not among these. A launch may have fallen back to any of them.
func (c *Client) OtherRegions(ctx context.Context, regions []string) ([]string, error) {
	enabled, err := c.enabledRegions(ctx, regions)
	return slices.DeleteFunc(enabled, func(region string) bool { return slices.Contains(regions, region) }), err
}

func (c *Client) enabledRegions(ctx context.Context, asked []string) ([]string, error) {
	// Ask in a region that the user named, since it tells the partition.
	from := homeRegion
	if i := slices.IndexFunc(asked, func(r string) bool { return r != AllRegions }); i >= 0 {
		from = asked[i]
	} else if c.cfg.Region != "" {
		from = c.cfg.Region
	}
	out, err := c.ec2(from).DescribeRegions(ctx, &sdk.DescribeRegionsInput{})
	if err != nil {
		return nil, failed("list the enabled regions", from, err)
	}
	var names []string
	for _, r := range out.Regions {
		names = append(names, aws.ToString(r.RegionName))
	}
	slices.Sort(names)
	return names, nil
}

// regional is what a Client keeps for each region.
type regional struct {
	ec2   *sdk.Client
	paced pacers
}

func (c *Client) in(region string) *regional {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.regional[region] == nil {
		c.regional[region] = &regional{
			paced: newPacers(),
			ec2: sdk.NewFromConfig(c.config(region), func(o *sdk.Options) {
				o.HTTPClient = clockReader{o.HTTPClient, &c.skew}
			}),
		}
	}
	return c.regional[region]
}

func (c *Client) ec2(region string) *sdk.Client { return c.in(region).ec2 }

func (c *Client) config(region string) aws.Config {
	cfg := c.cfg.Copy()
	cfg.Region = region
	return cfg
}

// clockReader notes how far each reply's Date header is from the local clock.
type clockReader struct {
	next aws.HTTPClient
	skew *atomic.Int64
}

func (r clockReader) Do(req *http.Request) (*http.Response, error) {
	resp, err := r.next.Do(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		skew := time.Until(date)
		if skew.Abs() < clockTolerance {
			skew = 0
		}
		r.skew.Store(int64(skew))
	}
	return resp, nil
}
