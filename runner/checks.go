package runner

import (
	"context"
	"errors"
	"net/url"

	"github.com/google/go-github/v57/github"
)

// checkName never varies, so that our check cannot pass for one that a branch requires.
const checkName = "runnerctl"

// AddNeutralCheck puts a finished check run on the commit, unless it has one of ours. The summary is Markdown.
func (c *Client) AddNeutralCheck(ctx context.Context, repo Scope, commit, title, summary string) error {
	earlier, _, err := get[page[struct{}]](ctx, c, call{repo, "list the checks of", writeChecks, repeatable},
		repo.path("/commits/"+url.PathEscape(commit)+"/check-runs?check_name="+checkName))
	if earlier.Total > 0 || err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	return c.do(ctx, call{repo, "add a check to", writeChecks, once}, func(gh *github.Client) (*github.Response, error) {
		_, resp, err := gh.Checks.CreateCheckRun(ctx, repo.Owner, repo.Repo, github.CreateCheckRunOptions{
			Name: checkName, HeadSHA: commit, Status: new(string(Completed)), Conclusion: new("neutral"),
			Output: &github.CheckRunOutput{Title: &title, Summary: &summary},
		})
		return resp, err
	})
}
