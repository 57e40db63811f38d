package history

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// maxSearchedRuns bounds the runs that one update searches for jobs. GitHub allows 900 reads a minute, and endings need the rest.
	maxSearchedRuns = 300
	// maxSearchedRepos is how many of an organization's repositories are searched for a job that came while `serve` was off.
	maxSearchedRepos = 20
)

var errSearchLater = errors.New("a later pass searches for the jobs of some ended machines, to spare GitHub's quota")

// searchedRuns are the runs that an update has searched, by id.
type searchedRuns struct {
	mu   sync.Mutex
	byID map[int64]runner.RunDetails
}

// add reports whether there is room for all of the runs.
func (s *searchedRuns) add(runs []runner.RunDetails) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := lo.KeyBy(runs, func(run runner.RunDetails) int64 { return run.ID })
	maps.Copy(all, s.byID)
	if len(all) > maxSearchedRuns {
		return false
	}
	s.byID = all
	return true
}

func (s *searchedRuns) get(id int64) (run runner.RunDetails, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	run, found = s.byID[id]
	return run, found
}

// jobsOn returns the jobs that an ended machine ran, and whether it ran no others.
func (u *ledgerUpdate) jobsOn(ctx context.Context, g *endedEntry, guardReason string) (ran []runner.Job, all bool, err error) {
	m := g.machine()
	scope, _ := u.pass.ScopeOf(m)
	s := evidence.Ours(m, scope)
	runs := []runner.RunRef{s.Run, s.Claimer()}
	for _, h := range g.Handovers {
		runs = append(runs, runner.ParseRunURL(h.Run).RunRef)
	}
	for _, job := range g.End.Jobs {
		runs = append(runs, runner.ParseRunURL(job.URL).RunRef)
	}
	if ran, err = u.jobsIn(ctx, s, runs); err != nil {
		return ran, false, err
	}
	neverWorked := m.Ended == ending.Idle || slices.Contains([]Cause{CauseIdle, CauseBoot, CauseBadGPU}, guardCauses[guardReason])
	switch {
	case !s.Shared(), !m.ManyJobs && (len(ran) > 0 || neverWorked):
		return ran, true, nil
	case !m.ManyJobs && m.Ended != "": // whoever ended it has looked for its job
		return ran, false, nil
	}

	// Any run may have used a shared machine, without leaving a tag on it.
	others, whole, err := u.runsDuringLife(ctx, s, g)
	if err != nil {
		return ran, false, err
	}
	found, err := u.jobsIn(ctx, s, append(runs, others...))
	if err != nil {
		return ran, false, err
	}
	return found, whole || !m.ManyJobs && len(found) > 0, nil
}

// runsDuringLife returns the runs that could have had a job on the machine, and whether those are all.
func (u *ledgerUpdate) runsDuringLife(ctx context.Context, s evidence.Subject, g *endedEntry) (_ []runner.RunRef, whole bool, err error) {
	life := cloud.Between(g.Launched, g.End.At)
	if g.End.Estimated {
		life.Until = cloud.Later(g.End.At, g.Deadline)
	}
	var repos []runner.Scope
	if g.Served {
		life.Since = cloud.Later(g.Launched, g.Claimed) // a lease is renewed only while it has had no job
		if org := s.Scopes[0]; org.IsOrg() {
			if repos, err = u.pass.GitHub.ActiveRepositories(ctx, org, maxSearchedRepos); err != nil && !runner.IsDenied(err) {
				return nil, false, err
			}
		}
	}
	runs, whole, err := u.pass.Observer.RunsDuring(ctx, s, repos, life)
	if runner.IsDenied(err) { // no later pass would do better
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	oldest := lo.Take(runs, maxSearchedRuns)
	if !u.searched.add(oldest) {
		return nil, false, errSearchLater
	}
	return lo.Map(oldest, func(run runner.RunDetails, _ int) runner.RunRef { return runner.ParseRunURL(run.URL).RunRef }), whole && len(oldest) == len(runs), nil
}

// jobsIn returns the machine's jobs in these runs. A deleted run hides none of the others' jobs.
func (u *ledgerUpdate) jobsIn(ctx context.Context, s evidence.Subject, runs []runner.RunRef) ([]runner.Job, error) {
	runs = lo.UniqBy(lo.Without(runs, runner.RunRef{}), func(run runner.RunRef) int64 { return run.ID })
	jobs, errs := make([][]runner.Job, len(runs)), make([]error, len(runs))
	pace.Each(len(runs), func(i int) {
		ofRun, err := u.pass.Observer.Jobs(ctx, runs[i])
		if errors.Is(err, runner.ErrNotFound) {
			_, runErr := u.pass.Observer.Run(ctx, runs[i])
			err = cmp.Or(runErr, err)
		}
		jobs[i], errs[i] = lo.Filter(ofRun, func(job runner.Job, _ int) bool { return s.Ran(job) }), err
	})
	failure, _ := lo.Find(errs, func(err error) bool { return err != nil && !errors.Is(err, evidence.ErrRunDeleted) })
	return slices.Concat(jobs...), cmp.Or(failure, cmp.Or(errs...))
}

// addOrigins names the workflow and the actor of each run that pays for the machine, where its `start` has not.
func (u *ledgerUpdate) addOrigins(ctx context.Context, e *ledger.Entry) error {
	first := ledger.Origin{Repo: e.Repo, Workflow: e.Workflow, Actor: e.Actor}
	err := u.addOrigin(ctx, &first, e.FirstRun())
	e.Repo, e.Workflow, e.Actor = first.Repo, first.Workflow, first.Actor
	e.Handovers = slices.Clone(e.Handovers) // the ledger's cache may hold the same list
	for i := 0; i < len(e.Handovers) && err == nil; i++ {
		err = u.addOrigin(ctx, &e.Handovers[i].Origin, runner.ParseRunURL(e.Handovers[i].Run).RunRef)
	}
	return err
}

func (u *ledgerUpdate) addOrigin(ctx context.Context, origin *ledger.Origin, run runner.RunRef) (err error) {
	if run.ID == 0 || origin.Workflow != "" {
		return nil
	}
	details, found := u.searched.get(run.ID)
	if !found {
		details, err = u.pass.GitHub.RunDetails(ctx, run)
	}
	*origin = ledger.Origin{Repo: cmp.Or(origin.Repo, run.Repo.Name()), Workflow: details.Workflow, Actor: details.Actor.Login}
	if errors.Is(err, runner.ErrNotFound) {
		return nil
	}
	return err
}
