package cloud

import (
	"time"
)

// Offer is what a price depends on.
type Offer struct {
	Region string
	Zone   string // matters for spot only
	Type   string
	Market Market
}

// Offer returns what the machine's price depends on.
func (m *Machine) Offer() Offer { return Offer{m.Region, m.Zone, m.Type, m.Market} }

// Offers returns each machine's Offer.
func Offers(machines []Machine) (offers []Offer) {
	for i := range machines {
		offers = append(offers, machines[i].Offer())
	}
	return offers
}

// AsPriced drops the zone where the price is the same in all of them.
func (o Offer) AsPriced() Offer {
	if o.Market != Spot {
		o.Zone = ""
	}
	return o
}

// Billed is the period that EC2 charges for, which is never under a minute.
func Billed(launched, ended time.Time) Period {
	return Period{launched, Later(ended, launched.Add(time.Minute))}
}

// Cost is what the period costs at an hourly price. Nil is unknown.
func (p Period) Cost(hourly *float64) *float64 { return CostOf(p.Hours(), hourly) }

// CostOf is what so many hours cost. Nil is unknown.
func CostOf(hours float64, hourly *float64) *float64 {
	if hourly == nil {
		return nil
	}
	return new(*hourly * hours)
}

// A Total adds up amounts of US dollars, of which some may be unknown.
type Total struct {
	USD            float64 // of the known parts
	Known, Unknown int
}

// Add counts nil as unknown.
func (t *Total) Add(usd *float64) {
	if usd == nil {
		t.Unknown++
		return
	}
	t.USD += *usd
	t.Known++
}

// Plus joins two totals.
func (t Total) Plus(other Total) Total {
	return Total{t.USD + other.USD, t.Known + other.Known, t.Unknown + other.Unknown}
}

// Whole is nil unless every part is known, so that a program never takes a part for the whole.
func (t Total) Whole() *float64 {
	if t.Unknown > 0 {
		return nil
	}
	return &t.USD
}

// Prices holds hourly prices in US dollars. One that is absent is unknown.
type Prices map[Offer]float64

// Of returns nil for an unknown price.
func (p Prices) Of(offer Offer) *float64 {
	if hourly, known := p[offer.AsPriced()]; known {
		return &hourly
	}
	return nil
}

// Cost is in US dollars, at today's price for the machine's whole life. Nil is unknown.
type Cost struct {
	Hourly *float64
	SoFar  *float64
	Wasted *float64 // the part of SoFar since the machine last worked

	LastWorked time.Time // zero where that is unknown
}

// Cost prices a machine that last worked at the given time, which is zero where that is unknown.
func (p Prices) Cost(m *Machine, lastWorked, now time.Time) Cost {
	cost := Cost{Hourly: p.Of(m.Offer()), LastWorked: lastWorked}
	if until := m.billedUntil(lastWorked, now); !until.IsZero() {
		cost.SoFar = Billed(m.billedSince(), until).Cost(cost.Hourly)
		if !lastWorked.IsZero() {
			cost.Wasted = Between(Later(lastWorked, m.billedSince()), until).Cost(cost.Hourly)
		}
	}
	return cost
}

// billedSince is the launch, which comes a little after the machine's record is made. A much later one is a restart.
func (m *Machine) billedSince() time.Time {
	if m.Launched.Sub(m.Created) < m.BootTimeout {
		return Later(m.Created, m.Launched)
	}
	return m.Created
}

// billedUntil is zero where that is unknown: EC2 gives no time for a guest's own power-off.
func (m *Machine) billedUntil(lastWorked, now time.Time) time.Time {
	switch {
	case m.Billing():
		return now
	case !m.Halted.IsZero():
		return m.Halted
	case !m.ManyJobs && m.HoldOnFailure == 0 && lastWorked.After(m.Created) && !lastWorked.Equal(m.Suspect.Since):
		return lastWorked // Billing ended with its only job, when the guard powered it off.
	case m.State == ShuttingDown || m.State == Stopping:
		return now
	}
	return time.Time{}
}
