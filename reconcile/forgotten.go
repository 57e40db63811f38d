package reconcile

// EC2 can drop a terminated machine's tags well before it drops the machine,
// and the machine's retries are among them.

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/runner"
)

// lapseShownFor is how long after a run's end a pass still says that its retries may have lapsed.
const lapseShownFor = 2 * time.Hour

// recordMemory holds, by id, the machines with retries that earlier passes of one Reconciler saw.
type recordMemory struct {
	mu       sync.Mutex
	machines map[string]cloud.Machine
}

// recall returns the remembered machines that have lost their tags, with what
// EC2 still says about them, and remembers those that are listed.
func (r *recordMemory) recall(ctx context.Context, aws *cloud.Client, listed []cloud.Machine) ([]cloud.Machine, error) {
	r.mu.Lock()
	missing := maps.Clone(r.machines)
	r.mu.Unlock()
	remembered := map[string]cloud.Machine{}
	for _, m := range listed {
		if delete(missing, m.ID); ending.HasRetries(&m) {
			remembered[m.ID] = m
		}
	}

	var regions []string
	for _, m := range missing {
		regions = append(regions, m.Region)
	}
	slices.Sort(regions)
	found, err := aws.Find(ctx, slices.Compact(regions), slices.Sorted(maps.Keys(missing)))
	if err != nil {
		maps.Copy(remembered, missing)
	}
	var recalled []cloud.Machine
	for _, now := range found {
		// If it was last seen running, its ended tag was never read. So skip it if an API call ended it, which may have been a stop.
		if m := missing[now.ID]; now.Gone() && (m.Gone() || now.StateReason != cloud.TerminatedByCall) {
			m.State, m.StateReason, m.StateMessage, m.Halted = now.State, now.StateReason, now.StateMessage, now.Halted
			recalled, remembered[m.ID] = append(recalled, m), m
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.machines = remembered
	return recalled, err
}

// noteLapsedRetries names the runs that lost a job on a machine of which no record is left.
func (r retrier) noteLapsedRetries(ctx context.Context) {
	if r.report.Partial || r.fleet.isLargeAndHealthy() {
		return
	}
	launchers := map[runner.RunRef]bool{}
	for _, m := range slices.Concat(r.fleet.live, r.fleet.gone) {
		launchers[m.Run], launchers[m.Owner()] = true, true
	}
	for _, repo := range r.fleet.repos() {
		newest, err := r.observer.Newest(ctx, repo)
		r.report.problem(err)
		failed := slices.DeleteFunc(slices.Sorted(maps.Keys(newest)), func(id int64) bool {
			run := newest[id]
			return run.Conclusion != runner.Failure && run.Conclusion != runner.Cancelled ||
				r.fleet.now().Sub(run.Updated) > lapseShownFor || launchers[runner.RunRef{Repo: repo, ID: id}]
		})
		for _, id := range failed[max(len(failed)-evidence.Few, 0):] {
			r.noteLapse(ctx, runner.RunRef{Repo: repo, ID: id}, newest[id].Attempt)
		}
	}
}

func (r retrier) noteLapse(ctx context.Context, ref runner.RunRef, attempt int) {
	jobs, err := r.observer.Jobs(ctx, ref)
	r.report.noteError(err)
	for _, job := range jobs {
		if _, ours := runner.NameTime(job.RunnerName); ours && job.Attempt == attempt && retry.LooksLost(job) && r.fleet.named(job.RunnerName) == nil {
			r.report.note(fmt.Sprintf("job %q of %s seems to have lost its machine, which these regions no longer list with its tags. "+
				`If it had --retries, they have lapsed: choose "Re-run all jobs"`, job.Name, ref.URL(attempt)))
			return
		}
	}
}
