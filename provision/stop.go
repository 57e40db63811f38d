package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// stopPatience is how long Stop waits for GitHub at each step. It waits out a rate limit
	// only for a machine that other runs share, which it would otherwise have to keep.
	stopPatience, sharedPatience = 15 * time.Second, 3 * time.Minute
	// priceGrace is how long an unanswered price may hold up the result.
	priceGrace = 300 * time.Millisecond
)

// StopOptions configures Stop.
type StopOptions struct {
	GitHub *runner.Client
	Cloud  *ec2.Client
	Selection

	// Force ends machines whatever they are doing.
	Force bool
	// Workflow is the calling job, if any. It may stop the machines that it
	// started itself, and takes care with those of other runs.
	Workflow launch.Workflow
}

// Stopped is what became of one machine.
type Stopped struct {
	Machine cloud.Machine // as it was before
	Spared  bool
	Reason  string // as recorded on it, if this call ended it
	Detail  string
	Cost    cloud.Cost
	Err     error
}

// StopResult is the result of Stop.
type StopResult struct {
	At       time.Time
	Machines []Stopped
	Notes    []string
}

// Stop ends the selected machines, and returns once EC2 has accepted that. It
// spares those known to be working and, unless named by id, those on hold or
// that may be another job's. The result holds beside an error.
func Stop(ctx context.Context, opts StopOptions) (StopResult, error) {
	asked, found := evidence.WallClock(), opts.find(ctx, opts.Cloud, opts.GitHub)
	listedAt := opts.Cloud.Now()
	pricing, stopPricing := context.WithCancel(ctx)
	defer stopPricing()
	priced := make(chan cloud.Prices, 1)
	go func() {
		prices, _ := opts.Cloud.Prices(pricing, cloud.Offers(found.Machines)...) // a missing price shows as unknown
		priced <- prices
	}()

	readings, orders := make([]*evidence.Reading, len(found.Machines)), make([]ending.Order, len(found.Machines))
	for i, m := range found.Machines {
		readings[i] = &evidence.Reading{Subject: evidence.Ours(&m, opts.Scope), At: asked}
		orders[i] = ending.Order{Reading: readings[i], Reason: func() string { return stopReason(readings[i]) }}
	}
	ender, policy := opts.ender(readings)
	ender.ReadGitHub(ctx, readings)
	for _, r := range readings {
		r.NeedsFullRead = ending.MayHaveJustBeenStopped(r, listedAt)
	}
	outcomes := ender.Retire(ctx, orders, policy)

	result := StopResult{Machines: make([]Stopped, len(readings)), Notes: found.notes}
	untidy := make([]error, len(readings))
	pace.Each(len(readings), func(i int) {
		left := ender.Tidy(ctx, readings[i], outcomes[i])
		untidy[i] = errors.Join(left.Runners, left.Schedule)
	})

	defer time.AfterFunc(priceGrace, stopPricing).Stop()
	prices, errs := <-priced, []error{found.err}
	result.At = opts.Cloud.Now()
	for i, r := range readings {
		s := describeStop(r, outcomes[i])
		s.Machine, s.Cost = found.Machines[i], prices.Cost(r.Machine, r.LastWorked(result.At), result.At)
		result.Machines[i], errs = s, append(errs, s.Err)
		if untidy[i] != nil {
			result.Notes = append(result.Notes, fmt.Sprintf("%s is ended, but: %v", r.Machine.ID, untidy[i]))
		}
	}
	return result, errors.Join(awserr.Distinct(errs...)...)
}

func (o StopOptions) ender(readings []*evidence.Reading) (*ending.Ender, ending.Policy) {
	e := &ending.Ender{
		Cloud: o.Cloud, GitHub: o.GitHub, Observer: evidence.NewObserver(o.GitHub),
		Caller: ending.Caller{Run: o.Workflow.Run, RunnerName: o.Workflow.RunnerName},
		Writes: ending.NewPacer(), Step: ending.StepsOf(stopPatience),
	}
	if o.Force {
		return e, ending.Force
	}
	if o.Workflow.Run.ID != 0 && slices.ContainsFunc(readings, (*evidence.Reading).Shared) {
		e.Step = ending.StepsOf(sharedPatience)
	}
	return e, ending.ForStop(e.Caller, o.Query.IDs, len(o.Query.IDs) == 0 && o.Query.Run.ID == 0)
}

// stopReason is Finished where the machine's job had ended by itself, which leaves that job its retries.
func stopReason(r *evidence.Reading) string {
	switch {
	case r.Machine.Gone():
		return ""
	case r.Working != nil, r.Unknown != nil, r.Last == nil, r.Busy() && !r.OnlyJobIsOver():
		return ending.Stop
	}
	return ending.Finished
}

func describeStop(r *evidence.Reading, outcome ending.Outcome) Stopped {
	s := Stopped{Err: outcome.Err, Reason: outcome.Reason, Detail: outcome.KeptBy.Explain(r)}
	switch {
	case r.Machine.Gone():
		s.Detail = "it had ended already"
	case outcome.KeptBy == ending.Unknown:
		s.Spared, s.Err = true, r.Unknown
	case outcome.KeptBy != ending.Free:
		s.Spared = true
	case r.Working != nil:
		s.Detail = fmt.Sprintf("forced, with job %q in progress", r.Working.Name)
	case r.Unknown != nil:
		s.Detail = "GitHub could not say what it was doing: " + r.Unknown.Error()
	case stopReason(r) != ending.Stop:
		s.Detail = fmt.Sprintf("job %q had ended", r.Last.Name)
	case r.Busy():
		s.Detail = "its runner was shown busy"
	}
	return s
}
