package evidence

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// GitHub's limits.
const (
	runsPerPage   = 100
	maxListedRuns = 1000                         // in a filtered list
	longestJob    = 6 * 24 * time.Hour           // a day in the queue, and five at work
	oldestLiveRun = 30*24*time.Hour + longestJob // a run can be run again for 30 days
)

const (
	// wedgedAfter is how long a run must go unchanged to count as one that GitHub has left unfinished by mistake.
	wedgedAfter = 2 * longestJob
	// maxSearchRounds bounds how often lists that keep changing are read.
	maxSearchRounds = 4

	// GitHub allows 900 reads of jobs a minute, so a crowded repository cannot be searched
	// afresh before each step. A repeated search reads the runs that are new or changed,
	// and maxRereadRuns of the others. It reuses the rest for up to reuseJobsFor.
	maxRereadRuns = 100
	reuseJobsFor  = 5 * time.Minute
)

// A run with a job in progress can have any of these statuses, since it shows
// the status of the job that is furthest behind.
var unfinished = []runner.Status{runner.Requested, runner.Pending, runner.Waiting, runner.Queued, runner.InProgress}

func mayHaveJobs(run runner.RunDetails) bool {
	return run.Status != runner.Completed && (run.Updated.IsZero() || time.Since(run.Updated) < wedgedAfter)
}

// Search returns the jobs of every unfinished run of the repository. Beside an error, some are missing.
func (o *Observer) Search(ctx context.Context, repo runner.Scope) ([]runner.Job, error) {
	return o.searches.get(repo, func() ([]runner.Job, error) {
		// Each status has its own list, and a run that moves between two lists
		// meanwhile is in neither. A second whole round finds it.
		runs, wholeRounds := Runs{}, 0
		for range maxSearchRounds {
			whole, err := o.listRuns(ctx, repo, runs, unfinished...)
			if err != nil {
				return nil, err
			}
			if whole {
				wholeRounds++
			}
			if wholeRounds == 2 {
				return o.jobsWithRecent(ctx, repo, runs, mayHaveJobs)
			}
		}
		return nil, fmt.Errorf("cannot search the unfinished runs of %s: they change too fast, or are more than the 1,000 that GitHub lists", repo.Name())
	})
}

// finishedSince returns the jobs of the repository's runs that have ended since then.
func (o *Observer) finishedSince(ctx context.Context, repo runner.Scope, since time.Time) ([]runner.Job, error) {
	list, err := o.finished.get(repo, func() ([]runner.RunDetails, error) {
		defer o.turn(ctx)()
		return o.github.NewestRunsWith(ctx, repo, runner.Completed)
	})
	if err != nil {
		return nil, err
	}
	runs := Runs{}
	for _, run := range list {
		if !run.Updated.Before(since) {
			runs[run.ID] = run
		}
	}
	return o.jobsWithRecent(ctx, repo, runs, func(run runner.RunDetails) bool { return run.Status == runner.Completed && !run.Updated.Before(since) })
}

// jobsWithRecent returns the jobs of the runs from a filtered list. GitHub's index can
// be days behind, so it adds the newest runs that belong in that list.
func (o *Observer) jobsWithRecent(ctx context.Context, repo runner.Scope, runs Runs, belongs func(runner.RunDetails) bool) ([]runner.Job, error) {
	recent, err := o.recentRuns(ctx, repo)
	if err != nil {
		return nil, err
	}
	for _, run := range recent {
		if belongs(run) {
			runs[run.ID] = run
		}
	}
	return o.jobsOf(ctx, repo, runs)
}

// recentRuns returns the newest hundred runs or, where those do not go back as far as a job can last, the newest thousand.
func (o *Observer) recentRuns(ctx context.Context, repo runner.Scope) ([]runner.RunDetails, error) {
	newest, err := o.Newest(ctx, repo)
	runs := slices.Collect(maps.Values(newest))
	if len(runs) < runsPerPage || slices.ContainsFunc(runs, func(run runner.RunDetails) bool { return time.Since(run.Created) > longestJob }) {
		return runs, err
	}
	const olderPages = maxListedRuns/runsPerPage - 1
	pages, errs := make([][]runner.RunDetails, olderPages), make([]error, olderPages)
	pace.Each(olderPages, func(i int) {
		page, err := o.pageOfRuns(ctx, runPage{repo, i + 2})
		pages[i], errs[i] = slices.Collect(maps.Values(page)), err
	})
	return append(runs, slices.Concat(pages...)...), cmp.Or(errs...)
}

// jobsOf returns the jobs of all these runs.
func (o *Observer) jobsOf(ctx context.Context, repo runner.Scope, runs Runs) ([]runner.Job, error) {
	reused, toRead := o.searched.reuse(repo, runs)
	jobs, errs := make([][]runner.Job, len(toRead)), make([]error, len(toRead))
	pace.Each(len(toRead), func(i int) {
		ref, asked := toRead[i], WallClock()
		jobs[i], errs[i] = o.Jobs(ctx, ref)
		if errs[i] == nil {
			o.searched.add(ref, searchedRun{runs[ref.ID], jobs[i], asked})
		}
	})
	return append(slices.Concat(jobs...), reused...), cmp.Or(errs...)
}

// searchedRuns is what earlier searches have learned.
type searchedRuns struct {
	mu    sync.Mutex
	byRun map[runner.RunRef]searchedRun
}

type searchedRun struct {
	listed runner.RunDetails
	jobs   []runner.Job
	at     time.Time
}

func (s *searchedRuns) add(ref runner.RunRef, run searchedRun) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byRun[ref] = run
}

// reuse returns the jobs that need not be read again, and the runs that must be.
func (s *searchedRuns) reuse(repo runner.Scope, runs Runs) (jobs []runner.Job, toRead []runner.RunRef) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var unchanged []runner.RunRef
	for _, id := range slices.Sorted(maps.Keys(runs)) {
		ref := runner.RunRef{Repo: repo, ID: id}
		if known := s.byRun[ref]; known.listed == runs[id] && WallClock().Sub(known.at) < reuseJobsFor {
			unchanged = append(unchanged, ref)
		} else {
			toRead = append(toRead, ref)
		}
	}
	slices.SortStableFunc(unchanged, func(a, b runner.RunRef) int { return s.byRun[a].at.Compare(s.byRun[b].at) })
	oldest := min(len(unchanged), maxRereadRuns)
	for _, ref := range unchanged[oldest:] {
		jobs = append(jobs, s.byRun[ref].jobs...)
	}
	return jobs, append(toRead, unchanged[:oldest]...)
}
