package sandbox

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const headSHA = "5a4db0c55a4db0c55a4db0c55a4db0c55a4db0c5"

// mostJobsInAReply is as many as GitHub renders before it cuts a request off.
const mostJobsInAReply = 80

type runJSON struct {
	ID         int64       `json:"id"`
	Name       string      `json:"name"`
	Path       string      `json:"path"`
	WorkflowID int64       `json:"workflow_id"`
	Event      string      `json:"event"`
	HeadBranch string      `json:"head_branch"`
	HeadSHA    string      `json:"head_sha"`
	Attempt    int         `json:"run_attempt"`
	Status     Progress    `json:"status"`
	Conclusion *Conclusion `json:"conclusion"`
	CreatedAt  string      `json:"created_at"`
	StartedAt  string      `json:"run_started_at"`
	UpdatedAt  string      `json:"updated_at"`
	HTMLURL    string      `json:"html_url"`
	Repository repoJSON    `json:"repository"`
	HeadRepo   repoJSON    `json:"head_repository"`

	Called []calledJSON `json:"referenced_workflows"`
	Actor  actorJSON    `json:"actor"`
}

// Actor sets off every run.
const Actor = "octocat"

type actorJSON struct {
	Login string `json:"login"`
}

func (c *githubCall) renderRun(r *Run, a *attempt) runJSON {
	return runJSON{
		ID: r.ID, Name: r.workflow.Name, Path: r.workflow.Path, WorkflowID: r.workflow.id, Event: r.event,
		HeadBranch: r.branch, HeadSHA: headSHA, Attempt: a.number, Status: a.progress(), Conclusion: orNull(a.conclusion),
		CreatedAt: stamp(r.attempts[0].started), StartedAt: stamp(a.started), UpdatedAt: stamp(a.updated),
		HTMLURL: r.htmlURL(), Repository: c.renderRepo(r.repo), HeadRepo: c.renderRepo(r.headRepo),
		Called: r.workflow.called(), Actor: actorJSON{Actor},
	}
}

func (c *githubCall) listRuns() reply {
	var only *workflow
	if len(c.Targets) > 0 {
		if only = c.workflow(); only == nil {
			return notFound()
		}
	}
	status, event, branch, created := c.query.Get("status"), c.query.Get("event"), c.query.Get("branch"), c.query.Get("created")
	filtered := status+event+branch+created != ""
	shown := func(r *Run) *attempt {
		if filtered {
			return r.indexed()
		}
		return r.latest()
	}
	var runs []*Run
	for _, r := range slices.Backward(c.scope.runs) {
		a := shown(r)
		if a != nil && wants(only, r.workflow) && wants(event, r.event) && wants(branch, r.branch) && within(created, r.attempts[0].started) &&
			(wants(status, string(a.conclusion)) || status == string(a.progress())) {
			runs = append(runs, r)
		}
	}
	total := len(runs)
	if filtered {
		runs = runs[:min(total, 1000)]
	}
	return listPage(c, "workflow_runs", total, runs, func(r *Run) runJSON { return c.renderRun(r, shown(r)) })
}

// indexed returns the run as the search index behind filtered lists has it, or nil. The index learns late that an
// attempt has begun or ended.
func (r *Run) indexed() *attempt {
	asOf := r.w.now.Add(-r.w.opts.IndexLag)
	for _, a := range slices.Backward(r.attempts) {
		switch {
		case a.started.After(asOf):
		case a.conclusion != "" && a.updated.After(asOf):
			return &attempt{number: a.number, started: a.started, updated: a.started, status: InProgress}
		default:
			return a
		}
	}
	return nil
}

// within reads GitHub's search syntax for dates: >=A, <B, A..B, or one day.
func within(span string, t time.Time) bool {
	if span == "" {
		return true
	}
	compare := func(bound string) int {
		if exact, err := time.Parse(time.RFC3339, bound); err == nil {
			return t.Truncate(time.Second).Compare(exact)
		}
		return strings.Compare(t.Format(time.DateOnly), bound)
	}
	if from, to, ok := strings.Cut(span, ".."); ok {
		return (from == "*" || compare(from) >= 0) && (to == "*" || compare(to) <= 0)
	}
	bound := strings.TrimLeft(span, "<>=")
	operator, order := strings.TrimSuffix(span, bound), compare(bound)
	return order > 0 && strings.Contains(operator, ">") || order < 0 && strings.Contains(operator, "<") ||
		order == 0 && operator != "<" && operator != ">"
}

// run finds the run that the path names, and the attempt that it names or else the latest.
func (c *githubCall) run() (*Run, *attempt) {
	r := c.w.runs[c.id(0)]
	switch {
	case r == nil || r.deleted || r.repo != c.scope:
		return nil, nil
	case len(c.Targets) == 1:
		return r, r.latest()
	case c.id(1) < 1 || c.id(1) > int64(len(r.attempts)):
		return nil, nil
	}
	return r, r.attempts[c.id(1)-1]
}

func (c *githubCall) getRun() reply {
	r, a := c.run()
	if r == nil {
		return notFound()
	}
	return jsonReply(http.StatusOK, c.renderRun(r, a))
}

func (c *githubCall) rerunRun() reply {
	r, _ := c.run()
	return rerunReply(r, everyJob)
}

func (c *githubCall) rerunFailedJobs() reply {
	r, _ := c.run()
	return rerunReply(r, failedJob)
}

func (c *githubCall) rerunJob() reply {
	j := c.job()
	switch {
	case j == nil:
		return notFound()
	case j.attempt != j.run.latest():
		return githubError(http.StatusForbidden, "Only jobs from the current attempt can be re-run")
	}
	return rerunReply(j.run, func(other *Job) bool { return other == j })
}

func rerunReply(r *Run, chosen func(*Job) bool) reply {
	if r == nil {
		return notFound()
	}
	if refusal := r.rerun(chosen); refusal != "" {
		return githubError(http.StatusForbidden, refusal)
	}
	return jsonReply(http.StatusCreated, struct{}{})
}

func (c *githubCall) cancelRun() reply {
	r, a := c.run()
	switch {
	case r == nil:
		return notFound()
	case a.conclusion != "":
		return githubError(http.StatusConflict, "Cannot cancel a workflow run that is completed.")
	}
	c.w.after(c.w.opts.CancelAfter, func() { r.complete(a, Cancelled) })
	return jsonReply(http.StatusAccepted, struct{}{})
}

type jobJSON struct {
	ID           int64       `json:"id"`
	RunID        int64       `json:"run_id"`
	Attempt      int         `json:"run_attempt"`
	Name         string      `json:"name"`
	WorkflowName string      `json:"workflow_name"`
	HeadSHA      string      `json:"head_sha"`
	Status       Progress    `json:"status"`
	Conclusion   *Conclusion `json:"conclusion"`
	CreatedAt    string      `json:"created_at"`
	StartedAt    string      `json:"started_at"`
	CompletedAt  *string     `json:"completed_at"`
	Labels       []string    `json:"labels"`
	RunnerID     *int64      `json:"runner_id"`
	RunnerName   *string     `json:"runner_name"`
	Steps        []stepJSON  `json:"steps"`
	HTMLURL      string      `json:"html_url"`
	CheckRunURL  string      `json:"check_run_url"`
}

type stepJSON struct {
	Number      int         `json:"number"`
	Name        string      `json:"name"`
	Status      Progress    `json:"status"`
	Conclusion  *Conclusion `json:"conclusion"`
	StartedAt   string      `json:"started_at"`
	CompletedAt *string     `json:"completed_at"`
}

func (c *githubCall) renderJob(j *Job) jobJSON {
	out := jobJSON{
		ID: j.ID, RunID: j.run.ID, Attempt: j.attempt.number, Name: j.Name, WorkflowName: j.run.workflow.Name, HeadSHA: headSHA,
		Status: j.status, Conclusion: orNull(j.conclusion), Labels: j.spec.Labels, Steps: []stepJSON{},
		CreatedAt: stamp(j.created), StartedAt: stamp(j.started), CompletedAt: orNull(stamp(j.ended)),
		HTMLURL:     fmt.Sprintf("%s/job/%d", j.run.htmlURL(), j.ID),
		CheckRunURL: c.apiURL("/repos/%s/check-runs/%d", j.run.repo.name, j.ID),
	}
	switch {
	case j.runner != nil:
		out.RunnerID, out.RunnerName = &j.runner.ID, &j.runner.Name
	case j.hostedID != 0:
		out.RunnerID, out.RunnerName = &j.hostedID, new(hostedName(j.hostedID))
	case j.ID%2 == 0: // GitHub has two spellings of "unassigned", and a client must take both.
		out.RunnerID, out.RunnerName = new(int64), new(string)
		return out
	default:
		return out
	}

	steps := j.steps
	if !j.reported {
		steps = j.stepsEndingIn(j.conclusion)
	}
	for i, step := range steps {
		shown := stepJSON{Number: i + 1, Name: step.Name, Status: InProgress, StartedAt: out.StartedAt}
		if step.Conclusion != "" {
			shown.Status, shown.Conclusion, shown.CompletedAt = Completed, &step.Conclusion, new(stamp(cmp.Or(step.Ended, j.ended)))
		}
		out.Steps = append(out.Steps, shown)
	}
	return out
}

func (c *githubCall) listJobs() reply {
	r, only := c.run()
	if r == nil {
		return notFound()
	}
	if c.Op == "ListJobs" && c.query.Get("filter") == "all" {
		only = nil
	}
	var jobs []*Job
	for _, a := range r.attempts {
		for _, j := range a.jobs {
			if wants(only, a) && j.status != unlisted {
				jobs = append(jobs, j)
			}
		}
	}
	if min(c.number("per_page", 30), len(jobs)) > mostJobsInAReply {
		return githubError(http.StatusBadGateway, "Server Error")
	}
	return listPage(c, "jobs", len(jobs), jobs, c.renderJob)
}

func (c *githubCall) job() *Job {
	j := c.w.jobs[c.id(0)]
	if j == nil || j.status == unlisted || j.run.deleted || j.run.repo != c.scope {
		return nil
	}
	return j
}

func (c *githubCall) getJob() reply {
	j := c.job()
	if j == nil {
		return notFound()
	}
	return jsonReply(http.StatusOK, c.renderJob(j))
}

func (c *githubCall) listAnnotations() reply {
	type annotationJSON struct {
		Path    string `json:"path"`
		Level   string `json:"annotation_level"`
		Title   string `json:"title"`
		Message string `json:"message"`
	}
	j := c.job()
	if j == nil {
		return notFound()
	}
	return listPage(c, "", len(j.annotations), j.annotations, func(a Annotation) annotationJSON {
		return annotationJSON{Path: ".github", Level: a.Level, Message: a.Message}
	})
}
