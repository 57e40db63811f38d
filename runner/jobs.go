package runner

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// maxJobWalks bounds how often a list of jobs that shifts under us is read again.
	maxJobWalks = 3
	// jobsPerPage is small because GitHub answers 502, every time, to a page of about 90 jobs.
	jobsPerPage = 30
)

// Job is one job in one attempt of a run.
type Job struct {
	ID         int64      `json:"id"`
	RunID      int64      `json:"run_id"`
	Attempt    int        `json:"run_attempt"`
	Name       string     `json:"name"`
	Status     Status     `json:"status"`
	Conclusion Conclusion `json:"conclusion"`
	Commit     string     `json:"head_sha"`
	Labels     []string   `json:"labels"`
	// RunnerName is what ties a job to a runner. GitHub's own runners are
	// numbered apart from ours, so an equal id alone proves nothing.
	RunnerName string    `json:"runner_name"`
	RunnerID   int64     `json:"runner_id"`
	Created    time.Time `json:"created_at"`
	Started    time.Time `json:"started_at"`
	Completed  time.Time `json:"completed_at"`
	URL        string    `json:"html_url"`
	Steps      []Step    `json:"steps"`
}

// Step is one step of a job. One that its runner never finished has no conclusion.
type Step struct {
	Name       string     `json:"name"`
	Conclusion Conclusion `json:"conclusion"`
	Completed  time.Time  `json:"completed_at"`
}

func (j Job) id() int64 { return j.ID }

// Run returns the run that the job is in.
func (j Job) Run() RunRef { return ParseRunURL(j.URL).RunRef }

// Original returns the job as the attempt that ran it lists it. A later attempt
// that did not run it again lists a copy, which has no annotations.
func (j Job) Original(jobsOfRun []Job) Job {
	for _, other := range jobsOfRun {
		if other.Attempt < j.Attempt && other.Name == j.Name && other.RunnerName == j.RunnerName && other.Completed.Equal(j.Completed) {
			j = other
		}
	}
	return j
}

// Assigned reports whether a runner has, or had, the job.
func (j Job) Assigned() bool { return j.RunnerName != "" || j.RunnerID != 0 }

// Unstarted reports whether the job has yet to get a runner.
func (j Job) Unstarted() bool {
	return j.Status != Completed && j.Status != InProgress && !j.Assigned()
}

// IsQueued reports whether the job waits for nothing but a runner.
func (j Job) IsQueued() bool { return j.Status == Queued && !j.Assigned() && len(j.Labels) > 0 }

// AsksFor reports whether the label is in the job's runs-on, in any letter case.
func (j Job) AsksFor(label string) bool {
	return slices.ContainsFunc(j.Labels, func(l string) bool { return strings.EqualFold(l, label) })
}

// Job reads one job.
func (c *Client) Job(ctx context.Context, repo Scope, id int64) (Job, error) {
	job, _, err := get[Job](ctx, c, call{repo, fmt.Sprintf("read job %d of", id), readActions, repeatable}, repo.path(fmt.Sprint("/actions/jobs/", id)))
	return job, err
}

// Jobs returns every job of the run, in all its attempts, or an error: the
// one job that a shifted page hides could be the one that is working.
func (c *Client) Jobs(ctx context.Context, ref RunRef) ([]Job, error) {
	what := call{ref.Repo, fmt.Sprintf("list the jobs of run %d of", ref.ID), readActions, repeatable}
	for range maxJobWalks {
		list, err := walk[Job](ctx, c, what, ref.path("/jobs"), url.Values{"filter": {"all"}, "per_page": {strconv.Itoa(jobsPerPage)}})
		if err != nil || list.Whole {
			return list.Items, err
		}
	}
	return nil, fmt.Errorf("cannot %s %s: the list kept changing", what.doing, ref.Repo.Name())
}
