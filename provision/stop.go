package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// stopPatience is how long Stop waits for GitHub before it goes on without.
	stopPatience = 15 * time.Second
	// priceGrace is how long an unanswered price may hold up the result.
	priceGrace = 300 * time.Millisecond
)

// StopOptions configures Stop.
type StopOptions struct {
	GitHub *runner.Client
	Cloud  *cloud.Client
	Selection

	// Force ends machines whatever they are doing.
	Force bool
	// Workflow is the calling job, if any. It may stop the machines that it
	// started itself, and takes care with those of other runs.
	Workflow Workflow
}

// Stopped is what became of one machine.
type Stopped struct {
	Machine cloud.Machine // as it was before
	Spared  bool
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
	found := opts.find(ctx, opts.Cloud)
	pricing, stopPricing := context.WithCancel(ctx)
	defer stopPricing()
	priced := make(chan cloud.Prices, 1)
	go func() {
		prices, _ := opts.Cloud.Prices(pricing, found.machines) // a missing price shows as unknown
		priced <- prices
	}()

	s := stopper{StopOptions: opts, writes: ending.NewPacer()}
	s.judge(ctx, found.machines)
	s.terminate(ctx)
	s.tidy(ctx)

	defer time.AfterFunc(priceGrace, stopPricing).Stop()
	prices := <-priced
	result, errs := StopResult{At: opts.Cloud.Now(), Notes: found.notes}, []error{found.err}
	for _, t := range s.targets {
		t.result.Cost = prices.Cost(t.Machine, t.LastWorked(t.Subject, result.At), result.At)
		result.Machines, errs = append(result.Machines, t.result), append(errs, t.result.Err)
		if t.untidy != nil {
			result.Notes = append(result.Notes, fmt.Sprintf("%s is ended, but: %v", t.Machine.ID, t.untidy))
		}
	}
	return result, errors.Join(distinct(errs)...)
}

type stopper struct {
	StopOptions
	writes  *rate.Limiter
	targets []*stopTarget
}

type stopTarget struct {
	evidence.Subject
	evidence.Facts
	result       Stopped
	deregistered bool
	untidy       error
}

func (s *stopper) judge(ctx context.Context, machines []cloud.Machine) {
	subjects := make([]evidence.Subject, len(machines))
	for i := range machines {
		subjects[i] = evidence.Ours(&machines[i], s.Scope)
	}
	reading, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	for i, facts := range evidence.NewObserver(s.GitHub).Examine(reading, subjects) {
		s.targets = append(s.targets, &stopTarget{Subject: subjects[i], Facts: facts, result: Stopped{Machine: machines[i]}})
	}
	pace.Each(len(s.targets), func(i int) {
		t := s.targets[i]
		if t.Machine.Gone() {
			t.result.Detail = "it had ended already"
			return
		}
		if !s.Force && !s.spare(t) && t.Online() && !t.Spent(t.Machine) {
			s.closeDoor(ctx, t)
		}
	})
}

// mayBeAnothers reports whether the caller could have selected the machine
// without meaning to: a sibling job's by the run, or another run's by a label that both use.
func (s *stopper) mayBeAnothers(t *stopTarget) bool {
	byRun := s.Label == "" && !s.All
	otherRun := s.Workflow.Run != runner.RunRef{} && t.Subject.Run != runner.RunRef{} && t.Subject.Run != s.Workflow.Run
	return byRun || otherRun
}

func (s *stopper) spare(t *stopTarget) bool {
	var why string
	switch {
	case t.Working != nil:
		why = fmt.Sprintf("job %q is in progress on it", t.Working.Name)
	case t.Online() && t.Busy() && !t.Spent(t.Machine):
		why = "its runner is busy"
	case slices.Contains(s.IDs, t.Machine.ID):
	case t.Machine.HoldUntil.After(s.Cloud.Now()):
		why = "it is on hold until " + report.Time(t.Machine.HoldUntil)
	case !s.mayBeAnothers(t):
	case t.Unknown != nil:
		why, t.result.Err = "GitHub could not say whether another job needs it", t.Unknown
	case t.Awaited != nil && !t.Spent(t.Machine):
		why = fmt.Sprintf("job %q is waiting for it", t.Awaited.Name)
	case t.StartJob != nil && t.StartJob.Status != runner.Completed && (s.Workflow.RunnerName == "" || t.StartJob.RunnerName != s.Workflow.RunnerName):
		why = fmt.Sprintf("job %q, which started it, is still running", t.StartJob.Name)
	}
	t.result.Spared, t.result.Detail = why != "", why
	return t.result.Spared
}

// closeDoor removes an online runner ahead of its machine, so that no job can
// arrive in between. GitHub refuses if one just has.
func (s *stopper) closeDoor(ctx context.Context, t *stopTarget) {
	err := s.deregister(ctx, t)
	switch {
	case errors.Is(err, runner.ErrBusy):
		t.Runners[0].Busy = true
	case err != nil:
		t.Unknown = err
	}
	s.spare(t)
}

func (s *stopper) deregister(ctx context.Context, t *stopTarget) error {
	if t.deregistered || len(t.Runners) == 0 {
		return nil
	}
	if err := s.writes.Wait(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	err := ending.Deregister(ctx, s.GitHub, t.Runners[0])
	t.deregistered = err == nil
	return err
}

func (s *stopper) terminate(ctx context.Context) {
	var orders []ending.Order
	for _, t := range s.targets {
		if t.result.Spared || t.Machine.Gone() {
			continue
		}
		reason := ending.Stop
		switch {
		case t.Working != nil:
			t.result.Detail = fmt.Sprintf("forced, with job %q in progress", t.Working.Name)
		case t.Unknown != nil:
			t.result.Detail = "GitHub could not say what it was doing: " + t.Unknown.Error()
		case t.Last != nil && (t.Spent(t.Machine) || !t.Busy()):
			reason, t.result.Detail = ending.JobOver, fmt.Sprintf("job %q had ended", t.Last.Name)
		case t.Busy():
			t.result.Detail = "its runner was shown busy"
		default:
			t.result.Detail = "no job was using it"
		}
		orders = append(orders, ending.Order{Machine: *t.Machine, Reason: reason})
	}
	failures := ending.Terminate(ctx, s.Cloud, orders)
	for _, t := range s.targets {
		if err := failures[t.Machine.ID]; err != nil {
			t.result.Err = err
		}
	}
}

// tidy removes what ended machines leave behind, those that ended themselves too.
func (s *stopper) tidy(ctx context.Context) {
	pace.Each(len(s.targets), func(i int) {
		if t := s.targets[i]; !t.result.Spared && t.result.Err == nil {
			t.untidy = errors.Join(s.deregister(ctx, t), s.Cloud.RemoveSchedule(ctx, *t.Machine))
		}
	})
}
