package evidence

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// renameTimeout is short, since most machines of other scopes are just that.
const renameTimeout = 5 * time.Second

// FollowRenames finds the machines that are recorded under another name of one of the scopes, and rewrites their
// records, in memory only, to the name that was given. A machine that GitHub cannot be asked about stays another scope's.
func FollowRenames(ctx context.Context, github *runner.Client, scopes []runner.Scope, machines []cloud.Machine) {
	var foreign []runner.Scope
	runRepo := map[runner.Scope]runner.Scope{}
	for i := range machines {
		if scope, ok := runner.ParseScope(machines[i].Scope); ok && machines[i].Managed() && !slices.Contains(scopes, scope) {
			foreign = lo.Uniq(append(foreign, scope))
			if run := machines[i].Run; scope.Contains(run.Repo) {
				runRepo[scope] = run.Repo
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, renameTimeout)
	defer cancel()
	renamed := make([]runner.Scope, len(foreign))
	pace.Each(len(foreign), func(i int) {
		if at := slices.IndexFunc(scopes, func(ours runner.Scope) bool { return isSame(ctx, github, ours, foreign[i], runRepo[foreign[i]]) }); at >= 0 {
			renamed[i] = scopes[at]
		}
	})
	for i, ours := range renamed {
		for j := range machines {
			if m := &machines[j]; ours.Host != "" && m.Scope == foreign[i].String() {
				m.Rename(ours.String())
			}
		}
	}
}

// isSame reports whether two names are of one repository, or of one organization. An organization's old name leads
// nowhere, so it is known by one of its repositories, which has moved to ours.
func isSame(ctx context.Context, github *runner.Client, ours, other, repoOfOther runner.Scope) bool {
	if ours.Host != other.Host || ours.IsOrg() != other.IsOrg() || other.IsOrg() && repoOfOther.Host == "" {
		return false
	}
	current, err := github.CurrentName(ctx, other, ours)
	switch unknown := current.Host == ""; {
	case err != nil:
		return false
	case other.IsOrg() && unknown:
		repo, _ := github.CurrentName(ctx, repoOfOther, ours)
		return ours.Contains(repo)
	case other.IsOrg(), unknown:
		return false
	}
	oursNow, _ := github.CurrentName(ctx, ours, ours) // The name that was given may be the old one.
	return current == oursNow
}
