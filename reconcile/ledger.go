package reconcile

import (
	"context"
	"slices"
	"sync"
	"time"
)

// bookkeeper runs each pass's update of the ledger on a goroutine of its own, one at a time.
// So a slow ledger can fall behind the passes, and never holds one up. A nil bookkeeper does nothing.
type bookkeeper struct {
	mu       sync.Mutex
	current  *ledgerUpdate     // nil unless one is under way
	recalled []recalledMachine // as last read
	problems []error           // of the last update; they stand until one succeeds
	untold   Report            // notes and lost jobs that no pass has returned yet
}

// begin returns nil while an earlier pass's update is still under way.
func (b *bookkeeper) begin(ctx context.Context, opts Options, p pass) *ledgerUpdate {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current != nil {
		return nil
	}
	b.current = newLedgerUpdate(opts, p)
	go b.run(ctx, b.current)
	return b.current
}

func (b *bookkeeper) run(ctx context.Context, u *ledgerUpdate) {
	defer close(u.done)
	err := u.read(ctx)
	b.mu.Lock()
	b.recalled = u.recalled()
	b.mu.Unlock()
	close(u.hasRead)

	if result := <-u.passOver; err == nil && !result.DryRun {
		err = u.write(ctx, result)
	}
	u.report.problem(err)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current, b.problems = nil, u.report.Problems
	b.untold.Notes, b.untold.Runs = append(b.untold.Notes, u.report.Notes...), append(b.untold.Runs, u.report.Runs...)
}

// recall returns the ended machines whose retries only the ledger still knows.
func (b *bookkeeper) recall(u *ledgerUpdate, nextPass time.Time) []recalledMachine {
	if b == nil {
		return nil
	}
	if u != nil && nextPass.IsZero() {
		<-u.hasRead
	} else if u != nil {
		waitFor(u.hasRead, time.Until(nextPass)/2) // the other half is for retries and rescues
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.recalled
}

// finish lets the update write, waits for it until the next pass is due, and adds what is known by then to the report.
func (b *bookkeeper) finish(u *ledgerUpdate, report *Report, nextPass time.Time) {
	if u != nil {
		u.passOver <- Report{DryRun: report.DryRun, Machines: slices.Clone(report.Machines)}
		if nextPass.IsZero() {
			<-u.done
		} else {
			waitFor(u.done, time.Until(nextPass))
		}
	}
	b.tell(report)
}

// flush waits for an update that has outlasted its pass.
func (b *bookkeeper) flush(report *Report) {
	if b == nil {
		return
	}
	b.mu.Lock()
	u := b.current
	b.mu.Unlock()
	if u != nil {
		<-u.done
	}
	b.tell(report)
}

func (b *bookkeeper) tell(report *Report) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, err := range b.problems {
		report.problem(err)
	}
	for _, note := range b.untold.Notes {
		report.note(note)
	}
	report.Runs, b.untold = append(report.Runs, b.untold.Runs...), Report{}
}

func waitFor(event <-chan struct{}, patience time.Duration) {
	select {
	case <-event:
	case <-time.After(patience):
	}
}

// nextPass is when the caller will want another pass, and zero if it will not.
func (r *Reconciler) nextPass(began time.Time, f *fleet) time.Time {
	if r.opts.Interval == 0 {
		return time.Time{}
	}
	left := r.opts.Interval - time.Since(began)
	for _, m := range f.live {
		if m.action == Mark {
			left = min(left, m.due.Sub(f.now()))
		}
	}
	return time.Now().Add(left)
}
