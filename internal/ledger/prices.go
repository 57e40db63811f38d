package ledger

import (
	"cmp"
	"context"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
)

// These are the list prices of us-east-1, in US dollars. They stand for every region, since they are a small part of the whole.
const (
	AddressHourly = 0.005

	hoursInMonth = 730
	gp3IOPS      = 0.005 // this and the rest are for a month
	gp3MiBps     = 0.04
	ioIOPS       = 0.065 // io2 is cheaper beyond 32,000

	gp3FreeIOPS  = 3000
	gp3FreeMiBps = 125
)

var gibMonthly = map[string]float64{"gp3": 0.08, "gp2": 0.10, "io1": 0.125, "io2": 0.125, "standard": 0.05}

const priceTimeout = 5 * time.Second

// DiskHourly prices a root disk. It is nil for an unknown size.
func DiskHourly(d cloud.Disk) *float64 {
	if d.SizeGiB == 0 {
		return nil
	}
	kind := cmp.Or(d.Type, "gp3")
	monthly := gibMonthly[kind] * float64(d.SizeGiB)
	switch kind {
	case "gp3":
		monthly += gp3IOPS*float64(max(d.IOPS-gp3FreeIOPS, 0)) + gp3MiBps*float64(max(d.ThroughputMiBps-gp3FreeMiBps, 0))
	case "io1", "io2":
		monthly += ioIOPS * float64(d.IOPS)
	}
	return new(monthly / hoursInMonth)
}

// AddPrices fills in the prices that the entries lack. One that cannot be looked up stays unknown, for a later writer to add.
// It reports whether a lookup failed for a cause that may pass.
func AddPrices(ctx context.Context, aws *ec2.Client, entries []Entry) (tryLater bool) {
	var offers []cloud.Offer
	for i := range entries {
		if e := &entries[i]; e.Hourly == nil {
			offers = append(offers, e.Offer(e.Market))
		}
		if e := &entries[i]; e.OnDemand == nil && e.Market == cloud.Spot {
			offers = append(offers, e.Offer(cloud.OnDemand))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, priceTimeout)
	defer cancel()
	prices, err := aws.Prices(ctx, offers...)
	for i := range entries {
		e := &entries[i]
		e.Hourly = cmp.Or(e.Hourly, prices.Of(e.Offer(e.Market)))
		if e.Market == cloud.Spot {
			e.OnDemand = cmp.Or(e.OnDemand, prices.Of(e.Offer(cloud.OnDemand)))
		}
	}
	return awserr.IsTemporary(err)
}

// Offer returns what the machine's price in a market depends on.
func (e *Entry) Offer(market cloud.Market) cloud.Offer {
	return cloud.Offer{Region: e.Region, Zone: e.Zone, Type: e.Type, Market: market}
}
