package ec2

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"
	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
)

// Price returns the list price of an hour in US dollars, without disks, traffic
// or discounts. It fails in a region that is billed in another currency.
func (c *Client) Price(ctx context.Context, o cloud.Offer) (float64, error) {
	return c.quotes(ctx, []cloud.Offer{o})[0].inDollars()
}

// LocalPrice is Price in the region's own Currency.
func (c *Client) LocalPrice(ctx context.Context, o cloud.Offer) (price float64, currency string, err error) {
	q := c.quotes(ctx, []cloud.Offer{o})[0]
	return q.hourly, Currency(o.Region), q.err
}

// Prices looks up several prices, with a call for each region and market. Beside an error, it still returns those that it found.
func (c *Client) Prices(ctx context.Context, offers ...cloud.Offer) (prices cloud.Prices, first error) {
	prices = cloud.Prices{}
	for _, q := range c.quotes(ctx, lo.Reject(offers, func(o cloud.Offer, _ int) bool { return o.Market == cloud.CapacityBlock })) {
		hourly, err := q.inDollars()
		if err == nil {
			prices[q.AsPriced()] = hourly
		}
		first = cmp.Or(first, err)
	}
	return prices, first
}

// A quote is an offer's price in its region's currency, or why that is unknown.
type quote struct {
	cloud.Offer
	hourly   float64
	err      error
	unlisted bool // AWS has answered, and has no price for it
}

func (q quote) inDollars() (float64, error) {
	if currency := Currency(q.Region); q.err == nil && currency != Dollars {
		return 0, fmt.Errorf("no cost is shown in %s: AWS's prices there are in %s, and costs are reported in US dollars", q.Region, currency)
	}
	return q.hourly, q.err
}

// quotes returns a quote for each offer, in their order.
func (c *Client) quotes(ctx context.Context, offers []cloud.Offer) []quote {
	quotes := make([]quote, len(offers))
	batches := lo.PartitionBy(lo.Range(len(offers)), func(i int) cloud.Offer { return cloud.Offer{Region: offers[i].Region, Market: offers[i].Market} })
	pace.Each(len(batches), func(n int) {
		batch := batches[n]
		region, market := offers[batch[0]].Region, offers[batch[0]].Market
		list, err := c.priceList(ctx, region, market, convert(batch, func(i int) string { return offers[i].Type }))
		for _, i := range batch {
			q := quote{Offer: offers[i], hourly: list.of(offers[i])}
			if q.hourly == 0 {
				missing := fmt.Errorf("AWS lists no %s for %s", lo.Ternary(market == cloud.Spot, "spot price", "price"), q.Type)
				q.err, q.unlisted = failed("look up prices", region, cmp.Or(err, missing)), err == nil
			}
			quotes[i] = q
		}
	})
	return quotes
}

func (c *Client) priceList(ctx context.Context, region string, market cloud.Market, types []string) (priceList, error) {
	if market != cloud.OnDemand && market != cloud.Spot {
		return nil, fmt.Errorf("%s machines have no hourly price", market)
	}
	fill := lo.Ternary(market == cloud.Spot, c.fillSpotPrices, c.fillOnDemandPrices)
	return c.priceBook(region, market).get(ctx, types, func(list priceList) error { return fill(ctx, region, list) })
}

// product is the part of a Pricing API document that holds the type and its on-demand rate.
type product struct {
	Product struct {
		Attributes struct {
			InstanceType string `json:"instanceType"`
		} `json:"attributes"`
	} `json:"product"`
	Terms struct {
		OnDemand map[string]struct {
			PriceDimensions map[string]struct {
				PricePerUnit map[string]string `json:"pricePerUnit"` // by currency
			} `json:"priceDimensions"`
		}
	} `json:"terms"`
}

func (c *Client) fillOnDemandPrices(ctx context.Context, region string, list priceList) error {
	const longestFilter = 1024
	types := list.types()
	longestName := lo.Max(convert(types, func(name string) int { return len(name) }))
	for _, batch := range lo.Chunk(types, max(longestFilter/(longestName+1), 1)) {
		documents, err := c.products(ctx, region, batch)
		if err != nil {
			return err
		}
		for _, document := range documents {
			var p product
			if err := json.Unmarshal([]byte(document), &p); err != nil {
				return fmt.Errorf("the price list is unreadable: %w", err)
			}
			for _, term := range p.Terms.OnDemand {
				for _, dimension := range term.PriceDimensions {
					hourly, _ := strconv.ParseFloat(dimension.PricePerUnit[Currency(region)], 64) // 0 is no price
					list.add(p.Product.Attributes.InstanceType, "", hourly)
				}
			}
		}
	}
	return nil
}

// products returns the Pricing API's documents for plain Linux machines of these types.
func (c *Client) products(ctx context.Context, region string, types []string) (documents []string, err error) {
	home := partitionOf(region)
	if home.pricingRegion == "" {
		return nil, fmt.Errorf("%s has no Pricing API, so only spot prices are known there", home.name)
	}
	in := &pricing.GetProductsInput{ServiceCode: aws.String("AmazonEC2"), Filters: []pricingtypes.Filter{
		{Type: pricingtypes.FilterTypeAnyOf, Field: aws.String("instanceType"), Value: aws.String(strings.Join(types, ","))},
	}}
	for _, term := range [][2]string{
		{"regionCode", region},
		{"operatingSystem", "Linux"},
		{"tenancy", "Shared"},
		{"preInstalledSw", "NA"},
		{"capacitystatus", "Used"},
	} {
		in.Filters = append(in.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &term[0], Value: &term[1]})
	}
	for pages := pricing.NewGetProductsPaginator(pricing.NewFromConfig(c.config(home.pricingRegion)), in); pages.HasMorePages(); {
		if err := pace.Pause(ctx, c.in(home.pricingRegion).paced.prices.Reserve().Delay()); err != nil {
			return nil, err
		}
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		documents = append(documents, page.PriceList...)
	}
	return documents, nil
}

func (c *Client) fillSpotPrices(ctx context.Context, region string, list priceList) error {
	in := &sdk.DescribeSpotPriceHistoryInput{
		InstanceTypes:       convert(list.types(), func(name string) ec2types.InstanceType { return ec2types.InstanceType(name) }),
		ProductDescriptions: []string{"Linux/UNIX"},
		StartTime:           aws.Time(c.Now()), // which leaves the prices that are in force
	}
	entries, err := allPages(ctx, sdk.NewDescribeSpotPriceHistoryPaginator(c.ec2(region), in),
		func(page *sdk.DescribeSpotPriceHistoryOutput) []ec2types.SpotPrice { return page.SpotPriceHistory })
	for _, entry := range entries {
		hourly, _ := strconv.ParseFloat(aws.ToString(entry.SpotPrice), 64) // 0 is no price
		list.add(string(entry.InstanceType), aws.ToString(entry.AvailabilityZone), hourly)
	}
	return err
}
