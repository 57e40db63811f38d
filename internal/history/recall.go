package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/runner"
)

// EC2 can drop a terminated machine's tags well before it drops the machine, and the machine's retries are among them.
// So they are recalled from an earlier pass, or from the ledger.

// retriesLast is how long after a machine's end the ledger keeps its retries: a weekend, but not until the run is forgotten.
const retriesLast = 3 * 24 * time.Hour

// recalledMachine is an ended machine with retries, as the ledger remembers it.
type recalledMachine struct {
	cloud.Machine
	// consoleIsFinal is set where EC2 has no more to add to console, which may be nil.
	consoleIsFinal bool
	console        *ledger.Console
}

func (u *ledgerUpdate) recalled() (machines []recalledMachine) {
	for _, g := range u.gone {
		if (g.listed == nil || !g.listed.Managed()) && u.mayBeRetried(g) {
			machines = append(machines, recalledMachine{*g.machine(), g.listed == nil || g.End.Examined, g.End.Console})
		}
	}
	return machines
}

// mayBeRetried is false for a machine that a call ended for a reason that nobody recorded, since that may have been a stop.
func (u *ledgerUpdate) mayBeRetried(g *endedEntry) bool {
	m := g.machine()
	return ending.HasRetries(m) && (!m.TagsLost || !ending.ByHand(m)) && u.pass.Now().Sub(g.End.At) < retriesLast
}

// awaitsRetry reports whether a later pass may need the entry. A pass does not read closed ones.
func (u *ledgerUpdate) awaitsRetry(g *endedEntry) bool {
	succeeded := g.End.AllJobs && !slices.ContainsFunc(g.End.Jobs, func(j ledger.Job) bool { return j.Conclusion != runner.Success })
	return u.mayBeRetried(g) && !succeeded && !u.result.Decided[g.ID]
}

// addRecalled lists the machines beside EC2's, unless the pass knows them already.
func (p *Pass) addRecalled(machines []recalledMachine) {
	p.recorded = map[string]*ledger.Console{}
	var unknown []cloud.Machine
	for _, m := range machines {
		if slices.ContainsFunc(p.Listed, func(listed cloud.Machine) bool { return listed.ID == m.ID }) {
			continue
		}
		unknown = append(unknown, m.Machine)
		if m.consoleIsFinal {
			p.recorded[m.ID] = m.console
		}
	}
	p.Add(unknown...)
}

// recordMemory holds, by id, the machines with retries that earlier passes of one process saw.
type recordMemory struct {
	mu       sync.Mutex
	machines map[string]cloud.Machine
}

// recall returns the remembered machines that have lost their tags, with what
// EC2 still says about them, and remembers those that are listed.
func (r *recordMemory) recall(ctx context.Context, aws *ec2.Client, listed []cloud.Machine) ([]cloud.Machine, error) {
	r.mu.Lock()
	missing := maps.Clone(r.machines)
	r.mu.Unlock()
	remembered := map[string]cloud.Machine{}
	for _, m := range listed {
		if delete(missing, m.ID); ending.HasRetries(&m) {
			remembered[m.ID] = m
		}
	}

	found, err := aws.Reread(ctx, slices.SortedFunc(maps.Values(missing), func(a, b cloud.Machine) int { return cmp.Compare(a.ID, b.ID) })...)
	if err != nil {
		maps.Copy(remembered, missing)
	}
	var recalled []cloud.Machine
	for _, now := range found.Machines {
		// If it was last seen running, its ended tag was never read. So skip it if an API call ended it, which may have been a stop.
		if m := missing[now.ID]; now.Gone() && (m.Gone() || now.StateReason != cloud.TerminatedByCall) {
			m.State, m.StateReason, m.StateMessage, m.Halted = now.State, now.StateReason, now.StateMessage, now.Halted
			recalled, remembered[m.ID] = append(recalled, m), m
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.machines = remembered
	return recalled, err
}
