package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// GitHub has no list of an organization's jobs, so its repositories are read one by one, up to this many.
	mostRepositories = 200
	// A job can wait in a run of any status. These bound the runs whose jobs are read.
	mostQueuedRuns, mostOtherRuns = 300, 100
	runsPerPage                   = 100
	// oldestRun is the age up to which a run can be run again.
	oldestRun = 31 * 24 * time.Hour
)

// A Queue is what GitHub's REST API shows of a scope's unfinished jobs.
type Queue struct {
	Waiting []runner.Job // oldest first
	Running []runner.Job
	// Calls is about how many calls the reading took.
	Calls int
	report.Remarks
}

// ReadQueue reads a repository or, of an organization, the repositories that were pushed to last and those in also.
func ReadQueue(ctx context.Context, github *runner.Client, scope runner.Scope, also []runner.Scope) (q Queue) {
	repos := []runner.Scope{scope}
	if scope.IsOrg() {
		active, err := github.ActiveRepositories(ctx, scope, mostRepositories)
		if q.Problem(err); len(active) == mostRepositories {
			q.Note(fmt.Sprintf("jobs are looked for in the %d repositories that were pushed to last", mostRepositories))
		}
		repos = lo.Union(active, lo.Filter(also, func(repo runner.Scope, _ int) bool { return scope.Contains(repo) }))
	}
	lists, errs := make([][]runner.RunDetails, len(repos)), make([]error, len(repos))
	pace.Each(len(repos), func(i int) { lists[i], errs[i] = unfinishedRuns(ctx, github, repos[i]) })
	var queued, others []runner.RunRef
	for i, runs := range lists {
		if scope.IsOrg() && runner.IsDenied(errs[i]) { // the credential may be for some repositories only
			q.Note("some repositories are left out, since the credential may not read their runs")
		} else {
			q.Problem(errs[i])
		}
		for _, run := range runs {
			if ref := (runner.RunRef{Repo: repos[i], ID: run.ID}); run.Status == runner.Queued {
				queued = append(queued, ref)
			} else {
				others = append(others, ref)
			}
		}
	}
	if len(queued) > mostQueuedRuns || len(others) > mostOtherRuns {
		q.Note(fmt.Sprintf("jobs are looked for in the newest %d queued runs, and the newest %d that are in progress", mostQueuedRuns, mostOtherRuns))
	}
	q.Calls = len(repos)
	q.addRuns(ctx, github, slices.Concat(newest(queued, mostQueuedRuns), newest(others, mostOtherRuns)))
	return q
}

func newest(runs []runner.RunRef, most int) []runner.RunRef {
	slices.SortFunc(runs, func(a, b runner.RunRef) int { return b.Compare(a) })
	return lo.Take(runs, most)
}

// unfinishedRuns takes one call for a quiet repository. Lists by status reach further back, but can be out of date.
func unfinishedRuns(ctx context.Context, github *runner.Client, repo runner.Scope) ([]runner.RunDetails, error) {
	runs, err := github.NewestRuns(ctx, repo, 1)
	if len(runs) == runsPerPage {
		queued, queuedErr := github.RunsSince(ctx, repo, runner.Queued, time.Now().Add(-oldestRun))
		working, workingErr := github.NewestRunsWith(ctx, repo, runner.InProgress)
		runs, err = slices.Concat(runs, queued.Items, working), cmp.Or(queuedErr, workingErr)
	}
	runs = lo.UniqBy(runs, func(run runner.RunDetails) int64 { return run.ID })
	return lo.Reject(runs, func(run runner.RunDetails, _ int) bool { return run.Status == runner.Completed }), err
}

func (q *Queue) addRuns(ctx context.Context, github *runner.Client, runs []runner.RunRef) {
	jobs, errs := make([][]runner.Job, len(runs)), make([]error, len(runs))
	pace.Each(len(runs), func(i int) { jobs[i], errs[i] = github.Jobs(ctx, runs[i]) })
	q.Problem(cmp.Or(lo.Reject(errs, func(err error, _ int) bool { return errors.Is(err, runner.ErrNotFound) })...))
	q.Calls += len(runs)
	for _, job := range slices.Concat(jobs...) {
		switch {
		case job.Status == runner.InProgress:
			q.Running = append(q.Running, job)
		case job.IsQueued():
			q.Waiting = append(q.Waiting, job)
		}
	}
	slices.SortFunc(q.Waiting, oldestFirst)
}

func oldestFirst(a, b runner.Job) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
}
