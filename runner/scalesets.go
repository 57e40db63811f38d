package runner

import (
	"cmp"
	"context"

	"github.com/runnerctl/runnerctl/internal/scaleset"
)

// ScaleSets returns the scope's scale set service.
func (c *Client) ScaleSets(scope Scope) *scaleset.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.scaleSets[scope] == nil {
		c.scaleSets[scope] = scaleset.New(scaleset.Options{
			API: c.base, ScopeURL: cmp.Or(c.serverURL, "https://"+scope.Host) + "/" + scope.Name(), Transport: c.transport,
			RegistrationToken: func(ctx context.Context) (string, error) { return c.RegistrationToken(ctx, scope) },
		})
	}
	return c.scaleSets[scope]
}
