package ec2

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"
	"golang.org/x/sync/errgroup"

	"github.com/runnerctl/runnerctl/cloud"
)

const (
	onDemandPriceLife = 24 * time.Hour
	spotPriceLife     = 15 * time.Minute
)

// Price returns the list price of an hour in US dollars, without disks, traffic
// or discounts. In China, where AWS lists none in dollars, it fails.
func (c *Client) Price(ctx context.Context, o cloud.Offer) (float64, error) {
	price, currency, err := c.LocalPrice(ctx, o)
	if err == nil && currency != dollars {
		return 0, fmt.Errorf("no cost is shown in %s: AWS's prices there are in %s, and costs are reported in US dollars", o.Region, currency)
	}
	return price, err
}

// LocalPrice is Price in the currency that the region is billed in: "USD", or "CNY" in China.
func (c *Client) LocalPrice(ctx context.Context, o cloud.Offer) (price float64, currency string, err error) {
	price, err = c.cachedPrice(ctx, o)
	return price, partitionOf(o.Region).currency, err
}

func (c *Client) cachedPrice(ctx context.Context, o cloud.Offer) (float64, error) {
	life, fetch := onDemandPriceLife, c.onDemandPrice
	switch o.Market {
	case cloud.OnDemand:
	case cloud.Spot:
		life, fetch = spotPriceLife, c.spotPrice
	default:
		return 0, fmt.Errorf("%s machines have no hourly price", o.Market)
	}
	// The endpoint is in the key so that a simulated price never passes for a real one.
	key := priceKey{aws.ToString(c.cfg.BaseEndpoint), o.AsPriced()}
	if price, ok := c.prices.get(key, life); ok {
		return price, nil
	}
	price, err := fetch(ctx, o)
	if err != nil {
		return 0, failed("look up prices", o.Region, err)
	}
	c.prices.put(key, price)
	return price, nil
}

// product is the part of a Pricing API document that holds the on-demand rate.
type product struct {
	Terms struct {
		OnDemand map[string]struct {
			PriceDimensions map[string]struct {
				PricePerUnit map[string]string `json:"pricePerUnit"` // by currency
			} `json:"priceDimensions"`
		}
	} `json:"terms"`
}

func (c *Client) onDemandPrice(ctx context.Context, o cloud.Offer) (float64, error) {
	home := partitionOf(o.Region)
	if home.pricingRegion == "" {
		return 0, fmt.Errorf("%s has no Pricing API, so only spot prices are known there", home.name)
	}
	in := &pricing.GetProductsInput{ServiceCode: aws.String("AmazonEC2")}
	for _, term := range [][2]string{
		{"instanceType", o.Type},
		{"regionCode", o.Region},
		{"operatingSystem", "Linux"},
		{"tenancy", "Shared"},
		{"preInstalledSw", "NA"},
		{"capacitystatus", "Used"},
	} {
		in.Filters = append(in.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &term[0], Value: &term[1]})
	}
	out, err := pricing.NewFromConfig(c.config(home.pricingRegion)).GetProducts(ctx, in)
	if err != nil {
		return 0, err
	}
	// Types that are sold as Capacity Blocks have a second product, priced at zero.
	var price float64
	for _, document := range out.PriceList {
		var p product
		if err := json.Unmarshal([]byte(document), &p); err != nil {
			return 0, fmt.Errorf("the price list of %s is unreadable: %w", o.Type, err)
		}
		for _, term := range p.Terms.OnDemand {
			for _, dimension := range term.PriceDimensions {
				if p, err := strconv.ParseFloat(dimension.PricePerUnit[home.currency], 64); err == nil {
					price = max(price, p)
				}
			}
		}
	}
	if price == 0 {
		return 0, fmt.Errorf("AWS lists no price for %s", o.Type)
	}
	return price, nil
}

// spotPrice returns the price in force; with no zone, that of the dearest.
func (c *Client) spotPrice(ctx context.Context, o cloud.Offer) (float64, error) {
	in := &sdk.DescribeSpotPriceHistoryInput{
		InstanceTypes:       []ec2types.InstanceType{ec2types.InstanceType(o.Type)},
		ProductDescriptions: []string{"Linux/UNIX"},
		StartTime:           aws.Time(c.Now()),
	}
	if o.Zone != "" {
		in.AvailabilityZone = &o.Zone
	}
	out, err := c.ec2(o.Region).DescribeSpotPriceHistory(ctx, in)
	if err != nil {
		return 0, err
	}
	var price float64
	for _, entry := range out.SpotPriceHistory {
		if p, err := strconv.ParseFloat(aws.ToString(entry.SpotPrice), 64); err == nil {
			price = max(price, p)
		}
	}
	if price == 0 {
		return 0, fmt.Errorf("AWS lists no spot price for %s", o.Type)
	}
	return price, nil
}

// priceLookups is how many run at once; the Pricing API throttles early.
const priceLookups = 4

// Prices looks up several prices at once. Beside an error, it still returns those that it found.
func (c *Client) Prices(ctx context.Context, offers ...cloud.Offer) (cloud.Prices, error) {
	var (
		mu      sync.Mutex
		prices  = cloud.Prices{}
		asked   = map[cloud.Offer]bool{}
		lookups errgroup.Group
	)
	lookups.SetLimit(priceLookups)
	for _, offer := range offers {
		offer = offer.AsPriced()
		if asked[offer] || offer.Market == cloud.CapacityBlock {
			continue
		}
		asked[offer] = true
		lookups.Go(func() error {
			price, err := c.Price(ctx, offer)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				prices[offer] = price
			}
			return err
		})
	}
	err := lookups.Wait()
	return prices, err
}
