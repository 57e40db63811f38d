package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	ledgerReadTimeout = 30 * time.Second
	// ledgerWriteTimeout bounds each of the steps that write. What a step leaves, the next pass does.
	ledgerWriteTimeout = 2 * time.Minute

	// forgottenAfter is how long after it was seen running a machine that EC2 does not list counts as ended.
	// EC2 can be slow to list a new machine, and keeps an ended one for about an hour.
	forgottenAfter = 30 * time.Minute
	// maxLookups bounds the machines about which one step asks GitHub, so that a backlog cannot spend its quota.
	maxLookups = 100
)

// ledgerUpdate is one pass's work on the ledger. It begins after the pass's last termination.
type ledgerUpdate struct {
	ledger   *ledger.Ledger
	pass     *Pass           // only its settings and clients may be touched before passDone
	result   Result          // from passDone
	listed   []cloud.Machine // as the pass listed them
	listedAt time.Time
	ended    map[string]bool // by the pass
	found    Findings

	index    *ledger.Index
	stored   map[string]ledger.Entry // unclosed, apart from those of running machines that have not changed
	gone     []*endedEntry           // unclosed, and ended before the pass; oldest first
	searched searchedRuns

	hasRead, done chan struct{}
	passDone      chan Result
}

func newLedgerUpdate(book *ledger.Ledger, p *Pass) *ledgerUpdate {
	u := &ledgerUpdate{
		ledger: book, pass: p, listed: slices.Clone(p.Listed), listedAt: p.ListedAt, ended: map[string]bool{},
		hasRead: make(chan struct{}), done: make(chan struct{}), passDone: make(chan Result, 1),
	}
	for _, m := range p.Judged {
		u.ended[m.Machine.ID] = m.Outcome.Ended && !p.DryRun
	}
	return u
}

// isOurs reports whether the pass looks after the machine.
func (u *ledgerUpdate) isOurs(m cloud.Machine) bool {
	_, ours := u.pass.ScopeOf(&m)
	return ours && slices.Contains(u.pass.Regions, m.Region)
}

// read finds the machines that have ended and are not closed.
func (u *ledgerUpdate) read(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, ledgerReadTimeout)
	defer cancel()
	if u.index, err = u.ledger.Index(ctx); err != nil {
		return err
	}
	listed := map[string]*cloud.Machine{}
	for i := range u.listed {
		listed[u.listed[i].ID] = &u.listed[i]
	}
	u.stored, err = u.index.Unclosed(ctx, func(id string) bool {
		m := listed[id]
		return m != nil && (!u.isOurs(*m) || !m.Gone() && !u.ended[id] && u.index.IsCurrent(ledger.SeenAt(m, u.listedAt)))
	})
	if err != nil {
		return err
	}
	for _, skipped := range u.index.Skipped {
		u.found.NoteError(&skipped)
	}

	for id, m := range listed {
		if m.Gone() && u.isOurs(*m) && !u.index.IsClosed(id) {
			u.addGone(ledger.Merge(u.stored[id], ledger.FromMachine(m)), m)
		}
	}
	u.lookUp(ctx, listed)
	slices.SortFunc(u.gone, func(a, b *endedEntry) int { return cmp.Or(a.Launched.Compare(b.Launched), cmp.Compare(a.ID, b.ID)) })
	return nil
}

// lookUp asks by id for the machines that were not listed, since a terminated one loses its tags long before EC2 forgets it.
func (u *ledgerUpdate) lookUp(ctx context.Context, listed map[string]*cloud.Machine) {
	var unlisted []cloud.Machine
	for _, id := range slices.Sorted(maps.Keys(u.stored)) {
		if e := u.stored[id]; listed[id] == nil && u.isOurs(e.Machine()) {
			unlisted = append(unlisted, e.Machine())
		}
	}
	found, err := u.pass.Cloud.Reread(ctx, unlisted...)
	u.found.Problem(err)
	for _, m := range unlisted {
		e := u.stored[m.ID]
		switch latest, known := found.ByID(m.ID); {
		case latest.Gone():
			u.addGone(e, &latest)
		case !known && found.Unread[m.Region] == nil && (e.End != nil || u.pass.Now().Sub(e.Alive) > forgottenAfter):
			u.addGone(e, nil)
		}
	}
}

func (u *ledgerUpdate) addGone(e ledger.Entry, listed *cloud.Machine) {
	u.gone = append(u.gone, &endedEntry{Entry: e.Ended(ledger.Evidence{Machine: listed}, u.pass.Now()), listed: listed, isNew: e.End == nil})
}

// write records what cannot be learned later first, and gives up at the ledger's first failure.
func (u *ledgerUpdate) write(ctx context.Context) error {
	for _, step := range []func(context.Context) error{u.recordEnds, u.recordRunning, u.examineEnded, u.rollUp} {
		limited, cancel := context.WithTimeout(ctx, ledgerWriteTimeout)
		err := step(limited)
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}

// rollUp goes by EC2's clock alone. Ours may be ahead, and the roll-up of an unfinished day would hide the rest of it.
func (u *ledgerUpdate) rollUp(ctx context.Context) error {
	if !u.pass.Answered {
		return nil
	}
	return u.index.RollUp(ctx, u.pass.Now())
}

// recordEnds leaves a machine that EC2 has forgotten to examineEnded, since it may only be in another account.
func (u *ledgerUpdate) recordEnds(ctx context.Context) error {
	var entries []ledger.Entry
	for _, g := range u.gone {
		if g.isNew && g.listed != nil {
			entries = append(entries, g.Entry)
		}
	}
	now := u.pass.Now()
	for _, m := range u.pass.Judged {
		if !m.Outcome.Ended || m.Adopted() {
			continue
		}
		v := ledger.Evidence{
			Machine: m.Machine, Terminated: m.Outcome.At, Reason: m.Outcome.Reason,
			LastWorked: m.LastWorked(cmp.Or(m.Outcome.At, now)), Console: u.pass.saved[m.Machine.ID].text,
		}
		for _, job := range []*runner.Job{m.Last, m.Working} {
			if job != nil {
				v.Jobs = append(v.Jobs, *job)
			}
		}
		e := ledger.Merge(u.stored[m.Machine.ID], ledger.FromMachine(m.Machine)).Ended(v, now)
		e.End.Cause = string(m.Cause)
		entries = append(entries, e)
	}
	ledger.AddPrices(ctx, u.pass.Cloud, entries)
	return u.ledger.Record(ctx, now, ledger.Ending, entries...)
}

// recordRunning writes the machines that are new to the ledger, stopped or overdue, or whose deadline, hold, run or claim has changed.
func (u *ledgerUpdate) recordRunning(ctx context.Context) error {
	var entries []ledger.Entry
	for _, m := range u.pass.Judged {
		e := ledger.SeenAt(m.Machine, u.listedAt)
		e.Hourly = u.result.Prices.Of(m.Machine.Offer())
		if !m.Adopted() && !u.ended[e.ID] && !u.index.IsCurrent(e) {
			entries = append(entries, ledger.Merge(u.stored[e.ID], e))
		}
	}
	asking, cancel := context.WithTimeout(ctx, ledgerWriteTimeout/2)
	defer cancel()
	ledger.AddPrices(asking, u.pass.Cloud, entries)
	errs := make([]error, min(len(entries), maxLookups))
	pace.Each(len(errs), func(i int) { errs[i] = u.addOrigins(asking, &entries[i]) })
	u.found.NoteError(cmp.Or(errs...))
	return u.ledger.Record(ctx, u.pass.Now(), ledger.Seen, entries...)
}
