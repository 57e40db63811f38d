package retry

import (
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/report"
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

// AskServe is all that can be said where the machines show no reason.
const AskServe = "either serve is not running, or its log says why it launches nothing: no capacity, a quota or the budget"

// WaitingForPools picks out the jobs that are queued for a pool of which EC2 lists a machine, live or not.
func WaitingForPools(f *evidence.Fleet, ref runner.RunRef, jobs ...runner.Job) (waiting []WaitingJob) {
	for _, job := range jobs {
		if job.Status != runner.Queued || job.Assigned() {
			continue
		}
		var machines []*cloud.Machine
		for i := range f.Listed {
			m := &f.Listed[i]
			if scope, ours := f.ScopeOf(m); ours && m.Pool != "" && job.AsksFor(m.Pool) && scope.Contains(ref.Repo) {
				machines = append(machines, m)
			}
		}
		if len(machines) > 0 {
			reason, detail := whyPoolWaits(machines, f.Now())
			waiting = append(waiting, WaitingJob{ref, job, machines[0].Pool, reason, detail})
		}
	}
	return waiting
}

func whyPoolWaits(machines []*cloud.Machine, now time.Time) (reason, detail string) {
	slices.SortFunc(machines, func(a, b *cloud.Machine) int { return b.Created.Compare(a.Created) })
	var (
		live, booting int
		failed        []string // since the newest machine that got a job
		anyWorked     bool
	)
	for _, m := range machines {
		switch anyWorked = anyWorked || m.Run.ID != 0; {
		case !m.Gone():
			live++
			if m.Run.ID == 0 && now.Sub(m.Created) < m.BootTimeout {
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
	return "unknown", "no machine of the pool is on its way: " + AskServe
}
