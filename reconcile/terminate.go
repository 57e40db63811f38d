package reconcile

import (
	"context"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
)

// terminator hands the machines that the rules would end to the ender.
type terminator struct {
	fleet      *fleet
	assessor   assessor
	ender      *ending.Ender
	postmortem *postmortem
}

func (t terminator) endExpiredOrStopped(ctx context.Context, machines []*machineState) {
	t.retire(ctx, machines, func(m *machineState) { m.decision, _ = decideByEC2(&m.Reading, t.fleet.now()) })
}

// endUnused ends at most limit machines, oldest first. A machine that
// a full reading shows to be in use gives its turn to the next.
func (t terminator) endUnused(ctx context.Context, limit int) {
	queue := t.fleet.where(func(m *machineState) bool { return m.toTerminate() && !m.reason.restsOnEC2() })
	t.postmortem.readLastConsoles(ctx, queue)
	for _, m := range queue {
		m.action, m.Partial = Defer, m.Partial || t.needsFullRead(m)
	}
	// Only machines that have expired or stopped since endExpiredOrStopped still have the action End.
	expiredOrStopped := t.fleet.where((*machineState).toTerminate)
	for _, m := range expiredOrStopped {
		m.Unknown = nil // a failure of GitHub's does not concern them
	}
	for remaining := max(limit, 0); remaining > 0 && len(queue) > 0 || len(expiredOrStopped) > 0; expiredOrStopped = nil {
		batch := atMost(remaining, queue)
		queue, remaining = queue[len(batch):], 0
		t.retire(ctx, append(expiredOrStopped, batch...), func(m *machineState) { t.assessor.applyRules(m) })
		for _, m := range batch {
			if m.action != End && m.reason != Unknown {
				remaining++
			}
		}
	}
}

func (t terminator) needsFullRead(m *machineState) bool {
	return ending.MayHaveJustBeenStopped(&m.Reading, t.fleet.listedAt) || m.reason == Quiet || m.Online() && !m.OnlyJobIsOver()
}

func (t terminator) retire(ctx context.Context, machines []*machineState, decide func(*machineState)) {
	orders := make([]ending.Order, len(machines))
	for i, m := range machines {
		orders[i] = ending.Order{Reading: &m.Reading, Reason: func() string {
			if decide(m); m.action != End {
				return ""
			}
			// Somebody stopped it before it expired. Recording the deadline would earn its job a retry.
			if m.Machine.State == cloud.Stopped && m.reason == Expired && !m.Machine.HoldUntil.After(t.fleet.now()) {
				return ending.Stopped
			}
			return string(m.reason)
		}}
	}
	for i, outcome := range t.ender.Retire(ctx, orders, ending.ForReconciler) {
		m := machines[i]
		m.ended, m.deregistered, m.err = outcome.Ended, outcome.Deregistered, outcome.Err
		m.endedAt, m.endedFor = outcome.At, outcome.Reason
		if outcome.KeptBy.Has(ending.Unknown) {
			m.decision = keep(Unknown)
		} else if outcome.KeptBy != ending.Free {
			m.decision, m.refusal = keep(Working), "a job arrived just now: GitHub refused to remove its runner"
		}
	}
}
