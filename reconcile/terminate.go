package reconcile

import (
	"context"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/ending"
)

func (p pass) endExpiredOrStopped(ctx context.Context, machines []*machineState) {
	p.retire(ctx, machines, func(m *machineState) { m.decision, _ = decideByEC2(&m.Reading, p.Now()) })
}

// endUnused ends at most Policy.MaxTerminations machines, oldest first. A machine that
// a full reading shows to be in use gives its turn to the next.
func (p pass) endUnused(ctx context.Context) {
	queue := p.fleet.where(func(m *machineState) bool { return m.toTerminate() && !m.reason.restsOnEC2() })
	p.SaveConsoles(ctx, machinesOf(queue))
	for _, m := range queue {
		m.action, m.NeedsFullRead = Defer, m.NeedsFullRead || p.needsFullRead(m)
	}
	// Only machines that have expired or stopped since endExpiredOrStopped still have the action End.
	expiredOrStopped := p.fleet.where((*machineState).toTerminate)
	for _, m := range expiredOrStopped {
		m.Unknown = nil // a failure of GitHub's does not concern them
	}
	for remaining := max(p.opts.Policy.MaxTerminations, 0); remaining > 0 && len(queue) > 0 || len(expiredOrStopped) > 0; expiredOrStopped = nil {
		batch := lo.Take(queue, remaining)
		queue, remaining = queue[len(batch):], 0
		p.retire(ctx, append(expiredOrStopped, batch...), func(m *machineState) { p.applyRules(m) })
		for _, m := range batch {
			if m.action != End && m.reason != Unknown {
				remaining++
			}
		}
	}
}

func (p pass) needsFullRead(m *machineState) bool {
	return ending.MayHaveJustBeenStopped(&m.Reading, p.ListedAt) || m.reason == Quiet || m.Online() && !m.OnlyJobIsOver()
}

func (p pass) retire(ctx context.Context, machines []*machineState, decide func(*machineState)) {
	orders := make([]ending.Order, len(machines))
	for i, m := range machines {
		orders[i] = ending.Order{Reading: &m.Reading, Reason: func() string {
			if decide(m); m.action != End {
				return ""
			}
			return string(m.reason)
		}}
	}
	for i, outcome := range p.ender.Retire(ctx, orders, ending.ForReconciler) {
		m := machines[i]
		m.outcome, m.err = outcome, outcome.Err
		if outcome.KeptBy.Has(ending.Unknown) {
			m.decision = keep(Unknown)
		} else if outcome.KeptBy != ending.Free {
			m.decision, m.refusal = keep(Working), "a job arrived just now: GitHub refused to remove its runner"
		}
	}
}
