package controller

import (
	"cmp"
	"context"
	"time"

	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
)

const (
	retireStep = 15 * time.Second
	// GitHub's other records usually agree within a second or two. Where they do not, the message was wrong.
	firstRetirePause, longestRetirePause = time.Second, 5 * time.Minute
)

func (p *poolRunner) startRetirements(ctx context.Context, s *state, all []retirement) {
	if len(all) == 0 {
		return
	}
	readings, orders := make([]*evidence.Reading, len(all)), make([]ending.Order, len(all))
	for i, r := range all {
		r.machine.acting, r.machine.retiring = true, true
		copied := r.machine.Machine
		reading := &evidence.Reading{Subject: evidence.Ours(&copied, s.scope)}
		if j := s.started[copied.Runner]; j != nil && s.scope.Contains(j.run.Repo) {
			reading.Run, reading.JobID = j.run, j.restID
			reading.PoolsJobsAreElsewhere = j.isOver() && s.queue.allFound.Sub(j.ended) > ending.StuckAfter
		}
		readings[i], orders[i] = reading, ending.Order{Reading: reading, Reason: reasonIfStillTrue(reading, r.reason)}
	}
	p.work.Go(func() {
		ender := &ending.Ender{Cloud: p.opts.Cloud, GitHub: p.opts.GitHub, Observer: evidence.NewObserver(p.opts.GitHub), Step: ending.StepsOf(retireStep)}
		p.findJobIDs(ctx, readings)
		ender.Read(ctx, readings)
		outcomes := ender.Retire(ctx, orders, ending.ForServe)
		p.update(func(s *state) {
			for i, r := range all {
				if pause := s.retirementReturned(r, readings[i], outcomes[i]); pause < tick {
					time.AfterFunc(pause, p.changed.send)
				}
			}
		})
		// A schedule that is left deletes itself when it fires, and a pass removes a registration.
		ender.Writes = p.removals
		pace.Each(len(all), func(i int) { ender.Tidy(ctx, readings[i], outcomes[i]) })
	})
}

// findJobIDs lists a run's jobs once for all the pool's machines, so that each of their ends takes one call and not a list of its own.
func (p *poolRunner) findJobIDs(ctx context.Context, readings []*evidence.Reading) {
	ctx, cancel := context.WithTimeout(ctx, retireStep)
	defer cancel()
	pace.Each(len(readings), func(i int) {
		r := readings[i]
		if r.JobID != 0 || r.Run.ID == 0 {
			return
		}
		_, _, _ = p.jobsOfRun.Do(p.name+r.Run.URL(0), func() (any, error) {
			jobs, err := p.opts.GitHub.Jobs(ctx, r.Run) // the reading that follows reports a failure
			p.locked(func(s *state) { s.learnJobs(jobs, time.Time{}) })
			return nil, err
		})
		p.locked(func(s *state) {
			if j := s.started[r.Machine.Runner]; j != nil && j.run == r.Run {
				r.JobID = j.restID
			}
		})
	})
}

// reasonIfStillTrue withdraws the order where a fresh reading shows that the pool was wrong.
func reasonIfStillTrue(r *evidence.Reading, reason string) func() string {
	claimed := r.Machine.Claimed
	return func() string {
		switch {
		case !r.Machine.Billing(): // whoever stopped it has the reason, and a pass ends it
			return ""
		case r.OnlyJobIsOver():
			return ending.Finished
		case reason == ending.Idle && !r.Machine.Claimed.After(claimed):
			return ending.Idle
		}
		return ""
	}
}

// retirementReturned returns how long until the machine may be tried again.
func (s *state) retirementReturned(r retirement, reading *evidence.Reading, outcome ending.Outcome) time.Duration {
	m := r.machine
	defer func() { m.acting, m.retiring = false, false }()
	switch {
	case outcome.Ended:
		m.Ended = r.reason
		s.setState(m, ended)
	case reading.Machine.Gone():
		m.Machine = *reading.Machine
		s.setState(m, ended)
	case outcome.KeptBy.Has(ending.Held|ending.HeldAfterFailure) && m.state == Finished:
		s.log.Info("machine held", "machine", m.ID, "detail", outcome.KeptBy.Explain(reading))
		s.setState(m, Held)
	case outcome.KeptBy.Has(ending.Working|ending.Busy) && r.reason == ending.Idle:
		s.setState(m, Working)
	}
	if err := cmp.Or(outcome.Err, reading.Unknown); err != nil && m.state != ended {
		s.log.Warn("machine not ended", "machine", m.ID, "error", err.Error())
	}
	const mostDoublings = 10
	pause := min(firstRetirePause<<min(m.tries, mostDoublings), longestRetirePause)
	if m.state == Held {
		pause = time.Minute
	}
	m.tries, m.nextTry, m.updated = m.tries+1, s.now.Add(pause), s.now
	return pause
}
