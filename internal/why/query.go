package why

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

// query is what Explain was asked about. It reaches further than a cloud.Query, since asking changes nothing.
type query struct {
	cloud.Query
	attempt   int          // of the Run; 0 for all
	jobs      []runner.Job // of that attempt, which may have used machines that it did not launch
	jobsOfRun []runner.Job
}

func (e explainer) parseQuery(ctx context.Context, text string) query {
	q := query{Query: cloud.ParseQuery(text), attempt: runner.ParseRunURL(text).Attempt}
	if slices.ContainsFunc(e.Scopes, func(s runner.Scope) bool { return s.Contains(q.Run.Repo) }) {
		jobs, err := e.Observer.Jobs(ctx, q.Run)
		e.NoteError(err)
		q.jobsOfRun = jobs
		for _, job := range jobs {
			if q.covers(job.Attempt) {
				q.jobs = append(q.jobs, job)
			}
		}
	}
	return q
}

func (q query) covers(attempt int) bool { return q.attempt == 0 || q.attempt == attempt }

func (q query) matches(s evidence.Subject) bool {
	m := s.Machine
	if q.Run.ID != 0 {
		inAttempt := q.covers(m.Run.Attempt) || s.Claimer() == q.Run
		return q.Matches(m) && inAttempt || s.Adopted() && s.Run == q.Run || slices.ContainsFunc(q.jobs, s.Ran)
	}
	return q.Matches(m) || strings.EqualFold(m.Tag("Name"), q.Name) || s.Adopted() && s.Owns(q.Name) ||
		s.Run.ID != 0 && strconv.FormatInt(s.Run.ID, 10) == q.Name
}
