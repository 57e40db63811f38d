package controller

import (
	"context"
	"errors"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/runner"
)

// renewalRetry is the pause after a renewal that was not made.
const renewalRetry = 15 * time.Second

func (p *poolRunner) startRenewal(ctx context.Context, m *machine, settings Pool) {
	m.acting = true
	listed := m.Machine
	p.work.Go(func() {
		renewed, err := p.renew(ctx, listed, settings)
		p.update(func(s *state) {
			m.acting = false
			if renewed {
				m.Claimed, m.updated, m.renewalFailed = s.now, s.now, false
				return
			}
			m.nextTry = s.now.Add(renewalRetry)
			if err != nil && ctx.Err() == nil && !m.renewalFailed {
				m.renewalFailed = true
				s.log.Warn("lease not renewed", "machine", m.ID, "error", err.Error())
			}
		})
	})
}

// renew reads the machine and its runner again, since a job's deadline must not move, and nor must one that `drain` has set.
func (p *poolRunner) renew(ctx context.Context, m cloud.Machine, settings Pool) (renewed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, ending.MaxAge)
	defer cancel()
	// A job can start at any time until the lease runs out, and is then owed its whole lifetime.
	deadline := p.now().Add(m.IdleTimeout + settings.Spec.MaxLifetime).Truncate(time.Second)
	if m.Market == cloud.CapacityBlock { // EC2 ends it with its block, whatever its tags say
		deadline = m.Deadline
	}
	if err := p.allowance(settings).Admit(ctx, budget.Ask{Offer: m.Offer(), Deadline: deadline, Runner: m.Runner}); err != nil {
		return false, err
	}
	found, err := p.opts.Cloud.Reread(ctx, m)
	m, listed := found.ByID(m.ID)
	if !listed || m.Gone() || m.Damage != nil || m.Run.ID != 0 || !m.Drain.IsZero() {
		return false, err
	}
	r, err := p.opts.GitHub.Runner(ctx, p.opts.Scope, m.RunnerID)
	if err != nil && !errors.Is(err, runner.ErrNotFound) {
		return false, err
	}
	idle := err == nil && r.Online() && !r.Busy
	if p.locked(func(s *state) { idle = idle && s.started[m.Runner] == nil }); !idle {
		return false, nil
	}
	err = p.opts.Cloud.RenewLease(ctx, m, deadline)
	return err == nil, err
}
