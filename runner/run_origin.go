package runner

import (
	"context"
	"fmt"
)

// RunOrigin returns the name of a run's workflow, and the login of whoever set the run off.
func (c *Client) RunOrigin(ctx context.Context, ref RunRef) (workflow, actor string, err error) {
	run, _, err := get[struct {
		Name  string
		Actor struct{ Login string }
	}](ctx, c, call{ref.Repo, fmt.Sprintf("read run %d of", ref.ID), readActions, repeatable}, ref.path(""))
	return run.Name, run.Actor.Login, err
}
