package runner

import (
	"context"
	"errors"
	"strings"
	"time"
)

// nameLife is how long a scope's name is remembered. Most that are asked about are other teams', and a 404 costs quota.
const nameLife = 15 * time.Minute

type currentName struct {
	scope Scope
	at    time.Time
}

// CurrentName returns what a scope is called today, as far as the asker's credentials can tell. GitHub redirects a
// repository's old name after a rename or a transfer. It gives the zero Scope for a name that it does not know, as an
// organization's old one is.
func (c *Client) CurrentName(ctx context.Context, scope, asker Scope) (Scope, error) {
	if known, ok := c.names.Load([2]Scope{scope, asker}); ok && time.Since(known.(currentName).at) < nameLife {
		return known.(currentName).scope, nil
	}
	found, _, err := get[repository](ctx, c, call{asker, "look for an earlier name of", public, once}, scope.path(""))
	var current Scope
	switch owner, name, isRepo := strings.Cut(found.FullName, "/"); {
	case errors.Is(err, ErrNotFound):
	case err != nil:
		return Scope{}, err
	case isRepo:
		current = NewScope(scope.Host, owner, name)
	default:
		current = scope
	}
	c.names.Store([2]Scope{scope, asker}, currentName{current, time.Now()})
	return current, nil
}
