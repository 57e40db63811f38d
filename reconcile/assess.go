package reconcile

import (
	"context"
	"slices"
	"sync"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
)

// A backlog must not spend GitHub's quota before anything has been ended. So a pass reads
// the runs of only so many machines, oldest first, and judges the rest by the lists alone.
const (
	minSuspectsRead = 100 // of those that the lists alone would end; or Policy.MaxTerminations, if more
	maxOthersRead   = 300
)

// assessAll gathers the evidence on each machine, and applies the rules.
func (p pass) assessAll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var (
		cpu    map[string][]cloud.CPUSample
		cpuErr error
		reads  sync.WaitGroup
	)
	reads.Go(func() { cpu, cpuErr = p.readCPU(ctx) })
	// A scope with no machines is read too: it may hold dead registrations, and lost access should show.
	for _, scope := range p.Scopes {
		reads.Go(func() { _, _ = p.Observer.Runners(ctx, scope) })
	}
	p.matchByUserData(ctx)
	p.Observer.ReadOwnRuns(ctx, p.worthReading(p.Observer.ReadFleet(ctx, readingsOf(p.fleet.live))))
	reads.Wait()

	p.Problem(cpuErr)
	for _, scope := range p.Scopes {
		_, err := p.Observer.Runners(ctx, scope)
		p.Problem(err)
	}
	for _, m := range p.fleet.live {
		m.cpu = cpu[m.Machine.ID]
		if !m.outcome.Ended && m.err == nil {
			p.applyRules(m)
		}
	}
}

func (p pass) worthReading(unsettled []*evidence.Reading) []*evidence.Reading {
	var suspects, others []*evidence.Reading
	for _, r := range unsettled {
		if d := decide(snapshot{Reading: *r}, p.opts.Policy, p.Now()); d.action == End && !d.reason.restsOnEC2() {
			suspects = append(suspects, r)
		} else {
			others = append(others, r)
		}
	}
	return slices.Concat(lo.Take(suspects, max(p.opts.Policy.MaxTerminations, minSuspectsRead)), lo.Take(others, maxOthersRead))
}

func (p pass) readCPU(ctx context.Context) (map[string][]cloud.CPUSample, error) {
	if !p.opts.Policy.watchesCPU() {
		return nil, nil
	}
	now := p.Now()
	oldEnough := p.fleet.where(func(m *machineState) bool {
		return !m.outcome.Ended && now.Sub(m.Machine.Created) >= p.opts.Policy.MinCPUFor
	})
	return p.Cloud.CPU(ctx, machinesOf(oldEnough), now.Add(-p.opts.Policy.MinCPUFor-cpuLag-cloud.CPUPeriod))
}

// applyRules decides, and prepares the machine's next reading.
func (p pass) applyRules(machines ...*machineState) {
	for _, m := range machines {
		now := p.Now()
		m.decision = decide(m.snapshot, p.opts.Policy, now)
		if m.markedAs(Idle, now) {
			m.IdleFrom = now.Add(-m.stretched(m.idleTimeout(p.opts.Policy)))
		}
	}
}
