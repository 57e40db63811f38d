package ledger

import (
	"math"
	"slices"
	"time"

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

// add counts the part of a machine's life that falls to this group.
func (t *Totals) add(e *Entry, part, billed cloud.Period) {
	hours := part.Hours()
	t.Machines++
	t.Hours += hours
	t.Cost.Add(part.Cost(e.Hourly))
	t.Disk.Add(part.Cost(e.Disk))
	t.Address.Add(part.Cost(e.Address))
	var hourly float64
	if e.Hourly != nil {
		hourly = *e.Hourly
	}
	t.Wasted = t.Wasted.plus(e.wastedHours(part), hourly)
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
	if wait, known := e.wait(); known && part.Holds(e.Launched) {
		t.waits = append(t.waits, wait)
	}
	if e.Market == cloud.Spot {
		t.addSpot(e, part, part.Until.Equal(billed.Until))
	}
	if job, worked := e.lastJob(); worked && e.End.GPUPercent != nil {
		working := cloud.Between(job.Started, job.Completed).Within(part).Hours()
		t.gpuHours, t.gpuShare = t.gpuHours+working, t.gpuShare+working**e.End.GPUPercent
	}
}

func (t *Totals) addSpot(e *Entry, part cloud.Period, endsHere bool) {
	if t.Spot++; e.Hourly == nil || e.OnDemand == nil {
		t.SpotSaved.Add(nil)
	} else {
		t.SpotSaved.Add(part.Cost(new(*e.OnDemand - *e.Hourly)))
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
	billed := e.Billed(now)
	t.add(e, billed, billed)
	return t
}
