package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/runner"
)

// justQueued is how long a job may take to show in a notice.
const justQueued = 30 * time.Second

// A WaitingJob is a queued job that is meant for a pool.
type WaitingJob struct {
	runner.Job
	Pool   string
	Reason Reason
	Detail string
}

// Explain gives a reason to each of the queued jobs that is meant for a pool, and leaves other fleets' jobs out. It keeps their order.
func Explain(ctx context.Context, github *runner.Client, pools []Pool, queued []runner.Job, now time.Time) (waiting []WaitingJob) {
	others, ahead := otherFleets{github: github}, map[string]int{}
	for _, job := range queued {
		reachable := lo.Filter(pools, func(p Pool, _ int) bool { return p.Scope.Contains(job.Run().Repo) })
		if p, found := poolOf(reachable, job); found {
			reason, detail := p.reasonFor(job, ahead[p.Name], now)
			waiting = append(waiting, WaitingJob{job, p.Name, reason, detail})
			if reason != NotServed {
				ahead[p.Name]++
			}
		} else if p, detail := nearestPool(reachable, job); detail != "" && !others.take(ctx, p, job) {
			waiting = append(waiting, WaitingJob{job, p.Name, Labels, detail})
		}
	}
	return waiting
}

// poolOf prefers a pool that nothing holds up, where several have all the job's labels.
func poolOf(pools []Pool, job runner.Job) (Pool, bool) {
	fitting := lo.Filter(pools, func(p Pool, _ int) bool { return len(p.lacks(job)) == 0 || p.LabelsUnknown && job.AsksFor(p.Name) })
	return lo.FindOrElse(fitting, lo.FirstOrEmpty(fitting), func(p Pool) bool { return p.Reason == "" }), len(fitting) > 0
}

// lacks returns those of the job's labels that the pool does not have.
func (p Pool) lacks(job runner.Job) []string {
	return lo.Reject(job.Labels, func(label string, _ int) bool {
		has := func(own string) bool { return strings.EqualFold(own, label) }
		return has(p.Name) || slices.ContainsFunc(p.ExtraLabels, has)
	})
}

// reasonFor explains a job that has so many of the pool's jobs ahead of it.
func (p Pool) reasonFor(job runner.Job, ahead int, now time.Time) (Reason, string) {
	switch {
	case slices.Contains(p.PassedOver, job.RunID) && p.Reason != NotServed:
		return NotServed, "GitHub does not give it to the pool: check that the pool's runner group admits its repository and workflow, or else cancel the run and start it again"
	case ahead < p.Booting:
		return Booting, "a machine is on its way"
	case p.Reason != "":
		return p.Reason, p.Detail
	case p.Booting > 0, now.Sub(job.Created) < justQueued:
		return Booting, "the pool has room, and launches a machine for it next"
	}
	return NotServed, "GitHub has not given it to the pool, which has room. If that lasts, serve launches a machine for it all the same"
}

// nearestPool finds the pool that a job names, or nearly does, and says what is wrong. That is "" where there is none.
func nearestPool(pools []Pool, job runner.Job) (_ Pool, detail string) {
	named := lo.Filter(pools, func(p Pool, _ int) bool { return job.AsksFor(p.Name) })
	switch {
	case len(named) > 1:
		return named[0], fmt.Sprintf("it names the pools %s and %s, and a job runs in one: take the other out of runs-on", named[0].Name, named[1].Name)
	case len(named) == 1:
		return named[0], fmt.Sprintf("pool %s lacks the label %s: take that out of runs-on, or add it to the pool's extra-labels",
			named[0].Name, strings.Join(named[0].lacks(job), ", "))
	}
	for _, label := range job.Labels {
		for _, p := range pools {
			if input.NearMiss(label, []string{p.Name}) != "" {
				return p, fmt.Sprintf("no pool is named %s: if %s is meant, write that in runs-on", label, p.Name)
			}
		}
	}
	return Pool{}, ""
}

// otherFleets looks for somebody else's runners. What it cannot read, it takes to be absent.
type otherFleets struct {
	github  *runner.Client
	runners pace.Recent[runner.Scope, []runner.Runner]
	sets    pace.Recent[[2]string, scaleset.Set]
}

// take reports whether a runner or a scale set that is not the pool's has all the job's labels.
func (o *otherFleets) take(ctx context.Context, p Pool, job runner.Job) bool {
	for _, scope := range lo.Uniq([]runner.Scope{p.Scope, job.Run().Repo}) {
		runners, _ := o.runners.Get(ctx, scope, time.Hour, func() ([]runner.Runner, error) {
			list, err := o.github.Runners(ctx, scope)
			return list.Items, err
		})
		if slices.ContainsFunc(runners, func(r runner.Runner) bool { return len(r.Lacks(job.Labels)) == 0 }) {
			return true
		}
	}
	_, found := o.setFor(ctx, p.Scope, job, p.lacks(job))
	return found
}

// setFor finds a scale set of the default group that has one of those names, and all the job's labels.
func (o *otherFleets) setFor(ctx context.Context, scope runner.Scope, job runner.Job, names []string) (Pool, bool) {
	for _, name := range names {
		set, err := o.sets.Get(ctx, [2]string{scope.String(), name}, time.Hour, func() (scaleset.Set, error) {
			return o.github.ScaleSets(scope).Find(ctx, "", name)
		})
		if p := (Pool{Name: set.Name, ExtraLabels: set.LabelNames(), Scope: scope}); err == nil && len(p.lacks(job)) == 0 {
			return p, true
		}
	}
	return Pool{}, false
}
