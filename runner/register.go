package runner

import (
	"context"
	"net/http"

	"github.com/google/go-github/v57/github"
)

// defaultGroupID is the group that repositories have, and must still name.
const defaultGroupID = 1

// Registration is a runner to be. GitHub adds no labels of its own to it.
type Registration struct {
	Name    string
	Labels  []string
	GroupID int64 // 0 means the default group
}

// Register creates a just-in-time registration, good for one runner and one job. The configuration is a secret.
// If it fails, one of that name may exist all the same; RemoveNamed takes it away.
func (c *Client) Register(ctx context.Context, scope Scope, reg Registration) (runnerID int64, config string, err error) {
	runnerID, config, err = c.register(ctx, scope, reg)
	// Our names are unique, so a clash is our own earlier try, whose reply was
	// lost. No call returns that configuration a second time.
	if status(err) == http.StatusConflict {
		if err := c.RemoveNamed(ctx, scope, reg.Name); err != nil {
			return 0, "", err
		}
		return c.register(ctx, scope, reg)
	}
	return runnerID, config, err
}

func (c *Client) register(ctx context.Context, scope Scope, reg Registration) (runnerID int64, config string, err error) {
	req := &github.GenerateJITConfigRequest{Name: reg.Name, Labels: reg.Labels, RunnerGroupID: max(reg.GroupID, defaultGroupID)}
	var made *github.JITRunnerConfig
	err = c.do(ctx, call{scope, "register a runner in", registerRunners, repeatable}, func(gh *github.Client) (resp *github.Response, err error) {
		if scope.IsOrg() {
			made, resp, err = gh.Actions.GenerateOrgJITConfig(ctx, scope.Owner, req)
		} else {
			made, resp, err = gh.Actions.GenerateRepoJITConfig(ctx, scope.Owner, scope.Repo, req)
		}
		return resp, err
	})
	return made.GetRunner().GetID(), made.GetEncodedJITConfig(), err
}

// RegistrationToken returns a secret with which anyone can register runners
// in the scope for an hour. Only a runner that takes many jobs needs one.
func (c *Client) RegistrationToken(ctx context.Context, scope Scope) (string, error) {
	var token *github.RegistrationToken
	err := c.do(ctx, call{scope, "get a registration token for", registerRunners, repeatable}, func(gh *github.Client) (resp *github.Response, err error) {
		if scope.IsOrg() {
			token, resp, err = gh.Actions.CreateOrganizationRegistrationToken(ctx, scope.Owner)
		} else {
			token, resp, err = gh.Actions.CreateRegistrationToken(ctx, scope.Owner, scope.Repo)
		}
		return resp, err
	})
	return token.GetToken(), err
}
