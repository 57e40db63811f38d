package reconcile

import (
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/runner"
)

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
	return ending.HasRetries(m) && (m.Managed() || !ending.ByHand(m)) && u.opts.Cloud.Now().Sub(g.End.At) < retriesLast
}

// awaitsRetry reports whether a later pass may need the entry. A pass does not read closed ones.
func (u *ledgerUpdate) awaitsRetry(g *endedEntry) bool {
	succeeded := g.End.AllJobs && !slices.ContainsFunc(g.End.Jobs, func(j ledger.Job) bool { return j.Conclusion != runner.Success })
	return u.mayBeRetried(g) && !succeeded && !u.pass.retrier.decided[g.ID]
}

// addRecalled lists the machines beside EC2's, unless the pass knows them already.
func (f *fleet) addRecalled(machines []recalledMachine, named []runner.Scope) {
	for _, m := range machines {
		if !slices.ContainsFunc(f.listed, func(listed cloud.Machine) bool { return listed.ID == m.ID }) {
			m.Tags = m.LaunchTags()
			f.listed, f.recalled[m.ID] = append(f.listed, m.Machine), m
		}
	}
	if len(f.recalled) > 0 {
		f.scopes = expandScopes(named, f.listed)
	}
}
