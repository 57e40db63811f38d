package shell

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

// A Query names one running machine.
type Query struct {
	Text    string         // an instance id, a runner's name, a label or a run's URL
	Scopes  []runner.Scope // none means any
	Regions []string       // searched before the others
}

// AmbiguousError means that several running machines answer to a query.
type AmbiguousError struct{ error }

// Find returns the machine. It needs nothing from GitHub.
func (q Query) Find(ctx context.Context, aws *cloud.Client) (cloud.Machine, error) {
	matching, err := q.search(ctx, aws, q.Regions)
	if !slices.ContainsFunc(matching, isLive) {
		// A launch may have fallen back to another region. Many accounts forbid most regions, so an error there says nothing.
		enabled, _ := aws.Regions(ctx, append([]string{cloud.AllRegions}, q.Regions...))
		elsewhere, _ := q.search(ctx, aws, slices.DeleteFunc(enabled, func(region string) bool { return slices.Contains(q.Regions, region) }))
		matching = append(matching, elsewhere...)
	}
	live := slices.DeleteFunc(slices.Clone(matching), func(m cloud.Machine) bool { return !isLive(m) })
	switch {
	case len(live) == 1:
		return live[0], nil
	case len(live) > 1:
		return cloud.Machine{}, q.ambiguity(live)
	case err != nil:
		return cloud.Machine{}, WithPolicyAdvice(err)
	case len(matching) > 0:
		return cloud.Machine{}, fmt.Errorf("%s is %s; `runnerctl why %[1]s` tells why. To keep a machine after a failed job, start it with --hold-on-failure 30m",
			matching[0].ID, matching[0].State)
	}
	return cloud.Machine{}, fmt.Errorf("no machine of runnerctl's in this AWS account answers to %q; `runnerctl list --region all` shows those that run", q.Text)
}

func isLive(m cloud.Machine) bool { return m.State == cloud.Running || m.State == cloud.Pending }

func (q Query) search(ctx context.Context, aws *cloud.Client, regions []string) ([]cloud.Machine, error) {
	machines, err := aws.Inventory(ctx, regions, cloud.HasTag(cloud.TagSchema))
	return slices.DeleteFunc(machines, func(m cloud.Machine) bool { return !q.matches(&m) }), err
}

func (q Query) matches(m *cloud.Machine) bool {
	if run, _, ok := runner.ParseRunURL(q.Text); ok {
		subject := evidence.Ours(m, run.Repo)
		return subject.Run == run || subject.Claimer() == run
	}
	// Only a label can mean different machines in different repositories.
	inScope := len(q.Scopes) == 0 || slices.ContainsFunc(q.Scopes, func(scope runner.Scope) bool { return scope.String() == m.Scope })
	return strings.EqualFold(m.ID, q.Text) || strings.EqualFold(m.Runner, q.Text) || inScope && strings.EqualFold(m.Label, q.Text)
}

func (q Query) ambiguity(machines []cloud.Machine) error {
	lines := []string{fmt.Sprintf("%d machines answer to %q: give the id of one", len(machines), q.Text)}
	for _, m := range machines {
		lines = append(lines, strings.TrimRight(fmt.Sprintf("  %s  %s  %s  %s", m.ID, m.Type, m.Scope, m.Run), " "))
	}
	return AmbiguousError{errors.New(strings.Join(lines, "\n"))}
}
