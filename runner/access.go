package runner

import (
	"context"
	"errors"
	"net/http"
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
	ID       int64  `json:"id"`
	FullName string `json:"full_name"`
	Private  bool   `json:"private"`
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
