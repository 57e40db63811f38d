package ledger

import (
	"cmp"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/runner"
)

// Merge joins two accounts of one machine. What cannot change, such as its price, comes from the one that was
// recorded first. What can, such as its deadline, comes from the later one. One with no time of recording is the later.
func Merge(a, b Entry) Entry {
	if a.ID == "" {
		return b
	} else if b.ID == "" {
		return a
	}
	if !b.Recorded.IsZero() && (a.Recorded.IsZero() || b.Recorded.Before(a.Recorded)) {
		a, b = b, a
	}
	if a.Served && isAnotherRun(a.Run, b.Run) { // its first job was cancelled on arrival, and it took a second
		a.Repo, a.Workflow, a.Actor = "", "", ""
	}
	e := b
	e.Prices = Prices{cmp.Or(a.Hourly, b.Hourly), cmp.Or(a.OnDemand, b.OnDemand), cmp.Or(a.Disk, b.Disk), cmp.Or(a.Address, b.Address)}
	e.Zone, e.Repo = cmp.Or(a.Zone, b.Zone), cmp.Or(a.Repo, b.Repo)
	e.Workflow, e.Actor = cmp.Or(a.Workflow, b.Workflow), cmp.Or(a.Actor, b.Actor)
	e.Requested, e.Launched, e.Online = cmp.Or(a.Requested, b.Requested), cmp.Or(a.Launched, b.Launched), cmp.Or(a.Online, b.Online)
	e.Run, e.Claim, e.Deadline = cmp.Or(b.Run, a.Run), cmp.Or(b.Claim, a.Claim), cmp.Or(b.Deadline, a.Deadline)
	e.Alive, e.Claimed, e.Stopped = cloud.Later(a.Alive, b.Alive), cloud.Later(a.Claimed, b.Claimed), cloud.Later(a.Stopped, b.Stopped)
	if e.Alive.After(e.Stopped) {
		e.Stopped = time.Time{}
	}
	if len(a.Tags) > 0 {
		e.Tags = a.Tags
	}
	e.Handovers = mergeHandovers(a.Handovers, b.Handovers)
	e.End = mergeEnds(a.End, b.End)
	return e
}

func isAnotherRun(a, b string) bool {
	return a != "" && b != "" && a != b && runner.ParseRunURL(a).ID != runner.ParseRunURL(b).ID
}

func mergeEnds(first, later *End) *End {
	if first == nil || later == nil {
		return cmp.Or(first, later)
	}
	end := *later
	if !later.correctsTimeOf(first) {
		end.At, end.From, end.Estimated = first.At, first.From, first.Estimated
	}
	end.Noticed = cmp.Or(first.Noticed, later.Noticed)
	end.Reason, end.StateReason = cmp.Or(first.Reason, later.Reason), cmp.Or(later.StateReason, first.StateReason)
	end.Cause, end.LastWorked = cmp.Or(later.Cause, first.Cause), cmp.Or(later.LastWorked, first.LastWorked)
	if !later.AllJobs && (first.AllJobs || len(first.Jobs) > len(later.Jobs)) {
		end.Jobs, end.AllJobs = first.Jobs, first.AllJobs
	}
	end.GPUPercent, end.Console = cmp.Or(later.GPUPercent, first.GPUPercent), cmp.Or(later.Console, first.Console)
	end.Examined = first.Examined || later.Examined
	return &end
}

// correctsTimeOf reports whether a later account of an end has the better time.
// A machine may have stopped or ended before it was terminated, so an exact time gives way to an earlier one.
func (e *End) correctsTimeOf(first *End) bool {
	if first.From.certainty() < exact {
		return e.From.certainty() >= first.From.certainty()
	}
	beatUs := first.From == FromRunnerctl && e.StateReason == cloud.PoweredItselfOff && !e.Estimated
	return e.At.Before(first.At) && (e.From.certainty() == exact || beatUs)
}
