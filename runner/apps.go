package runner

import (
	"context"
	"errors"

	"github.com/google/go-github/v57/github"
)

// App is a GitHub App.
type App struct {
	ID   int64  `json:"id"`
	Slug string `json:"slug"`
}

// ConvertManifest ends the manifest flow. It returns the owner's new App and its key, which GitHub shows only this once.
func (c *Client) ConvertManifest(ctx context.Context, owner Scope, code string) (app App, key []byte, err error) {
	err = c.do(ctx, call{owner, "get the key of the new App of", public, repeatable}, func(gh *github.Client) (*github.Response, error) {
		made, resp, err := gh.Apps.CompleteAppManifest(ctx, code)
		app, key = App{made.GetID(), made.GetSlug()}, []byte(made.GetPEM())
		return resp, err
	})
	return app, key, err
}

// App returns the App that the Client acts as, which shows that its key is good. The Client must have an AppID.
func (c *Client) App(ctx context.Context, owner Scope) (app App, err error) {
	err = c.app.do(ctx, call{owner, "sign in as the App of", public, repeatable}, func(gh *github.Client) (*github.Response, error) {
		found, resp, err := gh.Apps.Get(ctx, "")
		app = App{found.GetID(), found.GetSlug()}
		return resp, err
	})
	return app, err
}

// IsInstalled reports whether the App that the Client acts as reaches the scope. The Client must have an AppID.
func (c *Client) IsInstalled(ctx context.Context, scope Scope) (bool, error) {
	_, err := c.installation(ctx, scope)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (c *Client) installation(ctx context.Context, scope Scope) (found *github.Installation, err error) {
	err = c.app.do(ctx, call{scope, "find the GitHub App's installation on", installed, repeatable},
		func(gh *github.Client) (resp *github.Response, err error) {
			if scope.IsOrg() {
				found, resp, err = gh.Apps.FindOrganizationInstallation(ctx, scope.Owner)
			} else {
				found, resp, err = gh.Apps.FindRepositoryInstallation(ctx, scope.Owner, scope.Repo)
			}
			return resp, err
		})
	return found, err
}
