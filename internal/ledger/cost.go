package ledger

import (
	"cmp"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
)

// leakedAfter is how long after its job a machine has had every chance to end by itself or by `stop`.
const leakedAfter = 3 * time.Minute

// Billed is when the machine cost money. An open entry counts up to now or its deadline, whichever comes first,
// unless it was seen running later or stopped earlier.
func (e *Entry) Billed(now time.Time) cloud.Period {
	until := cloud.Earlier(cloud.Later(e.capped(now), e.Alive), cmp.Or(e.Stopped, now))
	if e.End != nil {
		until = e.End.At
	}
	return cloud.Billed(e.Launched, until)
}

// likelyBilled is Billed, except that an open warm machine with no known job counts only until its lease ran out.
// A job may have come while `serve` was off, so a budget cannot rely on that.
func (e *Entry) likelyBilled(now time.Time) cloud.Period {
	billed := e.Billed(now)
	if e.End != nil || !e.Served || e.Run != "" || e.Claimed.IsZero() {
		return billed
	}
	leaseEnd := cloud.Later(e.Claimed.Add(e.IdleTimeout.Duration()), e.HoldUntil)
	return cloud.Billed(e.Launched, cloud.Earlier(billed.Until, cloud.Later(leaseEnd, e.Alive)))
}

// Waste is an amount for each way in which a machine is paid for and runs no job.
type Waste struct {
	Boot   float64 // until its runner was online
	Idle   float64 // waiting for a job, or for its own end
	Held   float64 // kept for a person
	Leaked float64 // dead or overdue, until a pass or a schedule ended it
}

// Sum adds the four.
func (w Waste) Sum() float64 { return w.Boot + w.Idle + w.Held + w.Leaked }

func (w Waste) plus(more Waste, times float64) Waste {
	return Waste{w.Boot + more.Boot*times, w.Idle + more.Idle*times, w.Held + more.Held*times, w.Leaked + more.Leaked*times}
}

// wastedHours counts, in a part of the billed time, the hours that are known to have had no job.
func (e *Entry) wastedHours(part cloud.Period) (w Waste) {
	hours := func(since, until time.Time) float64 { return cloud.Between(since, until).Within(part).Hours() }
	free := e.bootEnd()
	w.Boot = hours(e.Launched, free)
	if e.End == nil {
		return w
	}
	for _, job := range e.End.Jobs {
		if e.End.AllJobs {
			w.Idle += hours(free, job.Started)
		}
		free = cloud.Later(free, cmp.Or(job.Completed, part.Until))
	}
	if !e.End.AllJobs { // jobs that are not listed may have run until it last worked
		free = cloud.Later(free, cmp.Or(e.End.LastWorked, part.Until))
	}
	w.Held = hours(free, e.heldUntil())
	if rest := hours(cloud.Later(free, e.heldUntil()), part.Until); e.leaked() {
		w.Leaked = rest
	} else {
		w.Idle += rest
	}
	return w
}

// bootEnd is the launch itself where nothing shows how long the boot took.
func (e *Entry) bootEnd() time.Time {
	limit := e.Launched.Add(e.BootTimeout.Duration())
	switch {
	case e.End != nil && len(e.End.Jobs) > 0 && (!e.Online.IsZero() || e.End.AllJobs):
		return cloud.Earlier(cmp.Or(e.Online, limit), e.End.Jobs[0].Started)
	case !e.Online.IsZero():
		return e.Online
	case e.End != nil && (e.End.AllJobs || e.End.Reason == ending.Rollback):
		return limit
	}
	return e.Launched
}

// leaked reports whether the machine outlived its work by more than it was meant to.
func (e *Entry) leaked() bool {
	switch e.End.Reason {
	case ending.Expired, ending.Orphaned, ending.Offline, ending.Quiet:
		return true
	case ending.Finished:
		last, _ := e.lastJob()
		return e.End.At.Sub(cloud.Later(cmp.Or(last.Completed, e.End.LastWorked), e.heldUntil())) > leakedAfter
	}
	return e.End.Reason == "" && !e.Deadline.IsZero() && e.End.At.After(e.Deadline)
}

// wait is how long a workflow or a job waited for the machine.
func (e *Entry) wait() (wait time.Duration, known bool) {
	if job, worked := e.lastJob(); e.Served {
		return max(job.Started.Sub(job.Queued), 0), worked && !job.Queued.IsZero()
	}
	return max(e.Online.Sub(e.Requested), 0), !e.Online.IsZero() && !e.Requested.IsZero()
}
