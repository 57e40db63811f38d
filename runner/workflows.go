package runner

import (
	"context"
	"fmt"
	"net/url"

	"github.com/google/go-github/v57/github"

	"github.com/samber/lo"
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
	return c.fileText(ctx, repo, url.URL{Path: w.Path})
}

// WorkflowTextOf returns the workflow's file, as the run's commit has it.
func (c *Client) WorkflowTextOf(ctx context.Context, repo Scope, run RunDetails) (string, error) {
	return c.fileText(ctx, repo, url.URL{Path: run.Path, RawQuery: url.Values{"ref": {run.Commit}}.Encode()})
}

func (c *Client) fileText(ctx context.Context, repo Scope, address url.URL) (string, error) {
	path := repo.path("/contents/" + address.RequestURI())
	file, _, err := get[github.RepositoryContent](ctx, c, call{repo, "read the workflow files of", readContents, repeatable}, path)
	if err != nil || file.Content == nil {
		return "", err
	}
	return file.GetContent()
}

// LastRun returns the workflow's newest finished run, or the zero one.
func (c *Client) LastRun(ctx context.Context, repo Scope, w Workflow) (RunDetails, error) {
	runs, err := c.pageOfRuns(ctx, repo, fmt.Sprintf("/actions/workflows/%d/runs", w.ID), url.Values{})
	last, _ := lo.Find(runs, func(run RunDetails) bool { return run.Status == Completed })
	return last, err
}
