package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/runner"
)

// maxRecordedAccounts bounds the answer for a label, which a year's machines can share.
const maxRecordedAccounts = 50

// fromLedger explains the matching machines that EC2 no longer lists with their tags, in any scope and region.
func (e explainer) fromLedger(ctx context.Context, book *ledger.Ledger, q query) (accounts []Account) {
	if book == nil {
		return nil
	}
	listed := map[string]bool{}
	for _, m := range e.fleet.live {
		if listed[m.Machine.ID] = true; q.text == m.Machine.ID || q.text == m.Machine.Runner {
			return nil // no other machine can match
		}
	}
	found, skipped, err := book.Find(ctx, e.fleet.now(), func(entry *ledger.Entry) bool {
		return !listed[entry.ID] && (q.matches(evidence.Ours(new(entry.Machine()), entry.RunnerScope())) || q.hadJobOn(entry))
	})
	e.report.problem(err)
	for _, s := range skipped {
		e.report.noteError(&s)
	}
	if older := len(found) - maxRecordedAccounts; older > 0 && q.run.ID == 0 {
		e.report.note(fmt.Sprintf("the ledger has %d older machines that match: ask by id, or by a run's URL", older))
		found = found[older:]
	}
	for i := range found {
		accounts = append(accounts, recordedAccount(&found[i], e.fleet.now()))
		if end := found[i].End; end != nil && len(end.Jobs) > 0 { // so GitHub's half of the story need not be told
			e.fleet.listed = append(e.fleet.listed, found[i].Machine())
		}
	}
	return accounts
}

// hadJobOn still finds a run's machines once GitHub has deleted the run.
func (q query) hadJobOn(entry *ledger.Entry) bool {
	return q.run.ID != 0 && q.attempt == 0 && entry.End != nil && slices.ContainsFunc(entry.End.Jobs, func(job ledger.Job) bool {
		run, _, _ := runner.ParseRunURL(job.URL)
		return run == q.run
	})
}

func recordedAccount(entry *ledger.Entry, now time.Time) Account {
	m := machineOf(entry)
	a := Account{Verdict: Verdict{Machine: *m, Cost: cloud.Cost{Hourly: entry.Hourly}}, FromLedger: true, Timeline: recordedTimeline(entry)}
	totals := ledger.TotalsOf(entry, now)
	if a.Estimated = totals.Estimated > 0; entry.Hourly != nil {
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
	a.Reason, a.Cause, a.Detail = Reason(end.Reason), Cause(end.Cause), "nobody saw how before EC2 forgot it"
	if end.StateReason != "" || end.Reason != "" {
		a.Detail = ender(m, a.Cause)
	}
	if c := end.Console; c != nil {
		a.GuardReason, a.GuardDetail, a.ConsoleTail = c.GuardReason, c.GuardDetail, c.Lines
	}
	return a
}

func recordedTimeline(entry *ledger.Entry) []Event {
	events := []Event{{entry.Launched, "launched"}, {entry.Online, "runner online"}}
	if end := entry.End; end == nil {
		events = append(events, Event{entry.Alive, "last recorded as running"}, Event{entry.Deadline, "deadline"})
	} else {
		for _, job := range end.Jobs {
			ended := jobEnding(runner.Job{Name: job.Name, Conclusion: job.Conclusion})
			events = append(events, Event{job.Started, fmt.Sprintf("job %q started", job.Name)}, Event{job.Completed, ended})
		}
		what := string(cloud.Terminated)
		if end.Estimated {
			what += " (estimated)"
		}
		events = append(events, Event{end.At, what})
	}
	events = slices.DeleteFunc(events, func(e Event) bool { return e.At.IsZero() })
	slices.SortStableFunc(events, func(a, b Event) int { return a.At.Compare(b.At) })
	return events
}
