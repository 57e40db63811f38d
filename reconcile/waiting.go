package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/runner"
)

// WaitingJob is a job that is queued for one of serve's pools.
type WaitingJob struct {
	Run  runner.RunRef
	Job  runner.Job
	Pool string
	// Reason is "max-machines", "failed-boots", "booting" or "unknown". It rests on the pool's machines alone.
	Reason string
	Detail string
}

const askServe = "either serve is not running, or its log says why it launches nothing: no capacity, a quota or the budget"

// waitingForPools picks out the jobs that are queued for a pool of which EC2 lists a machine, live or not.
func (f *fleet) waitingForPools(ref runner.RunRef, jobs []runner.Job) (waiting []WaitingJob) {
	for _, job := range jobs {
		if job.Status != runner.Queued || job.Assigned() {
			continue
		}
		var machines []*cloud.Machine
		for i := range f.listed {
			m := &f.listed[i]
			if scope, ours := f.scopeOf(m); ours && m.Pool != "" && job.AsksFor(m.Pool) && scope.Contains(ref.Repo) {
				machines = append(machines, m)
			}
		}
		if len(machines) > 0 {
			reason, detail := f.whyPoolWaits(machines)
			waiting = append(waiting, WaitingJob{ref, job, machines[0].Pool, reason, detail})
		}
	}
	return waiting
}

func (f *fleet) whyPoolWaits(machines []*cloud.Machine) (reason, detail string) {
	slices.SortFunc(machines, func(a, b *cloud.Machine) int { return b.Created.Compare(a.Created) })
	var (
		live, booting int
		failed        []string // since the newest machine that got a job
		anyWorked     bool
	)
	for _, m := range machines {
		switch anyWorked = anyWorked || m.Run != ""; {
		case !m.Gone():
			live++
			if m.Run == "" && f.now().Sub(m.Created) < m.BootTimeout {
				booting++
			}
		case !anyWorked && m.Ended == ending.Rollback:
			failed = append(failed, m.ID)
		}
	}
	switch limit := machines[0].PoolLimit; {
	case len(failed) > 0:
		return "failed-boots", fmt.Sprintf("%s failed to boot, so serve tries one at a time; `runnerctl why %s` gives the cause", report.Count(len(failed), "machine"), failed[0])
	case limit > 0 && live >= limit:
		return "max-machines", fmt.Sprintf("the pool is at its max-machines of %d, with %d still booting", limit, booting)
	case booting > 0:
		return "booting", report.Count(booting, "machine") + " of the pool should be online soon"
	}
	return "unknown", "no machine of the pool is on its way: " + askServe
}

// waitingJobs also asks GitHub about the labels of which EC2 lists no machine.
func (e explainer) waitingJobs(ctx context.Context, github *runner.Client, q query) []WaitingJob {
	var waiting []WaitingJob
	for _, job := range q.jobs {
		known := e.fleet.waitingForPools(q.run, []runner.Job{job})
		if waiting = append(waiting, known...); len(known) > 0 || job.Status != runner.Queued || len(job.Labels) == 0 {
			continue
		}
		for _, scope := range e.fleet.scopes {
			if !scope.Contains(q.run.Repo) {
				continue
			}
			switch set, err := github.ScaleSets(scope).Find(ctx, "", job.Labels[0]); {
			case err == nil:
				waiting = append(waiting, WaitingJob{q.run, job, set.Name, "unknown", "the pool has no machine in these regions: " + askServe})
			case !errors.Is(err, scaleset.ErrSetGone):
				e.report.noteError(err)
			}
		}
	}
	return waiting
}
