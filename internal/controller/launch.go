package controller

import (
	"context"
	"errors"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/status"
)

func (p *poolRunner) startLaunch(ctx context.Context, s *state) {
	l, launcher := &launchInProgress{began: s.now}, s.plan.launcher
	s.launches[l], s.queue.unheard = true, false
	order := launch.PoolLaunch{
		ScaleSet: s.set.ID, Limit: s.MaxMachines, Allowance: p.allowance(s.Pool), Log: newLaunchLog(s.log),
		Accepted: func(m cloud.Machine) {
			p.keepRegionOf(m)
			p.update(func(s *state) { s.launchAccepted(l, m) })
		},
	}
	p.work.Go(func() {
		started, err := launcher.Launch(ctx, order)
		if ctx.Err() != nil {
			return
		}
		p.update(func(s *state) { s.launchReturned(l, started, err) })
		// A plan for a need holds the quota as it was, and it may have been raised.
		if refusal, ok := errors.AsType[*launch.PoolRefusal](err); input.IsMistake(err) || ok && refusal.Quota && p.settings().Spec.Need.IsSet() {
			p.replan.send()
		}
		if started.ID != "" && p.opts.Launched != nil {
			p.opts.Launched(ctx, started, l.began)
		}
	})
}

func (s *state) launchAccepted(l *launchInProgress, accepted cloud.Machine) {
	if replaced := s.machines[l.machine]; replaced != nil { // the launch has ended it, or found it ended
		replaced.retiring = true
		s.setState(replaced, ended)
	}
	l.machine = accepted.ID
	s.backOffs.refusals.clear()
	s.log.Info("machine launched", "machine", accepted.ID, "type", accepted.Type, "zone", accepted.Zone, "market", accepted.Market)
	if s.machines[accepted.ID] == nil {
		m := &machine{Machine: accepted, state: Starting, since: s.now, updated: s.now}
		s.machines[m.ID] = m
		s.setState(m, s.stateOf(m, listing{})) // with Terraform, its job can start before its id is known
	}
}

func (s *state) launchReturned(l *launchInProgress, started launch.Started, err error) {
	delete(s.launches, l)
	m := s.machines[l.machine]
	_, bootFailed := errors.AsType[*launch.BootError](err)
	bootFailed = bootFailed || errors.Is(err, launch.ErrRunnerGone)
	if m != nil && started.Price != nil {
		m.hourly = started.Price
	}
	switch {
	case err == nil && m != nil && m.state == Starting:
		m.updated = s.now
		s.setState(m, Idle)
		return
	case err == nil:
		return
	case m != nil && (m.retiring || m.Ended == ending.Idle || s.started[m.Runner] != nil): // it was not needed, or was quick
		return
	}

	s.log.Error("launch failed", "error", err.Error())
	if m != nil && m.state == Starting {
		m.updated, m.retiring = s.now, !bootFailed // so that a refusal does not count as a failed boot
		s.setState(m, Lost)
		m.retiring = false
	}
	if bootFailed {
		s.lastBootFailure = err.Error()
		return
	}
	s.backOffs.refusals.fail(l.began, s.now)
	s.backOffs.refusedFor, s.lastRefusal = reasonOf(err), err.Error()
}

func reasonOf(err error) status.Reason {
	refusal, refused := errors.AsType[*launch.PoolRefusal](err)
	switch {
	case refused && refusal.Quota:
		return status.Quota
	case refused && refusal.NoCapacity:
		return status.NoCapacity
	case errors.Is(err, budget.ErrReached):
		return status.Budget
	}
	return status.Error
}

// allowance is the budgets that a pool's machines must fit.
func (c *Controller) allowance(p Pool) budget.Allowance {
	a := c.opts.Allowance
	a.Scope, a.Pool, a.PoolUSD = c.opts.Scope, p.Name, p.BudgetUSD
	return a
}

// weighBudget notes how many more machines the budget allows, so that no more jobs are assigned than can be served.
func (p *poolRunner) weighBudget(ctx context.Context) {
	var (
		allowance budget.Allowance
		launcher  *launch.PoolLauncher
		room      *int
	)
	p.locked(func(s *state) { allowance, launcher = p.allowance(s.Pool), s.plan.launcher })
	if allowance.IsSet() && launcher != nil {
		room = new(launcher.Room(ctx, allowance))
	}
	p.locked(func(s *state) { s.budgetRoom = room })
}
