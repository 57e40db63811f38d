package cloud

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// priceLookups is how many run at once; the Pricing API throttles early.
const priceLookups = 4

// Prices holds hourly prices in US dollars. One that is absent is unknown.
type Prices map[Offer]float64

// Prices looks up the machines' prices. Beside an error, it still returns those that it found.
func (c *Client) Prices(ctx context.Context, machines []Machine) (Prices, error) {
	var (
		mu      sync.Mutex
		prices  = Prices{}
		asked   = map[Offer]bool{}
		lookups errgroup.Group
	)
	lookups.SetLimit(priceLookups)
	for i := range machines {
		offer := machines[i].Offer()
		if asked[offer] || offer.Market == CapacityBlock {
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

// Cost is in US dollars, at today's price for the machine's whole life. Nil is unknown.
type Cost struct {
	Hourly *float64
	SoFar  *float64
	Wasted *float64 // the part of SoFar since the machine last worked
}

// Cost prices a machine that last worked at the given time, which is zero where that is unknown.
func (p Prices) Cost(m *Machine, lastWorked, now time.Time) Cost {
	hourly, known := p[m.Offer()]
	if !known {
		return Cost{}
	}
	billedUntil := m.billedUntil(lastWorked, now)
	if billedUntil.IsZero() {
		return Cost{Hourly: &hourly}
	}
	since := func(t time.Time) *float64 { return new(hourly * max(billedUntil.Sub(t), 0).Hours()) }
	cost := Cost{Hourly: &hourly, SoFar: since(m.Created)}
	if !lastWorked.IsZero() {
		cost.Wasted = since(lastWorked)
	}
	return cost
}

// billedUntil is zero where that is unknown: EC2 gives no time for a guest's own power-off.
func (m *Machine) billedUntil(lastWorked, now time.Time) time.Time {
	switch {
	case m.Billing():
		return now
	case !m.Halted.IsZero():
		return m.Halted
	case !m.ManyJobs && m.HoldOnFailure == 0 && lastWorked.After(m.Created) && !lastWorked.Equal(m.Suspect.Since):
		return lastWorked // neither its launch nor its mark, so the end of its one job, when the guard powers it off
	case m.State == ShuttingDown || m.State == Stopping:
		return now
	}
	return time.Time{}
}

// Billing reports whether the machine runs, or is about to.
func (m *Machine) Billing() bool { return m.State == Pending || m.State == Running }
