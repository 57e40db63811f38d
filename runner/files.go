package runner

import (
	"context"
	"net/url"

	"github.com/google/go-github/v57/github"
)

// FileText returns a file as that commit has it or, with no commit, as the default branch does.
func (c *Client) FileText(ctx context.Context, repo Scope, file, commit string) (string, error) {
	address := url.URL{Path: file}
	if commit != "" {
		address.RawQuery = url.Values{"ref": {commit}}.Encode()
	}
	content, _, err := get[github.RepositoryContent](ctx, c, call{repo, "read the files of", readContents, repeatable}, repo.path("/contents/"+address.RequestURI()))
	if err != nil || content.Content == nil {
		return "", err
	}
	return content.GetContent()
}

// HeadCommit returns the default branch's latest commit.
func (c *Client) HeadCommit(ctx context.Context, repo Scope) (string, error) {
	r, err := c.repository(ctx, repo)
	if err != nil {
		return "", err
	}
	branch := url.URL{Path: r.DefaultBranch}
	head, _, err := get[struct{ SHA string }](ctx, c, call{repo, "read the default branch of", readContents, repeatable}, repo.path("/commits/"+branch.EscapedPath()))
	return head.SHA, err
}
