package runner

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-github/v57/github"
	"golang.org/x/crypto/nacl/box"
)

// Repository is what set-up needs to know of one.
type Repository struct {
	ID          int64  `json:"id"`
	FullName    string `json:"full_name"` // in GitHub's own letter case, which IAM compares
	Private     bool   `json:"private"`
	Owner       Owner  `json:"owner"`
	Permissions struct {
		Admin bool `json:"admin"`
	} `json:"permissions"`
}

// Owner is a person's account or an organization.
type Owner struct {
	ID    int64  `json:"id"`
	Login string `json:"login"`
	Type  string `json:"type"`
	// Plan is shown only to an organization's owners.
	Plan struct {
		Name string `json:"name"`
	} `json:"plan"`
}

// IsOrg reports whether the owner is an organization.
func (o Owner) IsOrg() bool { return o.Type == "Organization" }

// Repository reads a repository.
func (c *Client) Repository(ctx context.Context, repo Scope) (Repository, error) {
	r, _, err := get[Repository](ctx, c, call{repo, "read", administer, repeatable}, repo.path(""))
	return r, err
}

// Organization reads an organization.
func (c *Client) Organization(ctx context.Context, org Scope) (Owner, error) {
	o, _, err := get[Owner](ctx, c, call{org, "read", administer, repeatable}, org.path(""))
	return o, err
}

// send makes a change that has the same result if it is made twice. A nil body is left out.
func (c *Client) send(ctx context.Context, scope Scope, doing, method, path string, body any) error {
	return c.do(ctx, call{scope, doing, administer, repeatable}, func(gh *github.Client) (*github.Response, error) {
		req, err := gh.NewRequest(method, scope.path(path), body)
		if err != nil {
			return nil, err
		}
		return gh.Do(ctx, req, nil)
	})
}

// Variables returns a repository's own Actions variables.
func (c *Client) Variables(ctx context.Context, repo Scope) (map[string]string, error) {
	values := map[string]string{}
	for number := 1; number != 0; {
		page, next, err := get[github.ActionsVariables](ctx, c, call{repo, "list the variables of", administer, repeatable},
			repo.path(fmt.Sprintf("/actions/variables?per_page=30&page=%d", number)))
		if err != nil {
			return nil, err
		}
		for _, v := range page.Variables {
			values[v.Name] = v.Value
		}
		number = next
	}
	return values, nil
}

// SetVariable makes or changes a repository's variable.
func (c *Client) SetVariable(ctx context.Context, repo Scope, name, value string) error {
	doing, body := "set the variable "+name+" of", map[string]string{"name": name, "value": value}
	err := c.send(ctx, repo, doing, http.MethodPost, "/actions/variables", body)
	if status(err) == http.StatusConflict {
		return c.send(ctx, repo, doing, http.MethodPatch, "/actions/variables/"+name, body)
	}
	return err
}

// DeleteVariable deletes a repository's variable, if it has it.
func (c *Client) DeleteVariable(ctx context.Context, repo Scope, name string) error {
	return unlessGone(c.send(ctx, repo, "delete the variable "+name+" of", http.MethodDelete, "/actions/variables/"+name, nil))
}

// HasSecret reports whether the scope itself has an Actions secret of that name.
func (c *Client) HasSecret(ctx context.Context, scope Scope, name string) (bool, error) {
	_, _, err := get[github.Secret](ctx, c, call{scope, "look for the secret " + name + " of", administer, repeatable}, scope.path("/actions/secrets/"+name))
	return err == nil, unlessGone(err)
}

// SetSecret makes or replaces an Actions secret. An organization's reaches only the repositories with those ids.
func (c *Client) SetSecret(ctx context.Context, scope Scope, name string, value []byte, repositories []int64) error {
	doing := "store the secret " + name + " in"
	key, _, err := get[github.PublicKey](ctx, c, call{scope, doing, administer, repeatable}, scope.path("/actions/secrets/public-key"))
	if err != nil {
		return err
	}
	recipient, err := base64.StdEncoding.DecodeString(key.GetKey())
	if err != nil || len(recipient) != 32 {
		return fmt.Errorf("cannot %s %s: GitHub's public key is not 32 bytes in base64", doing, scope.Name())
	}
	sealed, err := box.SealAnonymous(nil, value, (*[32]byte)(recipient), rand.Reader)
	if err != nil {
		return err
	}
	secret := github.EncryptedSecret{KeyID: key.GetKeyID(), EncryptedValue: base64.StdEncoding.EncodeToString(sealed)}
	if scope.IsOrg() {
		secret.Visibility, secret.SelectedRepositoryIDs = "selected", repositories
	}
	return c.send(ctx, scope, doing, http.MethodPut, "/actions/secrets/"+name, secret)
}

// ShareSecret lets one more repository read an organization's secret.
func (c *Client) ShareSecret(ctx context.Context, org Scope, name string, repository int64) error {
	return c.send(ctx, org, "share the secret "+name+" of", http.MethodPut, fmt.Sprintf("/actions/secrets/%s/repositories/%d", name, repository), nil)
}

// UnshareSecret takes an organization's secret from one repository, if that has it.
func (c *Client) UnshareSecret(ctx context.Context, org Scope, name string, repository int64) error {
	return unlessGone(c.send(ctx, org, "withdraw the secret "+name+" of", http.MethodDelete, fmt.Sprintf("/actions/secrets/%s/repositories/%d", name, repository), nil))
}

// DeleteSecret deletes the scope's secret, if it has it.
func (c *Client) DeleteSecret(ctx context.Context, scope Scope, name string) error {
	return unlessGone(c.send(ctx, scope, "delete the secret "+name+" of", http.MethodDelete, "/actions/secrets/"+name, nil))
}

func unlessGone(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
