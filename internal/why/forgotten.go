package why

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

// JobAccount is what GitHub alone can tell about a job.
type JobAccount struct {
	Job   runner.Job
	Cause history.Cause
}

func (e explainer) jobsOfForgottenMachines(ctx context.Context, q query) []JobAccount {
	var accounts []JobAccount
	for _, job := range q.jobs {
		job = job.Original(q.jobsOfRun)
		_, ours := runner.NameTime(job.RunnerName)
		told := slices.ContainsFunc(accounts, func(a JobAccount) bool { return a.Job.ID == job.ID })
		if !ours || told || e.MachineOf(job.RunnerName) != nil {
			continue
		}
		end := history.End{Job: job}
		e.NoteError(e.ReadAnnotations(ctx, &end))
		accounts = append(accounts, JobAccount{job, end.Cause()})
	}
	return accounts
}

// untagged looks an instance id up directly, since a terminated machine can lose its tags.
func (e explainer) untagged(ctx context.Context, q query) (a Account, found bool) {
	id := strings.ToLower(q.Name)
	if !strings.HasPrefix(id, "i-") {
		return a, false
	}
	listed, err := e.Cloud.List(ctx, e.Regions, cloud.Query{IDs: []string{id}})
	e.Problem(err)
	m, _ := listed.ByID(id)
	if !m.Gone() || !m.TagsLost {
		return a, false
	}
	e.Note("EC2 has dropped the tags of " + id + ", so its runner and its run are unknown: the run's URL gives GitHub's half of the story")
	r := &evidence.Reading{Subject: evidence.Subject{Machine: &m}}
	return e.account(ctx, r, reconcile.Verdict{Machine: m, Cost: e.Prices(ctx, m).Cost(&m, time.Time{}, e.Now())}), true
}
