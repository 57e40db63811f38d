package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/runner"
)

// TimeSource is what the time of an end rests on. EC2 gives none for a machine that powered itself off.
type TimeSource string

// The sources, from the most certain.
const (
	FromEC2       TimeSource = "ec2"
	FromRunnerctl TimeSource = "runnerctl" // the writer terminated it
	FromConsole   TimeSource = "console"   // the kernel's clock as the guard powered off
	FromJob       TimeSource = "job"       // the end of its only job
	FromTimeouts  TimeSource = "timeouts"  // its idle timeout, its deadline or the time of noticing
)

const exact = 3

func (s TimeSource) certainty() int {
	switch s {
	case FromEC2, FromRunnerctl:
		return exact
	case FromConsole:
		return 2
	case FromJob:
		return 1
	}
	return 0
}

// Evidence is what a writer knows of a machine's end. Any of it may be missing.
type Evidence struct {
	// Machine is as EC2 last listed it, and nil where EC2 has forgotten it.
	Machine *cloud.Machine
	// Terminated and Reason are set by the writer that ended it.
	Terminated time.Time
	Reason     string

	Jobs       []runner.Job // that ran on it
	AllJobs    bool         // it ran no others
	LastWorked time.Time
	Console    string
}

// Ended returns the entry with its end, as far as the entry itself and the evidence show it.
func (e Entry) Ended(v Evidence, now time.Time) Entry {
	now = now.UTC().Truncate(time.Second)
	end := &End{Noticed: now, Reason: v.Reason, Jobs: jobsOf(v.Jobs), AllJobs: v.AllJobs, LastWorked: v.LastWorked.UTC()}
	if m := v.Machine; m != nil {
		end.Reason, end.StateReason = cmp.Or(v.Reason, m.Ended), m.StateReason
	}
	if !v.Terminated.IsZero() {
		end.StateReason = cloud.TerminatedByCall
	}
	uptimes := console.ReadUptimes(v.Console)
	if v.Console != "" {
		log := console.Parse(v.Console)
		end.Console, end.GPUPercent = consoleOf(v.Console, log), gpuPercent(log.Usage)
	}
	if e.Online.IsZero() && uptimes.Online > 0 {
		e.Online = cloud.Earlier(e.Launched.Add(uptimes.Online), now).Truncate(time.Second)
	}

	// The time is worked out from all that is known, an earlier writer's jobs included.
	earlier := e.End
	e.End = mergeEnds(earlier, end)
	end.At, end.From, end.Estimated = e.endTime(v, uptimes.PowerOff)
	if end.From.certainty() < exact {
		end.At = cloud.Earlier(cloud.Later(end.At, e.lastKnownAlive()), e.End.Noticed)
	}
	end.At = cloud.Later(end.At, e.Launched).UTC().Truncate(time.Second)
	if earlier != nil && !earlier.Estimated && earlier.From == end.From {
		end.Estimated = false
	}
	e.End = mergeEnds(earlier, end)
	e.Handovers = e.handoversWithJobs()
	return e
}

func (e *Entry) endTime(v Evidence, uptime time.Duration) (at time.Time, from TimeSource, estimated bool) {
	last, worked := e.lastJob()
	switch m := v.Machine; {
	case !e.Stopped.IsZero() && (m == nil || !m.Launched.After(e.Stopped)):
		return e.Stopped, FromEC2, false
	case m != nil && !m.Billing() && !m.Halted.IsZero():
		// A termination overwrites the time at which a stopped machine's billing ended.
		return m.Halted, FromEC2, m.Gone() && m.Ended == ending.Stopped
	case !v.Terminated.IsZero():
		return v.Terminated, FromRunnerctl, false
	case uptime > 0 && last.Conclusion == runner.Success: // a job can write to the console, but not end before GitHub says
		return cloud.Later(e.Launched.Add(uptime), last.Completed), FromConsole, false
	case uptime > 0:
		return cloud.Later(e.Launched.Add(uptime), last.Started), FromConsole, false
	case worked && !e.ManyJobs && !last.Completed.IsZero():
		// A job that did not succeed may have lost its machine long before GitHub gave up on it.
		return e.capped(cloud.Later(last.Completed, e.heldUntil())), FromJob, m == nil || last.Conclusion != runner.Success
	case e.End.AllJobs && (!worked || !last.Completed.IsZero()), e.Served && e.Run == "" && !worked:
		idleFrom := cloud.Later(cmp.Or(last.Completed, e.Online, e.Launched), e.Claimed)
		return e.capped(cloud.Later(idleFrom.Add(e.IdleTimeout.Duration()), e.HoldUntil)), FromTimeouts, true
	}
	return e.capped(e.End.Noticed), FromTimeouts, true
}

// lastKnownAlive can be after the recorded deadline, which somebody may have moved since the last pass.
func (e *Entry) lastKnownAlive() time.Time {
	last, _ := e.lastJob()
	if last.Conclusion == runner.Success {
		return cloud.Later(e.Alive, last.Completed)
	}
	return cloud.Later(e.Alive, last.Started)
}

// capped returns the time or the deadline, whichever comes first.
func (e *Entry) capped(t time.Time) time.Time { return cloud.Earlier(t, cmp.Or(e.Deadline, t)) }

func (e *Entry) lastJob() (job Job, found bool) {
	if e.End == nil || len(e.End.Jobs) == 0 {
		return Job{}, false
	}
	return e.End.Jobs[len(e.End.Jobs)-1], true
}

// heldUntil is the end of a person's hold or of a hold after a failure, or zero.
func (e *Entry) heldUntil() time.Time {
	if last, _ := e.lastJob(); e.HoldOnFailure > 0 && last.Conclusion == runner.Failure {
		return cloud.Later(e.HoldUntil, last.Completed.Add(e.HoldOnFailure.Duration()))
	}
	return e.HoldUntil
}

// maxJobs keeps the entry of a machine with many jobs small enough to read.
const maxJobs = 1000

func jobsOf(ran []runner.Job) (jobs []Job) {
	for _, j := range ran {
		// A later attempt lists a copy of each job that it did not run again.
		copied := slices.ContainsFunc(jobs, func(other Job) bool { return other.Started.Equal(j.Started) && other.Name == j.Name })
		if !copied && !j.Started.IsZero() && len(jobs) < maxJobs {
			jobs = append(jobs, Job{j.Name, j.URL, j.Conclusion, j.Created.UTC(), j.Started.UTC(), j.Completed.UTC()})
		}
	}
	slices.SortStableFunc(jobs, func(a, b Job) int { return a.Started.Compare(b.Started) })
	return jobs
}
