package why

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/runner"
)

// poolsAndTheirJobs gives the answer of `runnerctl status`, for a run that has queued jobs or for a pool's name.
func (e explainer) poolsAndTheirJobs(ctx context.Context, q query) (pools []status.PoolReport, waiting []status.WaitingJob) {
	question := status.Question{GitHub: e.GitHub, Cloud: e.Cloud, Regions: e.Regions}
	if _, isRunner := runner.NameTime(q.Name); isRunner || strings.HasPrefix(q.Name, "i-") {
		return nil, nil
	}
	if q.Run.ID != 0 {
		question.Scope, question.Queued = q.Run.Repo, lo.Filter(q.jobs, func(job runner.Job, _ int) bool { return job.IsQueued() })
		if len(question.Queued) == 0 {
			return nil, nil
		}
		r := e.readStatus(ctx, question)
		waiting = lo.Filter(r.Waiting, func(w status.WaitingJob, _ int) bool { return w.RunID == q.Run.ID })
		for _, job := range r.ForNoPool {
			if job.RunID == q.Run.ID && len(r.Pools) > 0 {
				waiting = append(waiting, status.WaitingJob{Job: job, Reason: status.Labels, Detail: noPoolHas(job, r, e.Regions)})
			}
		}
		return nil, waiting
	}
	for _, question.Scope = range e.Scopes {
		question.OnlyPool = q.Name
		r := e.readStatus(ctx, question)
		pools, waiting = append(pools, r.Pools...), append(waiting, r.Waiting...)
	}
	return lo.UniqBy(pools, func(p status.PoolReport) runner.Scope { return p.Scope }), lo.UniqBy(waiting, func(w status.WaitingJob) int64 { return w.ID })
}

// readStatus reports only a note for what it cannot read, since most who ask have no pools.
func (e explainer) readStatus(ctx context.Context, question status.Question) status.Report {
	r := status.Read(ctx, question)
	if len(r.Pools) > 0 {
		e.NoteError(errors.Join(r.Problems...))
		for _, text := range r.ServesErrors {
			e.Note("serve says: " + text)
		}
	}
	return r
}

func noPoolHas(job runner.Job, r status.Report, regions []string) string {
	labels := strings.Join(job.Labels, ", ")
	if r.ServedAt.IsZero() {
		return fmt.Sprintf("it asks for %s, and no serve has been heard from in %s: give serve's first region with --region", labels, strings.Join(regions, " or "))
	}
	names := lo.Map(r.Pools, func(p status.PoolReport, _ int) string { return p.Name })
	return fmt.Sprintf("no pool has the labels %s: unless other runners do, write one of %s in runs-on", labels, strings.Join(names, ", "))
}
