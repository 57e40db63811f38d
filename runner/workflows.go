package runner

import (
	"context"
	"fmt"
	"net/url"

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

// LastRun returns the workflow's newest finished run, or the zero one.
func (c *Client) LastRun(ctx context.Context, repo Scope, w Workflow) (RunDetails, error) {
	runs, err := c.pageOfRuns(ctx, repo, fmt.Sprintf("/actions/workflows/%d/runs", w.ID), url.Values{})
	last, _ := lo.Find(runs, func(run RunDetails) bool { return run.Status == Completed })
	return last, err
}
