package runner

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/samber/lo"
)

// Group is one of an organization's runner groups.
type Group struct {
	ID           int64  `json:"id"`
	Name         string `json:"name"`
	Default      bool   `json:"default"`
	AllowsPublic bool   `json:"allows_public_repositories"`
}

func (g Group) id() int64 { return g.ID }

// groupRules is a group with the rules on whose jobs it takes.
type groupRules struct {
	Group
	Visibility            string   `json:"visibility"` // all, private or selected
	RestrictedToWorkflows bool     `json:"restricted_to_workflows"`
	Workflows             []string `json:"selected_workflows"` // OWNER/REPO/FILE@REF
}

// Group finds an organization's runner group by name or id; "" finds its default one.
func (c *Client) Group(ctx context.Context, org Scope, name string) (Group, error) {
	g, err := c.group(ctx, org, name)
	return g.Group, err
}

// Groups lists an organization's runner groups.
func (c *Client) Groups(ctx context.Context, org Scope) ([]Group, error) {
	list, err := c.groups(ctx, org)
	return lo.Map(list.Items, func(g groupRules, _ int) Group { return g.Group }), err
}

func (c *Client) groups(ctx context.Context, org Scope) (Listing[groupRules], error) {
	return walk[groupRules](ctx, c, call{org, "list runner groups of", manageRunners, repeatable}, org.path("/actions/runner-groups"), url.Values{})
}

func (c *Client) group(ctx context.Context, org Scope, name string) (groupRules, error) {
	list, err := c.groups(ctx, org)
	if err != nil {
		return groupRules{}, err
	}
	var names []string
	for _, g := range list.Items {
		if name == "" && g.Default || strings.EqualFold(g.Name, name) || fmt.Sprint(g.ID) == name {
			return g, nil
		}
		names = append(names, g.Name)
	}
	return groupRules{}, &UnknownGroupError{Org: org, Name: name, Known: names}
}

// groupRepositories lists the repositories that are selected for a group.
func (c *Client) groupRepositories(ctx context.Context, org Scope, id int64) (Listing[repository], error) {
	what := call{org, "list the repositories of a runner group of", manageRunners, repeatable}
	return walk[repository](ctx, c, what, org.path(fmt.Sprintf("/actions/runner-groups/%d/repositories", id)), url.Values{})
}

// UnknownGroupError means that the organization has no such runner group.
type UnknownGroupError struct {
	Org   Scope
	Name  string
	Known []string
}

func (e *UnknownGroupError) Error() string {
	return fmt.Sprintf("%s has no runner group %q; it has: %s", e.Org.Name(), e.Name, strings.Join(e.Known, ", "))
}
