package reconcile

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/runner"
)

// retrier gathers the evidence for internal/retry, and carries out its decisions.
type retrier struct {
	fleet      *fleet
	cloud      *cloud.Client
	github     *runner.Client
	observer   *evidence.Observer
	postmortem *postmortem
	rerunner   rerunner
	report     *Report
	// decided tells, by id, whether no later pass needs the machine for a retry.
	decided map[string]bool
}

// retryLostJobs runs again the jobs that lost their machine or asked to be
// resumed. GitHub's attempt number is the only counter, so there is none to lose.
func (r retrier) retryLostJobs(ctx context.Context) {
	byRun := r.fleet.troubledRuns()
	for _, ref := range slices.SortedFunc(maps.Keys(byRun), compareRuns) {
		if !slices.ContainsFunc(byRun[ref], func(s evidence.Subject) bool { return s.Machine.Retries > 0 }) {
			continue
		}
		v, worthTelling := r.retry(ctx, ref, byRun[ref])
		for _, s := range byRun[ref] {
			if soFar, judged := r.decided[s.Machine.ID]; soFar || !judged {
				r.decided[s.Machine.ID] = v.Err == nil && v.due.IsZero() && !v.ongoing
			}
		}
		r.report.problem(v.Err)
		if worthTelling {
			r.report.Runs = append(r.report.Runs, v)
		}
	}
	r.noteLapsedRetries(ctx)
}

// troubledRuns groups our machines, live or not, by the runs that launched or claimed them.
// It leaves out runs whose machines all work or wait their turn, which keeps a large fleet cheap.
func (f *fleet) troubledRuns() map[runner.RunRef][]evidence.Subject {
	skipped := map[string]bool{}
	for _, m := range f.live {
		skipped[m.Machine.ID] = m.reason == Working || m.reason == Booting || m.reason == Warm || m.reason == Unknown || m.action == Defer
	}
	byRun := map[runner.RunRef][]evidence.Subject{}
	for i := range f.listed {
		if scope, ours := f.scopeOf(&f.listed[i]); ours {
			s := evidence.Ours(&f.listed[i], scope)
			for _, run := range slices.Compact([]runner.RunRef{s.Run, s.Owner()}) {
				byRun[run] = append(byRun[run], evidence.Ours(asSeenBy(run, s.Machine), scope))
			}
		}
	}
	maps.DeleteFunc(byRun, func(ref runner.RunRef, subjects []evidence.Subject) bool {
		return ref == runner.RunRef{} || !slices.ContainsFunc(subjects, func(s evidence.Subject) bool { return !skipped[s.Machine.ID] })
	})
	return byRun
}

// asSeenBy gives a machine that the run has claimed the claim's settings, as if the run had launched it.
func asSeenBy(run runner.RunRef, m *cloud.Machine) *cloud.Machine {
	if claimer, _, found := runner.ParseRunURL(m.Claim.Run); !found || claimer != run {
		return m
	}
	claimed := *m
	claimed.Run, claimed.StartJob, claimed.Retries, claimed.OnOOM = m.Claim.Run, m.Claim.StartJob, m.Claim.Retries, m.Claim.OnOOM
	return &claimed
}

func compareRuns(a, b runner.RunRef) int {
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Repo.String(), b.Repo.String()))
}

func (r retrier) retry(ctx context.Context, ref runner.RunRef, subjects []evidence.Subject) (v RunVerdict, worthTelling bool) {
	v = RunVerdict{Kind: Failed, Run: ref}
	attempt, err := r.readAttempt(ctx, ref, subjects)
	if v.Err = err; len(attempt.Jobs) == 0 {
		return v, false
	}
	v.Attempt, v.Job, v.ongoing = attempt.Run.Attempt, attempt.Jobs[0].Name, attempt.Run.Status != runner.Completed
	if v.Err != nil {
		v.Detail = firstSentence(v.Err)
		return v, true
	}
	d := retry.Decide(attempt, r.fleet.now())
	v.Job, v.Lost, v.Detail, v.due = d.Job, d.Lost, d.Why, d.Due
	if !d.Rerun {
		return v, true
	}
	if newer := r.rerunner.rerun(ctx, &v, attempt.Run, d.Jobs); newer != nil {
		v.Detail = d.Ending + "; not run again, since " + newer.String()
	}
	return v, true
}
