package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// Few is how many machines, or runs, are cheap enough to read one by one.
const Few = 10

// ReadFleet reads the lists of runners and runs, and makes no call for any one machine.
// In a fleet of more than Few, that is enough for a runner that is online and busy
// in an unfinished run. It returns the other readings, for ReadOwnRuns.
func (o *Observer) ReadFleet(ctx context.Context, fleet []*Reading) (unsettled []*Reading) {
	var scopes, repos []runner.Scope
	for _, r := range fleet {
		scopes, repos = lo.Union(scopes, r.Scopes), lo.Union(repos, r.repos(r.Scopes))
	}
	pace.Each(len(scopes)+len(repos), func(i int) {
		// The observer keeps a failure, which reaches each machine that it concerns.
		if i < len(scopes) {
			_, _ = o.Runners(ctx, scopes[i])
		} else {
			_, _ = o.Active(ctx, repos[i-len(scopes)])
		}
	})
	o.largeFleet = len(fleet) > Few
	for _, r := range fleet {
		r.Facts, r.NeedsFullRead = Facts{}, true
		r.Unknown = o.listedRunners(ctx, r)
		if r.Unknown == nil && !o.isListedAtWork(ctx, r) {
			unsettled = append(unsettled, r)
		}
	}
	return unsettled
}

func (o *Observer) isListedAtWork(ctx context.Context, r *Reading) bool {
	if healthy := o.largeFleet && r.Online() && r.Busy(); !healthy || r.Machine.ManyJobs || r.Run.ID == 0 {
		return healthy
	}
	active, _ := o.Active(ctx, r.Run.Repo)
	_, listed := active[r.Run.ID]
	// A call for each run beyond the end of the list would spend the hour's quota.
	return listed || len(active) >= maxListedRuns
}

// ReadOwnRuns follows ReadFleet with each machine's runner and the jobs of its
// own run. That is enough to end a machine that is not shared.
func (o *Observer) ReadOwnRuns(ctx context.Context, readings []*Reading) {
	each(readings, func(r *Reading) error {
		defer o.readHowJobFailed(ctx, r)
		if len(r.Runners) == 0 && !r.Adopted() { // a list that shifts between two pages can hide a runner
			if err := o.ownRunner(ctx, r); err != nil {
				return err
			}
		}
		healthy := o.largeFleet && r.Online() && r.Busy()
		if err := o.listedRun(ctx, r); err != nil || healthy && r.RunState == RunUnfinished {
			return err
		}
		err := o.ownJobs(ctx, r)
		r.NeedsFullRead = r.Shared() && (!r.OnlyJobIsOver() || r.MayHaveSecondJob())
		if err != nil || healthy {
			return err
		}
		return otherJobs(r, func(repo runner.Scope) ([]runner.Job, error) {
			unfinished, err := o.Unfinished(ctx, repo)
			if err != nil || len(unfinished) > Few {
				return nil, err
			}
			return o.jobsOf(ctx, repo, unfinished)
		})
	})
}

// ReadInFull reads all that can be known. For a shared machine, that takes a search of its repository.
func (o *Observer) ReadInFull(ctx context.Context, readings []*Reading) {
	usedUp := make([]bool, len(readings))
	pace.Each(len(readings), func(i int) { usedUp[i] = o.readUsedUp(ctx, readings[i]) })
	readings = lo.Reject(readings, func(_ *Reading, i int) bool { return usedUp[i] })
	// All runners come first, since machines share a search. If a search came before a
	// machine's runner was found gone, it could miss a job that arrived in between.
	each(readings, func(r *Reading) error {
		r.Facts, r.NeedsFullRead = Facts{}, false
		if r.Adopted() {
			return o.listedRunners(ctx, r)
		}
		return o.ownRunner(ctx, r)
	})
	// Jobs are read even if the runners cannot be, since a job in progress is enough to keep a machine.
	each(readings, func(r *Reading) error {
		runnersErr := r.Unknown
		if err := o.ownRun(ctx, r); err != nil {
			return cmp.Or(runnersErr, err)
		}
		return cmp.Or(runnersErr, o.allJobs(ctx, r))
	})
}

// readUsedUp reads the job that the caller named, and reports whether it has used the runner up. The
// jobs of a large matrix take nine calls to list, and a hundred of its machines may end in a minute.
func (o *Observer) readUsedUp(ctx context.Context, r *Reading) bool {
	if r.JobID == 0 {
		return false
	}
	done := o.turn(ctx)
	job, err := o.github.Job(ctx, r.Run.Repo, r.JobID)
	usedUp := err == nil && job.Status == runner.Completed && r.Ran(job)
	if usedUp && job.Conclusion == runner.Cancelled {
		_, registered, err := o.github.RunnerNamed(ctx, r.Scopes[0], job.RunnerName)
		usedUp = err == nil && !registered
	}
	if done(); usedUp {
		r.Facts, r.NeedsFullRead = Facts{Last: &job}, false
		o.readHowJobFailed(ctx, r)
	}
	return usedUp
}

// ReadJobs is the part of ReadInFull that finds the machines' jobs.
func (o *Observer) ReadJobs(ctx context.Context, readings []*Reading) {
	each(readings, func(r *Reading) error { return o.allJobs(ctx, r) })
}

func each(readings []*Reading, read func(*Reading) error) {
	pace.Each(len(readings), func(i int) { readings[i].Unknown = read(readings[i]) })
}

func (o *Observer) allJobs(ctx context.Context, r *Reading) error {
	defer o.readHowJobFailed(ctx, r)
	if err := o.ownJobs(ctx, r); err != nil {
		return err
	}
	return otherJobs(r, func(repo runner.Scope) ([]runner.Job, error) {
		jobs, err := o.Search(ctx, repo)
		var since time.Time
		switch {
		case err == nil && r.MayBeHeldUnseen():
			since = r.Machine.Created
		case err == nil && !r.IdleFrom.IsZero() && r.Online() && !r.Busy():
			since = r.IdleFrom // it looks idle, but a whole run can come and go between two passes
		default:
			return jobs, err
		}
		over, err := o.finishedSince(ctx, repo, since)
		return slices.Concat(jobs, over), err
	})
}

func (o *Observer) listedRunners(ctx context.Context, r *Reading) error {
	for _, scope := range r.Scopes {
		list, err := o.Runners(ctx, scope)
		if err != nil {
			return err
		}
		if !r.Adopted() {
			m := r.Machine
			if listed, found := list.Named(m.Runner); found && cmp.Or(m.RunnerID, listed.ID) == listed.ID {
				r.Runners = []Registration{{listed, scope}}
			}
			return nil
		}
		if list, err = o.runnersListedTwice(ctx, scope); err != nil {
			return err
		}
		if !list.Whole {
			return fmt.Errorf("the runners of %s changed while they were listed", scope.Name())
		}
		for _, listed := range list.Items {
			if r.Owns(listed.Name) {
				r.Runners = append(r.Runners, Registration{listed, scope})
			}
		}
	}
	return nil
}

// ownRunner asks by id first, since people edit names. Missing access gives a
// 404 too, so the runner counts as gone only after the list by name has succeeded.
func (o *Observer) ownRunner(ctx context.Context, r *Reading) error {
	defer o.turn(ctx)()
	scope, m := r.Scopes[0], r.Machine
	if m.RunnerID != 0 {
		byID, err := o.github.Runner(ctx, scope, m.RunnerID)
		if err == nil && (byID.Name == m.Runner || isOurName(byID.Name)) {
			r.Runners = []Registration{{byID, scope}}
			return nil
		}
		if err != nil && !errors.Is(err, runner.ErrNotFound) {
			return err
		}
	}
	for _, name := range slices.Compact([]string{m.Runner, NameAtLaunch(m)}) {
		byName, found, err := o.github.RunnerNamed(ctx, scope, name)
		if found {
			r.Runners = []Registration{{byName, scope}}
		}
		if found || err != nil {
			return err
		}
	}
	return nil
}

// listedRun is ownRun, without a call where a list has the run.
func (o *Observer) listedRun(ctx context.Context, r *Reading) error {
	if r.Run.ID == 0 {
		return nil
	}
	active, err := o.Active(ctx, r.Run.Repo)
	if err != nil {
		return err
	}
	newest, err := o.Newest(ctx, r.Run.Repo)
	if run := cmp.Or(newest[r.Run.ID], active[r.Run.ID]); err != nil || run.ID != 0 {
		r.setRun(run.Run)
		return err
	}
	return o.ownRun(ctx, r)
}

func (o *Observer) ownRun(ctx context.Context, r *Reading) error {
	if r.Run.ID == 0 {
		return nil
	}
	run, err := o.Run(ctx, r.Run)
	if errors.Is(err, ErrRunDeleted) {
		r.RunState = RunDeleted
		return nil
	}
	if err == nil {
		r.setRun(run)
	}
	return err
}

// ownJobs reads the jobs of the runs that launched and claimed the machine.
func (o *Observer) ownJobs(ctx context.Context, r *Reading) error {
	if r.Run.ID != 0 {
		jobs, err := o.Jobs(ctx, r.Run)
		if err != nil && (r.RunState != RunDeleted || !errors.Is(err, runner.ErrNotFound)) {
			return err
		}
		// The run may have been run again after it was read.
		if slices.ContainsFunc(jobs, func(j runner.Job) bool { return j.Status != runner.Completed && j.Attempt > r.LastAttempt.Attempt }) {
			r.RunState = RunUnfinished
		}
		r.addJobs(jobs)
	}
	if r.Claimer().ID == 0 {
		return nil
	}
	run, err := o.Run(ctx, r.Claimer())
	r.ClaimUsed = r.ClaimUsed || run.Status == runner.Completed || errors.Is(err, ErrRunDeleted)
	if errors.Is(err, ErrRunDeleted) {
		return nil
	}
	jobs, jobsErr := o.Jobs(ctx, r.Claimer())
	r.addJobs(jobs)
	return cmp.Or(err, jobsErr)
}

func otherJobs(r *Reading, jobsIn func(runner.Scope) ([]runner.Job, error)) error {
	if !r.Shared() || r.Working != nil || r.OnlyJobIsOver() && !r.MayHaveSecondJob() {
		return nil
	}
	scopes := r.Scopes
	if r.Adopted() && !r.Retired() {
		scopes = nil
		for _, reg := range r.Runners {
			scopes = lo.Uniq(append(scopes, reg.Scope))
		}
	}
	for _, repo := range r.repos(scopes) {
		jobs, err := jobsIn(repo)
		if r.addJobs(jobs); err != nil {
			return err
		}
	}
	return nil
}
