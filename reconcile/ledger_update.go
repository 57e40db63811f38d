package reconcile

import (
	"cmp"
	"context"
	"errors"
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
	opts   Options
	pass   pass            // not to be touched before passOver
	listed []cloud.Machine // as the pass listed them
	ended  map[string]bool // by the pass
	report Report

	index  *ledger.Index
	stored map[string]ledger.Entry // unclosed, apart from those of running machines that have not changed
	gone   []*endedEntry           // unclosed, and ended before the pass; oldest first

	hasRead, done chan struct{}
	passOver      chan Report
}

func newLedgerUpdate(opts Options, p pass) *ledgerUpdate {
	u := &ledgerUpdate{
		opts: opts, pass: p, listed: slices.Clone(p.fleet.listed), ended: map[string]bool{},
		hasRead: make(chan struct{}), done: make(chan struct{}), passOver: make(chan Report, 1),
	}
	for _, m := range p.fleet.live {
		u.ended[m.Machine.ID] = m.ended && !opts.DryRun
	}
	return u
}

// isOurs reports whether the pass looks after the machine. A pattern's repositories need not have a listed machine.
func (u *ledgerUpdate) isOurs(m cloud.Machine) bool {
	return m.Managed() && slices.Contains(u.opts.Regions, m.Region) &&
		slices.ContainsFunc(expandScopes(u.opts.Scopes, []cloud.Machine{m}), func(s runner.Scope) bool { return s.String() == m.Scope })
}

// read finds the machines that have ended and are not closed.
func (u *ledgerUpdate) read(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, ledgerReadTimeout)
	defer cancel()
	if u.index, err = u.opts.Ledger.Index(ctx); err != nil {
		return err
	}
	listed := map[string]*cloud.Machine{}
	for i := range u.listed {
		listed[u.listed[i].ID] = &u.listed[i]
	}
	u.stored, err = u.index.Unclosed(ctx, func(id string) bool {
		m := listed[id]
		return m != nil && (!u.isOurs(*m) || !m.Gone() && !u.ended[id] && u.index.IsCurrent(ledger.FromMachine(m)))
	})
	if err != nil {
		return err
	}
	for _, skipped := range u.index.Skipped {
		u.report.noteError(&skipped)
	}

	for id, m := range listed {
		if m.Gone() && u.isOurs(*m) && !u.index.IsClosed(id) {
			u.addGone(ledger.Merge(u.stored[id], ledger.FromMachine(m)), m)
		}
	}
	unlisted := map[string][]string{}
	for id, e := range u.stored {
		if listed[id] == nil && u.isOurs(e.Machine()) {
			unlisted[e.Region] = append(unlisted[e.Region], id)
		}
	}
	for _, region := range slices.Sorted(maps.Keys(unlisted)) {
		u.lookUp(ctx, region, slices.Sorted(slices.Values(unlisted[region])))
	}
	slices.SortFunc(u.gone, func(a, b *endedEntry) int { return cmp.Or(a.Launched.Compare(b.Launched), cmp.Compare(a.ID, b.ID)) })
	return nil
}

// lookUp asks by id, since a terminated machine loses its tags long before EC2 forgets it.
func (u *ledgerUpdate) lookUp(ctx context.Context, region string, ids []string) {
	found, err := u.opts.Cloud.Find(ctx, []string{region}, ids)
	if u.report.problem(err); err != nil {
		return
	}
	for _, id := range ids {
		e, i := u.stored[id], slices.IndexFunc(found, func(m cloud.Machine) bool { return m.ID == id })
		switch {
		case i >= 0 && found[i].Gone():
			u.addGone(e, &found[i])
		case i < 0 && (e.End != nil || u.opts.Cloud.Now().Sub(e.Alive) > forgottenAfter):
			u.addGone(e, nil)
		}
	}
}

func (u *ledgerUpdate) addGone(e ledger.Entry, listed *cloud.Machine) {
	u.gone = append(u.gone, &endedEntry{Entry: e.Ended(ledger.Evidence{Machine: listed}, u.opts.Cloud.Now()), listed: listed, isNew: e.End == nil})
}

// write records what cannot be learned later first, and gives up at the ledger's first failure.
func (u *ledgerUpdate) write(ctx context.Context, result Report) error {
	for _, step := range []func(context.Context) error{
		u.recordEnds,
		func(ctx context.Context) error { return u.recordRunning(ctx, result.Machines) },
		u.examineEnded,
		u.rollUp,
	} {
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
	if !u.pass.fleet.answered {
		return nil
	}
	return u.index.RollUp(ctx, u.opts.Cloud.Now())
}

// recordEnds leaves a machine that EC2 has forgotten to examineEnded, since it may only be in another account.
func (u *ledgerUpdate) recordEnds(ctx context.Context) error {
	var entries []ledger.Entry
	for _, g := range u.gone {
		if g.isNew && g.listed != nil {
			entries = append(entries, g.Entry)
		}
	}
	now := u.opts.Cloud.Now()
	for _, m := range u.pass.fleet.where(func(m *machineState) bool { return m.ended && !m.Adopted() }) {
		v := ledger.Evidence{
			Machine: m.Machine, Terminated: m.endedAt, Reason: m.endedFor,
			LastWorked: m.LastWorked(cmp.Or(m.endedAt, now)), Console: u.pass.postmortem.lastConsoles[m.Machine.ID].text,
		}
		for _, job := range []*runner.Job{m.Last, m.Working} {
			if job != nil {
				v.Jobs = append(v.Jobs, *job)
			}
		}
		e := ledger.Merge(u.stored[m.Machine.ID], ledger.FromMachine(m.Machine)).Ended(v, now)
		e.End.Cause = string(m.cause)
		entries = append(entries, e)
	}
	ledger.AddPrices(ctx, u.opts.Cloud, entries)
	return u.opts.Ledger.Record(ctx, now, ledger.Ending, entries...)
}

// recordRunning writes the machines that are new to the ledger, or whose deadline, hold, run or claim has changed.
func (u *ledgerUpdate) recordRunning(ctx context.Context, verdicts []Verdict) error {
	var entries []ledger.Entry
	for _, v := range verdicts {
		e := ledger.FromMachine(&v.Machine)
		if e.Hourly, e.Alive = v.Cost.Hourly, u.pass.fleet.listedAt; !v.Adopted && !u.ended[e.ID] && !u.index.IsCurrent(e) {
			entries = append(entries, ledger.Merge(u.stored[e.ID], e))
		}
	}
	asking, cancel := context.WithTimeout(ctx, ledgerWriteTimeout/2)
	defer cancel()
	ledger.AddPrices(asking, u.opts.Cloud, entries)
	errs := make([]error, min(len(entries), maxLookups))
	pace.Each(len(errs), func(i int) { errs[i] = u.addOrigin(asking, &entries[i]) })
	u.report.noteError(cmp.Or(errs...))
	return u.opts.Ledger.Record(ctx, u.opts.Cloud.Now(), ledger.Seen, entries...)
}

// addOrigin names the workflow and the actor, where the machine's launcher has not.
func (u *ledgerUpdate) addOrigin(ctx context.Context, e *ledger.Entry) (err error) {
	run, _, found := runner.ParseRunURL(e.RunURL())
	if !found || e.Workflow != "" {
		return nil
	}
	e.Repo = cmp.Or(e.Repo, run.Repo.Name())
	if e.Workflow, e.Actor, err = u.opts.GitHub.RunOrigin(ctx, run); errors.Is(err, runner.ErrNotFound) {
		return nil
	}
	return err
}
