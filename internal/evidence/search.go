package evidence

import (
	"context"
	"fmt"
	"time"

	"github.com/runnerctl/runnerctl/runner"
)

// maxSearchRounds bounds how often the lists of a restless repository are read.
const maxSearchRounds = 4

// A run with a job in progress can have any of these statuses, since it shows
// that of the job that is furthest behind.
var unfinished = []runner.Status{runner.Requested, runner.Pending, runner.Waiting, runner.Queued, runner.InProgress}

// Search returns the jobs of every unfinished run of the repository, or an
// error. It is the costly look that comes before ending a shared machine.
func (o *Observer) Search(ctx context.Context, repo runner.Scope) ([]runner.Job, error) {
	return o.searches.get(repo, func() ([]runner.Job, error) {
		// Each status is a list of its own, and a run that moves between two of
		// them meanwhile is in neither. It cannot slip through two whole rounds so.
		runs, wholeRounds := map[int64]runner.Run{}, 0
		for range maxSearchRounds {
			whole, err := o.listRuns(ctx, repo, runs, unfinished...)
			if err != nil {
				return nil, err
			}
			if whole {
				wholeRounds++
			}
			if wholeRounds == 2 {
				return o.jobsOf(ctx, repo, runs)
			}
		}
		return nil, fmt.Errorf("cannot search the unfinished runs of %s: they change too fast, or are more than the 1,000 that GitHub lists", repo.Name())
	})
}

// finishedSince returns the jobs of the repository's runs that have ended since then.
func (o *Observer) finishedSince(ctx context.Context, repo runner.Scope, since time.Time) ([]runner.Job, error) {
	list, err := o.finished.get(repo, func() ([]runner.FinishedRun, error) {
		defer o.slot()()
		return o.github.FinishedRuns(ctx, repo)
	})
	if err != nil {
		return nil, err
	}
	runs := map[int64]runner.Run{}
	for _, run := range list {
		if !run.Ended.Before(since) {
			runs[run.ID] = runner.Run{ID: run.ID}
		}
	}
	return o.jobsOf(ctx, repo, runs)
}
