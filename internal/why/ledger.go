package why

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

// maxRecordedAccounts bounds the answer for a label, which a year's machines can share.
const maxRecordedAccounts = 50

// fromLedger explains the matching machines that EC2 no longer lists with their tags, in any scope and region.
func (e explainer) fromLedger(ctx context.Context, q query, judged []reconcile.Verdict) (accounts []Account) {
	if e.Ledger == nil {
		return nil
	}
	listed := map[string]bool{}
	for _, m := range judged {
		listed[m.Machine.ID] = true
		if q.Name == m.Machine.ID || q.Name == m.Machine.Runner {
			return nil // no other machine can match
		}
	}
	found, skipped, err := e.Ledger.Find(ctx, e.Now(), func(entry *ledger.Entry) bool {
		return !listed[entry.ID] && (q.matches(evidence.Ours(new(entry.Machine()), runner.Scope{})) || q.hadJobOn(entry))
	})
	e.Problem(err)
	for _, s := range skipped {
		e.NoteError(&s)
	}
	if older := len(found) - maxRecordedAccounts; older > 0 && q.Run.ID == 0 {
		e.Note(fmt.Sprintf("the ledger has %d older machines that match: ask by id, or by a run's URL", older))
		found = found[older:]
	}
	for i := range found {
		accounts = append(accounts, recordedAccount(&found[i], e.Now()))
		if end := found[i].End; end != nil && len(end.Jobs) > 0 { // so GitHub's half of the story need not be told
			e.Listed = append(e.Listed, found[i].Machine())
		}
	}
	return accounts
}

// hadJobOn finds the machines that a run shared with others, even once GitHub has deleted the run.
func (q query) hadJobOn(entry *ledger.Entry) bool {
	isRun := func(url string) bool {
		return q.Run.ID != 0 && q.attempt == 0 && runner.ParseRunURL(url).RunRef == q.Run
	}
	return slices.ContainsFunc(entry.Handovers, func(h ledger.Handover) bool { return isRun(h.Run) }) ||
		entry.End != nil && slices.ContainsFunc(entry.End.Jobs, func(job ledger.Job) bool { return isRun(job.URL) })
}

func recordedAccount(entry *ledger.Entry, now time.Time) Account {
	m := new(entry.Machine())
	a := Account{Verdict: reconcile.Verdict{Machine: *m, Cost: cloud.Cost{Hourly: entry.Hourly}}, FromLedger: true, Timeline: recordedTimeline(entry)}
	totals := ledger.TotalsOf(entry, now)
	a.Estimated = totals.Estimated > 0
	if entry.Hourly != nil {
		a.Cost.SoFar = &totals.Cost.USD
	}
	if entry.Hourly != nil && totals.WasteUnknown == 0 {
		a.Cost.Wasted = new(totals.Wasted.Sum())
	}
	end := entry.End
	if end == nil {
		a.Machine.State, a.Detail = "", "no end is recorded, and EC2 does not list it in these scopes and regions"
		return a
	}
	a.Reason, a.Cause, a.Detail = reconcile.Reason(end.Reason), history.Cause(end.Cause), "nobody saw how before EC2 forgot it"
	if end.StateReason != "" || end.Reason != "" {
		a.Detail = history.EndedBy(m, a.Cause)
	}
	if c := end.Console; c != nil {
		a.GuardReason, a.GuardDetail, a.ConsoleTail = c.GuardReason, c.GuardDetail, c.Lines
	}
	return a
}
