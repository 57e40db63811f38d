package history

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// A Keeper remembers ended machines from pass to pass, and writes the ledger. It runs each pass's update of the ledger on
// a goroutine of its own, one at a time. So a slow ledger can fall behind the passes, and never holds one up.
type Keeper struct {
	Ledger *ledger.Ledger // nil where there is none
	memory recordMemory

	mu       sync.Mutex
	current  *ledgerUpdate     // nil unless one is under way
	recalled []recalledMachine // as last read
	pending  Findings          // its problems stand until an update succeeds
}

// Findings are what updates of the ledger have to add to a report.
type Findings struct {
	report.Remarks
	// Lost are the jobs that their machine's end cut off, and that have no retries.
	Lost []LostJob
}

// A LostJob is a job, and what became of its machine.
type LostJob struct {
	Job   runner.Job
	Cause Cause
}

// A Result is what the ledger needs of the rest of a pass.
type Result struct {
	Prices cloud.Prices
	// Decided tells, by id, whether no later pass needs the machine for a retry.
	Decided map[string]bool
}

// Recall adds to the pass the ended machines whose retries EC2 has forgotten. The pass must then call finish, which lets
// the ledger be written. Neither waits beyond nextPass, unless that is zero.
func (k *Keeper) Recall(ctx context.Context, p *Pass, nextPass time.Time) (finish func(Result) Findings) {
	u := k.begin(ctx, p)
	remembered, err := k.memory.recall(ctx, p.Cloud, p.Listed)
	p.Problem(err)
	p.Listed = slices.Concat(p.Listed, remembered)
	if u != nil {
		waitFor(u.hasRead, nextPass, 0.5) // the other half is for retries and rescues
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	p.addRecalled(k.recalled)
	return func(result Result) Findings {
		if u != nil {
			u.passDone <- result
			waitFor(u.done, nextPass, 1)
		}
		return k.takeFindings()
	}
}

// begin returns nil without a ledger, and while an earlier pass's update is still under way.
func (k *Keeper) begin(ctx context.Context, p *Pass) *ledgerUpdate {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.Ledger == nil || k.current != nil {
		return nil
	}
	k.current = newLedgerUpdate(k.Ledger, p)
	go k.run(ctx, k.current)
	return k.current
}

func (k *Keeper) run(ctx context.Context, u *ledgerUpdate) {
	defer close(u.done)
	err := u.read(ctx)
	k.mu.Lock()
	k.recalled = u.recalled()
	k.mu.Unlock()
	close(u.hasRead)

	u.result = <-u.passDone
	if err == nil && !u.pass.DryRun {
		err = u.write(ctx)
	}
	u.found.Problem(err)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.current, k.pending.Problems = nil, u.found.Problems
	k.pending.Notes, k.pending.Lost = append(k.pending.Notes, u.found.Notes...), append(k.pending.Lost, u.found.Lost...)
}

// Flush waits for an update that has outlasted its pass.
func (k *Keeper) Flush() Findings {
	k.mu.Lock()
	u := k.current
	k.mu.Unlock()
	if u != nil {
		<-u.done
	}
	return k.takeFindings()
}

func (k *Keeper) takeFindings() Findings {
	k.mu.Lock()
	defer k.mu.Unlock()
	found := k.pending
	k.pending.Notes, k.pending.Lost = nil, nil
	return found
}

// waitFor waits for that share of the time until the deadline at most, and without limit for a zero deadline.
func waitFor(event <-chan struct{}, deadline time.Time, share float64) {
	var timeout <-chan time.Time
	if !deadline.IsZero() {
		timeout = time.After(time.Duration(share * float64(time.Until(deadline))))
	}
	select {
	case <-event:
	case <-timeout:
	}
}
