package ledger

import (
	"math"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
)

// Totals sums up a group of machines, as far as they ran in a range.
type Totals struct {
	Key      string
	Machines int
	Hours    float64

	Cost          cloud.Total // of the instances alone
	Disk, Address cloud.Total
	Wasted        Waste // the known part of Cost
	WasteUnknown  int   // machines whose jobs are not all known, and which may have wasted more

	Open         int // machines with no recorded end
	Estimated    int // those, and the machines whose end is estimated
	EstimatedUSD float64

	Spot, Reclaimed int
	SpotSaved       cloud.Total

	waits              []time.Duration
	gpuHours, gpuShare float64
}

// WithDisksAndAddresses is all that the machines cost. Its Known and Unknown count prices, of which a machine has three.
func (t *Totals) WithDisksAndAddresses() cloud.Total { return t.Cost.Plus(t.Disk).Plus(t.Address) }

// add counts a machine once, with the shares of its billed time that fall to this group.
func (t *Totals) add(e *Entry, billed cloud.Period, shares []share) {
	if len(shares) == 0 {
		return
	}
	var hours float64
	hourly := lo.FromPtr(e.Hourly)
	for _, part := range shares {
		hours += part.Hours()
		t.Wasted = t.Wasted.plus(e.wastedHours(part.Period), hourly)
		if job, worked := e.lastJob(); worked && e.End.GPUPercent != nil {
			working := cloud.Between(job.Started, job.Completed).Within(part.Period).Hours()
			t.gpuHours, t.gpuShare = t.gpuHours+working, t.gpuShare+working**e.End.GPUPercent
		}
	}
	t.Machines++
	t.Hours += hours
	t.Cost.Add(cloud.CostOf(hours, e.Hourly))
	t.Disk.Add(cloud.CostOf(hours, e.Disk))
	t.Address.Add(cloud.CostOf(hours, e.Address))
	if e.End == nil || !e.End.AllJobs {
		t.WasteUnknown++
	}
	if e.End == nil {
		t.Open++
	}
	if e.End == nil || e.End.Estimated {
		t.Estimated++
		t.EstimatedUSD += hourly * hours
	}
	if wait, known := e.wait(); known && shares[0].Holds(e.Launched) {
		t.waits = append(t.waits, wait)
	}
	if e.Market == cloud.Spot {
		t.addSpot(e, hours, shares[len(shares)-1].Until.Equal(billed.Until))
	}
}

func (t *Totals) addSpot(e *Entry, hours float64, endsHere bool) {
	t.Spot++
	if e.Hourly == nil || e.OnDemand == nil {
		t.SpotSaved.Add(nil)
	} else {
		t.SpotSaved.Add(new(hours * (*e.OnDemand - *e.Hourly)))
	}
	if endsHere && e.End != nil && (e.End.StateReason == cloud.SpotReclaim || e.End.Console.Log().SpotNotice) {
		t.Reclaimed++
	}
}

// Wait returns, by nearest rank, the wait for a machine that this share of all waits does not exceed.
func (t *Totals) Wait(share float64) (wait time.Duration, known bool) {
	if len(t.waits) == 0 {
		return 0, false
	}
	slices.Sort(t.waits)
	return t.waits[max(int(math.Ceil(share*float64(len(t.waits))))-1, 0)], true
}

// GPUPercent is how busy jobs kept their GPUs, weighted by time. It is nil where no console gave a figure.
func (t *Totals) GPUPercent() *float64 {
	if t.gpuHours == 0 {
		return nil
	}
	return new(t.gpuShare / t.gpuHours)
}

// TotalsOf sums up one machine's whole life.
func TotalsOf(e *Entry, now time.Time) (t Totals) {
	billed := e.likelyBilled(now)
	t.add(e, billed, e.shares(billed))
	return t
}
