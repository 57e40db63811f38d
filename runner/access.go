package runner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/samber/lo"
)

// IsDenied reports whether GitHub turned the credentials away. A 404 counts,
// so ask this only of a call whose subject cannot have gone.
func IsDenied(err error) bool {
	s := status(err)
	if app, ok := errors.AsType[*appError](err); ok {
		s = app.status
	}
	return s == http.StatusUnauthorized || s == http.StatusForbidden || s == http.StatusNotFound
}

type repository struct {
	ID            int64  `json:"id"`
	FullName      string `json:"full_name"`
	Private       bool   `json:"private"`
	Archived      bool   `json:"archived"`
	DefaultBranch string `json:"default_branch"`
}

func (r repository) id() int64 { return r.ID }

func (c *Client) repository(ctx context.Context, repo Scope) (repository, error) {
	r, _, err := get[repository](ctx, c, call{repo, "read", public, repeatable}, repo.path(""))
	return r, err
}

// IsPublic reports whether anyone can read the repository.
func (c *Client) IsPublic(ctx context.Context, repo Scope) (bool, error) {
	r, err := c.repository(ctx, repo)
	return err == nil && !r.Private, err
}

// ActiveRepositories returns up to that many of the organization's repositories, those that were pushed to last first.
func (c *Client) ActiveRepositories(ctx context.Context, org Scope, most int) (repos []Scope, err error) {
	for number := 1; number != 0 && len(repos) < most; {
		var page []repository
		path := org.path(fmt.Sprintf("/repos?sort=pushed&per_page=%d&page=%d", pageSize, number))
		if page, number, err = get[[]repository](ctx, c, call{org, "list the repositories of", public, repeatable}, path); err != nil {
			return nil, err
		}
		for _, r := range page {
			if owner, name, _ := strings.Cut(r.FullName, "/"); !r.Archived {
				repos = append(repos, NewScope(org.Host, owner, name))
			}
		}
	}
	return lo.Take(repos, most), nil
}
