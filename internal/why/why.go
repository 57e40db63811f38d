// Package why tells the story of a machine, or of a run's machines, for `runnerctl why`.
package why

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/reconcile"
)

const consoleTailLines = 15

// Account is the story of one machine.
type Account struct {
	// For a machine that is gone, Action is empty and Reason is what its ender recorded, if anything.
	reconcile.Verdict
	Timeline Timeline
	Checks   ec2.StatusChecks

	FromLedger bool // EC2 no longer lists it with its tags
	Estimated  bool // its end, and so its cost

	GuardReason string // why the guard powered it off; empty if it has not
	GuardDetail string
	Usage       string   // what its last job used, as that job's log has it; empty if the console does not say
	LastWords   []string // the runner's last output, as the guard saved it
	ConsoleTail []string
}

// Explanation is the result of Explain.
type Explanation struct {
	At       time.Time
	Accounts []Account // oldest first; none where nothing matched
	// Jobs are those of the run in question that ran on machines which EC2 has forgotten.
	Jobs    []JobAccount
	Waiting []status.WaitingJob // the jobs of that run, or of that pool, that are queued
	Pools   []status.PoolReport // the pool in question
	// OtherScopes have machines that match, and were not asked about.
	OtherScopes []string
	report.Remarks
}

// Explain explains the machines that an instance id, a runner name, a label, a pool or a
// run's URL or id stands for. Once EC2 has forgotten them the ledger answers,
// and without one a run's URL still gives GitHub's half of the story. It changes nothing.
func Explain(ctx context.Context, r *reconcile.Reconciler, text string) Explanation {
	e := explainer{r.Inspect(ctx)}
	q := e.parseQuery(ctx, text)
	var otherScopes []string
	for i := range e.Listed {
		m := &e.Listed[i]
		switch scope, ours := e.ScopeOf(m); {
		case ours || !q.matches(evidence.Ours(m, scope)):
		case m.Managed():
			otherScopes = append(otherScopes, m.Scope)
			e.Note(fmt.Sprintf("%s belongs to %s: name that with --repo or --org", m.ID, m.Scope))
		default:
			e.Note(m.ID + " was launched by a later runnerctl: upgrade to explain it")
		}
	}
	verdicts, readings := e.Judge(ctx, q.matches)
	accounts := e.fromLedger(ctx, q, verdicts)
	if len(verdicts) == 0 && !slices.ContainsFunc(accounts, func(a Account) bool { return a.Machine.Gone() }) {
		if a, found := e.untagged(ctx, q); found {
			accounts = []Account{a} // EC2 knows of an end that the ledger lacks
		}
	}
	for i, verdict := range verdicts {
		accounts = append(accounts, e.account(ctx, readings[i], verdict))
	}
	slices.SortStableFunc(accounts, func(a, b Account) int { return a.Machine.Created.Compare(b.Machine.Created) })
	jobs := e.jobsOfForgottenMachines(ctx, q)
	pools, waiting := e.poolsAndTheirJobs(ctx, q)
	return Explanation{At: e.Now(), Accounts: accounts, Jobs: jobs, Waiting: waiting, Pools: pools, OtherScopes: otherScopes, Remarks: *e.Remarks}
}

// explainer gathers what Explain shows beyond a verdict.
type explainer struct{ reconcile.Inspection }

func (e explainer) account(ctx context.Context, r *evidence.Reading, v reconcile.Verdict) Account {
	m, end := r.Machine, history.EndOf(r)
	e.NoteError(e.Read(ctx, &end))
	if end.ConsoleBlank && m.Gone() && (m.Halted.IsZero() || e.Now().Sub(m.Halted) < console.BlankAfterEnd) {
		e.NoteError(history.ErrConsoleBlank)
	}
	log := end.Console
	a := Account{
		Verdict:     v,
		Timeline:    timeline(r),
		GuardReason: log.Reason,
		GuardDetail: log.Detail,
		LastWords:   log.LastWords,
		ConsoleTail: console.Tail(end.ConsoleText, consoleTailLines),
	}
	if log.Usage != nil {
		a.Usage = log.Usage.String()
	}
	// A job that is going well has got over whatever the console shows.
	if m.Gone() || v.Reason != reconcile.Working || !r.Online() {
		a.Cause = end.Cause()
	}
	if m.Gone() {
		a.Action, a.Reason, a.Due, a.Detail = "", reconcile.Reason(m.Ended), time.Time{}, history.EndedBy(m, a.Cause)
		return a
	}
	checks, err := e.Cloud.StatusChecks(ctx, *m)
	a.Checks = checks
	e.NoteError(err)
	return a
}
