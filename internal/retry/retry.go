// Package retry runs again the jobs that lost their machine, and rescues those that wait for one that is gone.
// [Decide] is a pure function of the evidence.
package retry

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// Kind tells why a run is in the report.
type Kind string

// The kinds of run.
const (
	Failed   Kind = "failed"   // a job failed on a machine with retries, or a ledger shows that it lost its machine
	Stranded Kind = "stranded" // a job is queued for one of our labels, and nothing can take it
)

// Verdict says whether a run was run again, and why or why not.
type Verdict struct {
	Kind    Kind
	Run     runner.RunRef
	Attempt int
	Job     string
	Lost    bool // its machine's end cut the job off, or the job asked to be resumed
	Rerun   bool // in a dry run: it would have been
	Detail  string
	Err     error

	Due     time.Time // set while the answer waits for a console
	ongoing bool      // the run has not finished
}

// A Retrier looks after the runs of one pass.
type Retrier struct {
	*history.Pass
	Writes *rate.Limiter // paces the calls that change something at GitHub
	Rescue bool          // a stranded run is cancelled and run again
}

// RetryLostJobs runs again the jobs that lost their machine or asked to be
// resumed. GitHub's attempt number is the only counter, so there is none to lose.
// decided tells, by id, whether no later pass needs the machine.
func (r Retrier) RetryLostJobs(ctx context.Context) (verdicts []Verdict, decided map[string]bool) {
	decided = map[string]bool{}
	byRun := r.troubledRuns()
	for _, ref := range slices.SortedFunc(maps.Keys(byRun), runner.RunRef.Compare) {
		if !slices.ContainsFunc(byRun[ref], func(s evidence.Subject) bool { return s.Machine.Retries > 0 }) {
			continue
		}
		v, worthTelling := r.retry(ctx, ref, byRun[ref])
		for _, s := range byRun[ref] {
			if soFar, judged := decided[s.Machine.ID]; soFar || !judged {
				decided[s.Machine.ID] = v.Err == nil && v.Due.IsZero() && !v.ongoing
			}
		}
		r.Problem(v.Err)
		if worthTelling {
			verdicts = append(verdicts, v)
		}
	}
	r.noteLapsedRetries(ctx)
	return verdicts, decided
}

// troubledRuns groups our machines, live or not, by the runs that launched or claimed them.
// It leaves out runs whose machines all work or wait their turn, which keeps a large fleet cheap.
func (r Retrier) troubledRuns() map[runner.RunRef][]evidence.Subject {
	skipped := map[string]bool{}
	for _, m := range r.Judged {
		skipped[m.Machine.ID] = m.Untroubled
	}
	byRun := map[runner.RunRef][]evidence.Subject{}
	for i := range r.Listed {
		if scope, ours := r.ScopeOf(&r.Listed[i]); ours {
			s := evidence.Ours(&r.Listed[i], scope)
			for _, run := range slices.Compact([]runner.RunRef{s.Run, s.Owner()}) {
				byRun[run] = append(byRun[run], evidence.Ours(withClaimSettings(run, s.Machine), scope))
			}
		}
	}
	maps.DeleteFunc(byRun, func(ref runner.RunRef, subjects []evidence.Subject) bool {
		return ref == runner.RunRef{} || !slices.ContainsFunc(subjects, func(s evidence.Subject) bool { return !skipped[s.Machine.ID] })
	})
	return byRun
}

// withClaimSettings gives a machine that the run has claimed the claim's settings, as if the run had launched it.
func withClaimSettings(run runner.RunRef, m *cloud.Machine) *cloud.Machine {
	if m.Claim.Run.ID == 0 || m.Claim.Run.RunRef != run {
		return m
	}
	claimed := *m
	claimed.Run, claimed.StartJob, claimed.Retries, claimed.OnOOM = m.Claim.Run, m.Claim.StartJob, m.Claim.Retries, m.Claim.OnOOM
	return &claimed
}

func (r Retrier) retry(ctx context.Context, ref runner.RunRef, subjects []evidence.Subject) (v Verdict, worthTelling bool) {
	v = Verdict{Kind: Failed, Run: ref}
	attempt, err := r.readAttempt(ctx, ref, subjects)
	v.Err = err
	if len(attempt.Jobs) == 0 {
		return v, false
	}
	v.Attempt, v.Job, v.ongoing = attempt.Run.Attempt, attempt.Jobs[0].Name, attempt.Run.Status != runner.Completed
	if v.Err != nil {
		v.Detail = report.FirstSentence(v.Err)
		return v, true
	}
	d := Decide(attempt, r.Now())
	v.Job, v.Lost, v.Detail, v.Due = d.Job, d.Lost, d.Why, d.Due
	if !d.Rerun {
		return v, true
	}
	if newer := r.rerun(ctx, &v, attempt.Run, d.Jobs); newer != nil {
		v.Detail = d.Ending + "; not run again, since " + newer.String()
	}
	return v, true
}
