package shell

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/runner"
)

// A Query names one running machine.
type Query struct {
	Text    string         // an instance id, a runner's name, a label or a run's URL
	Scopes  []runner.Scope // none means any
	Regions []string       // searched before the others
}

// Find returns the machine. It needs nothing from GitHub.
func (q Query) Find(ctx context.Context, aws *ec2.Client) (cloud.Machine, error) {
	matching, err := q.search(ctx, aws, q.Regions)
	if !slices.ContainsFunc(matching, isLive) {
		// Many accounts forbid most regions, so an error there says nothing.
		others, _ := aws.OtherRegions(ctx, q.Regions)
		elsewhere, _ := q.search(ctx, aws, others)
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

func isLive(m cloud.Machine) bool { return m.Billing() }

func (q Query) search(ctx context.Context, aws *ec2.Client, regions []string) ([]cloud.Machine, error) {
	found, err := aws.List(ctx, regions, cloud.ParseQuery(q.Text))
	// Only a label can mean different machines in different repositories.
	return slices.DeleteFunc(found.Machines, func(m cloud.Machine) bool {
		inScope := len(q.Scopes) == 0 || slices.ContainsFunc(q.Scopes, func(scope runner.Scope) bool { return scope.String() == m.Scope })
		return !inScope && strings.EqualFold(m.Label, q.Text)
	}), err
}

func (q Query) ambiguity(machines []cloud.Machine) error {
	lines := []string{fmt.Sprintf("%d machines answer to %q: give the id of one", len(machines), q.Text)}
	for _, m := range machines {
		lines = append(lines, strings.TrimRight(fmt.Sprintf("  %s  %s  %s  %s", m.ID, m.Type, m.Scope, m.Run), " "))
	}
	return input.Mistake(errors.New(strings.Join(lines, "\n")))
}
