package runner

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"time"
)

// RunDetails is a run together with what it is a run of.
type RunDetails struct {
	Run
	WorkflowID int64  `json:"workflow_id"`
	Path       string `json:"path"` // of the workflow's file
	Workflow   string `json:"name"`
	Event      string `json:"event"`
	Branch     string `json:"head_branch"`
	Commit     string `json:"head_sha"`
	// HeadRepo has the branch. It is a fork for some pull requests.
	HeadRepo struct {
		ID int64 `json:"id"`
	} `json:"head_repository"`
	Created time.Time `json:"created_at"`
	Updated time.Time `json:"updated_at"`
	URL     string    `json:"html_url"`
}

// RunDetails reads one run.
func (c *Client) RunDetails(ctx context.Context, ref RunRef) (RunDetails, error) {
	return readRun[RunDetails](ctx, c, ref)
}

// RunsSince lists the repository's runs that have the status and were created on or after that day, newest first.
// Like every filtered list, it comes from an index that can be days out of date.
func (c *Client) RunsSince(ctx context.Context, repo Scope, status Status, day time.Time) (Listing[RunDetails], error) {
	query := url.Values{"status": {string(status)}, "exclude_pull_requests": {"true"}, "created": {">=" + day.UTC().Format(time.DateOnly)}}
	return walk[RunDetails](ctx, c, call{repo, "list runs of", readActions, repeatable}, repo.path("/actions/runs"), query)
}

// NewestRuns returns a hundred of the repository's runs, of which page 1 has the
// newest. Being unfiltered, the list is never out of date.
func (c *Client) NewestRuns(ctx context.Context, repo Scope, page int) ([]RunDetails, error) {
	return c.pageOfRuns(ctx, repo, "/actions/runs", url.Values{"page": {strconv.Itoa(page)}})
}

// NewestRunsWith returns the repository's hundred newest runs that have the status. They are
// the newest by their beginning: GitHub cannot list runs by their end.
func (c *Client) NewestRunsWith(ctx context.Context, repo Scope, status Status) ([]RunDetails, error) {
	return c.pageOfRuns(ctx, repo, "/actions/runs", url.Values{"status": {string(status)}})
}

// RunsLike returns the newest runs of the run's workflow, on its branch and on others. A run can be in it twice.
func (c *Client) RunsLike(ctx context.Context, repo Scope, run RunDetails) ([]RunDetails, error) {
	path := fmt.Sprintf("/actions/workflows/%d/runs", run.WorkflowID)
	runs, err := c.pageOfRuns(ctx, repo, path, url.Values{})
	if err != nil || len(runs) < pageSize || runs[len(runs)-1].ID <= run.ID {
		return runs, err
	}
	// The branch's own list reaches further back, but may lack its newest runs.
	older, err := c.pageOfRuns(ctx, repo, path, url.Values{"branch": {run.Branch}})
	return append(runs, older...), err
}

func (c *Client) pageOfRuns(ctx context.Context, repo Scope, path string, query url.Values) ([]RunDetails, error) {
	query.Set("exclude_pull_requests", "true")
	query.Set("per_page", strconv.Itoa(pageSize))
	list, _, err := get[page[RunDetails]](ctx, c, call{repo, "list runs of", readActions, repeatable}, repo.path(path)+"?"+query.Encode())
	return list.Runs, err
}
