package evidence

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// Observer asks GitHub each question once, and remembers the answer or the failure.
type Observer struct {
	github     *runner.Client
	calls      *semaphore.Weighted
	searched   *searchedRuns
	largeFleet bool

	runners, listedTwice memo[runner.Scope, RunnerList]
	active               memo[runner.Scope, Runs]
	runPages             memo[runPage, Runs]
	searches             memo[runner.Scope, []runner.Job]
	finished             memo[runner.Scope, []runner.RunDetails]
	runs                 memo[runner.RunRef, runner.Run]
	jobs                 memo[runner.RunRef, []runner.Job]
}

// NewObserver returns an Observer that has read nothing yet.
func NewObserver(github *runner.Client) *Observer {
	return &Observer{github: github, calls: semaphore.NewWeighted(pace.Width), searched: &searchedRuns{byRun: map[runner.RunRef]searchedRun{}}}
}

// Again returns an Observer that asks everything again, except what a search of a crowded repository has just learned.
func (o *Observer) Again() *Observer {
	return &Observer{github: o.github, calls: o.calls, searched: o.searched}
}

// RunnerList is a scope's runners.
type RunnerList struct {
	runner.Listing[runner.Runner]
	byName map[string]runner.Runner
}

// Named returns the runner of that name.
func (l RunnerList) Named(name string) (runner.Runner, bool) {
	r, found := l.byName[name]
	return r, found
}

// Runners lists the scope's runners.
func (o *Observer) Runners(ctx context.Context, scope runner.Scope) (RunnerList, error) {
	return o.runners.get(scope, func() (RunnerList, error) {
		defer o.turn(ctx)()
		listing, err := o.github.Runners(ctx, scope)
		list := RunnerList{listing, make(map[string]runner.Runner, len(listing.Items))}
		for _, r := range listing.Items {
			list.byName[r.Name] = r
		}
		return list, err
	})
}

// runnersListedTwice is for runners that cannot be asked for by name. A removal and an addition between
// two pages hide a runner and leave the count unchanged, so the list is whole only if a second one agrees.
func (o *Observer) runnersListedTwice(ctx context.Context, scope runner.Scope) (RunnerList, error) {
	return o.listedTwice.get(scope, func() (RunnerList, error) {
		list, err := o.Runners(ctx, scope)
		if err != nil || !list.Whole {
			return list, err
		}
		defer o.turn(ctx)()
		again, err := o.github.Runners(ctx, scope)
		list.Whole = !slices.ContainsFunc(again.Items, func(r runner.Runner) bool {
			_, listed := list.Named(r.Name)
			return !listed
		})
		return list, err
	})
}

// Runs are some of a repository's runs, by id.
type Runs map[int64]runner.RunDetails

// Active returns the queued and running runs in GitHub's index. The index can
// miss runs and hold finished ones, so this is never a reason to end a machine.
func (o *Observer) Active(ctx context.Context, repo runner.Scope) (Runs, error) {
	return o.active.get(repo, func() (Runs, error) {
		runs := Runs{}
		_, err := o.listRuns(ctx, repo, runs, runner.Queued, runner.InProgress)
		return runs, err
	})
}

// Unfinished is Active, corrected for the repository's newest runs at the cost of one more call.
func (o *Observer) Unfinished(ctx context.Context, repo runner.Scope) (Runs, error) {
	active, err := o.Active(ctx, repo)
	if err != nil {
		return nil, err
	}
	newest, err := o.Newest(ctx, repo)
	runs := maps.Clone(active)
	maps.Copy(runs, newest)
	maps.DeleteFunc(runs, func(_ int64, run runner.RunDetails) bool { return !mayHaveJobs(run) })
	return runs, err
}

// Newest returns the repository's hundred newest runs. They are never out of date.
func (o *Observer) Newest(ctx context.Context, repo runner.Scope) (Runs, error) {
	return o.pageOfRuns(ctx, runPage{repo, 1})
}

type runPage struct {
	repo   runner.Scope
	number int
}

func (o *Observer) pageOfRuns(ctx context.Context, page runPage) (Runs, error) {
	return o.runPages.get(page, func() (Runs, error) {
		defer o.turn(ctx)()
		list, err := o.github.NewestRuns(ctx, page.repo, page.number)
		runs := make(Runs, len(list))
		for _, run := range list {
			runs[run.ID] = run
		}
		return runs, err
	})
}

// listRuns adds the runs that have one of the statuses to found, except wedged ones.
func (o *Observer) listRuns(ctx context.Context, repo runner.Scope, found Runs, statuses ...runner.Status) (whole bool, err error) {
	lists, errs := make([]runner.Listing[runner.RunDetails], len(statuses)), make([]error, len(statuses))
	pace.Each(len(statuses), func(i int) {
		defer o.turn(ctx)()
		lists[i], errs[i] = o.github.RunsSince(ctx, repo, statuses[i], time.Now().Add(-oldestLiveRun))
	})
	whole = true
	for _, list := range lists {
		// GitHub cuts a list off at its oldest runs. That loses nothing where those are wedged.
		whole = whole && (list.Whole || len(list.Items) >= maxListedRuns && !mayHaveJobs(list.Items[len(list.Items)-1]))
		for _, run := range list.Items {
			if mayHaveJobs(run) {
				found[run.ID] = run
			}
		}
	}
	return whole, cmp.Or(errs...)
}

// ErrRunDeleted means that the repository can be read and has no such run.
var ErrRunDeleted = errors.New("the run was deleted")

// Run reads one run.
func (o *Observer) Run(ctx context.Context, ref runner.RunRef) (runner.Run, error) {
	run, err := o.runs.get(ref, func() (runner.Run, error) {
		defer o.turn(ctx)()
		return o.github.Run(ctx, ref)
	})
	if !errors.Is(err, runner.ErrNotFound) {
		return run, err
	}
	// Missing access is a 404 too, and access may have been lost since the lists were read.
	if _, err := o.listRuns(ctx, ref.Repo, Runs{}, runner.Requested); err != nil {
		return run, err
	}
	return run, ErrRunDeleted
}

// Actor returns who set the run off, or "" where that is unknown. Only with mayAsk does it make a call for this run alone.
func (o *Observer) Actor(ctx context.Context, ref runner.RunRef, mayAsk bool) string {
	if ref.ID == 0 {
		return ""
	}
	active, _ := o.Active(ctx, ref.Repo)
	run := active[ref.ID].Run
	if run.ID == 0 && mayAsk {
		run, _ = o.Run(ctx, ref)
	}
	return run.Actor.Login
}

// Jobs lists the run's jobs in all its attempts.
func (o *Observer) Jobs(ctx context.Context, ref runner.RunRef) ([]runner.Job, error) {
	return o.jobs.get(ref, func() ([]runner.Job, error) {
		defer o.turn(ctx)()
		return o.github.Jobs(ctx, ref)
	})
}

// turn waits until fewer than pace.Width calls are under way. If ctx ends first, the call that follows fails at once.
func (o *Observer) turn(ctx context.Context) (done func()) {
	if o.calls.Acquire(ctx, 1) != nil {
		return func() {}
	}
	return func() { o.calls.Release(1) }
}

// memo computes each key's value once, however many ask at the same time.
// They wait on a channel, because sync.Once would stop the clock of testing/synctest.
type memo[K comparable, V any] struct{ answers sync.Map }

type answer[V any] struct {
	ready chan struct{}
	value V
	err   error
}

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	stored, asked := m.answers.LoadOrStore(key, &answer[V]{ready: make(chan struct{})})
	a := stored.(*answer[V])
	if !asked {
		a.value, a.err = compute()
		close(a.ready)
	}
	<-a.ready
	return a.value, a.err
}
