package runner

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/google/go-github/v57/github"
)

// Workflow is a workflow that GitHub knows of, on any branch.
type Workflow struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Path  string `json:"path"`
	State string `json:"state"` // "active", "disabled_inactivity", "disabled_manually" and so on
}

func (w Workflow) id() int64 { return w.ID }

// Workflows lists the repository's workflows.
func (c *Client) Workflows(ctx context.Context, repo Scope) ([]Workflow, error) {
	list, err := walk[Workflow](ctx, c, call{repo, "list workflows of", readActions, repeatable}, repo.path("/actions/workflows"), url.Values{})
	return list.Items, err
}

// WorkflowText returns the workflow's file, as the default branch has it.
func (c *Client) WorkflowText(ctx context.Context, repo Scope, w Workflow) (string, error) {
	path := repo.path("/contents/" + (&url.URL{Path: w.Path}).EscapedPath())
	file, _, err := get[github.RepositoryContent](ctx, c, call{repo, "read the workflow files of", readContents, repeatable}, path)
	if err != nil || file.Content == nil {
		return "", err
	}
	return file.GetContent()
}

// FinishedRun is how and when a run ended.
type FinishedRun struct {
	Conclusion Conclusion `json:"conclusion"`
	Ended      time.Time  `json:"updated_at"`
	URL        string     `json:"html_url"`
	ID         int64      `json:"id"`
}

// LastRun returns the workflow's newest finished run, or the zero one.
func (c *Client) LastRun(ctx context.Context, repo Scope, w Workflow) (FinishedRun, error) {
	type runs struct {
		Runs []FinishedRun `json:"workflow_runs"`
	}
	path := repo.path(fmt.Sprintf("/actions/workflows/%d/runs?status=completed&per_page=1", w.ID))
	found, _, err := get[runs](ctx, c, call{repo, "list runs of", readActions, repeatable}, path)
	if len(found.Runs) == 0 {
		return FinishedRun{}, err
	}
	return found.Runs[0], nil
}
