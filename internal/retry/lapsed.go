package retry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/runner"
)

// lapseShownFor is how long after a run's end a pass still says that its retries may have lapsed.
const lapseShownFor = 2 * time.Hour

// noteLapsedRetries names the runs that lost a job on a machine of which no record is left.
func (r Retrier) noteLapsedRetries(ctx context.Context) {
	if r.Partial || r.IsLargeAndHealthy() {
		return
	}
	launchers := map[runner.RunRef]bool{}
	for i := range r.Listed {
		launchers[r.Listed[i].Run.RunRef], launchers[r.Listed[i].Claim.Run.RunRef] = true, true
	}
	for _, repo := range r.Repos() {
		newest, err := r.Observer.Newest(ctx, repo)
		r.Problem(err)
		failed := slices.DeleteFunc(slices.Sorted(maps.Keys(newest)), func(id int64) bool {
			run := newest[id]
			return run.Conclusion != runner.Failure && run.Conclusion != runner.Cancelled ||
				r.Now().Sub(run.Updated) > lapseShownFor || launchers[runner.RunRef{Repo: repo, ID: id}]
		})
		for _, id := range failed[max(len(failed)-evidence.Few, 0):] {
			r.noteLapse(ctx, runner.RunRef{Repo: repo, ID: id}, newest[id].Attempt)
		}
	}
}

func (r Retrier) noteLapse(ctx context.Context, ref runner.RunRef, attempt int) {
	jobs, err := r.Observer.Jobs(ctx, ref)
	r.NoteError(err)
	for _, job := range jobs {
		if _, ours := runner.NameTime(job.RunnerName); ours && job.Attempt == attempt && history.LooksLost(job) && r.MachineOf(job.RunnerName) == nil {
			r.Note(fmt.Sprintf("job %q of %s seems to have lost its machine, which these regions no longer list with its tags. "+
				`If it had --retries, they have lapsed: choose "Re-run all jobs"`, job.Name, ref.URL(attempt)))
			return
		}
	}
}
