package evidence

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/runner"
)

// UnseenMachineFor is how long a repository's registration with no machine in sight may be launching, or live in another account.
const UnseenMachineFor = time.Hour

// A Fleet is what EC2 listed at the start of a pass.
type Fleet struct {
	Now      func() time.Time // EC2's clock
	Named    []runner.Scope   // as the user gave them; the Repo "*" stands for each of the owner's that has a machine
	Scopes   []runner.Scope   // with each of those spelled out
	Listed   []cloud.Machine  // every runnerctl machine, of any scope, format or state
	ListedAt time.Time        // when they were asked for, by EC2's clock
	Answered bool             // by some region, without which Now is only our own clock
	Partial  bool             // a region could not be read
}

// Add lists more machines, and adds their scopes where a pattern covers them. Other repositories cost no call to GitHub.
func (f *Fleet) Add(machines ...cloud.Machine) {
	f.Listed = append(f.Listed, machines...)
	scopes := slices.DeleteFunc(slices.Clone(f.Named), func(s runner.Scope) bool { return s.Repo == "*" })
	for i := range f.Listed {
		if scope, ours := f.ScopeOf(&f.Listed[i]); ours {
			scopes = append(scopes, scope)
		}
	}
	f.Scopes = lo.Uniq(scopes)
}

// ScopeOf returns the scope of a machine that is ours to look after.
func (f *Fleet) ScopeOf(m *cloud.Machine) (runner.Scope, bool) {
	scope, _ := runner.ParseScope(m.Scope)
	pattern := runner.Scope{Host: scope.Host, Owner: scope.Owner, Repo: "*"}
	return scope, m.Managed() && (slices.Contains(f.Named, scope) || !scope.IsOrg() && slices.Contains(f.Named, pattern))
}

// Repos returns the scopes that are repositories.
func (f *Fleet) Repos() []runner.Scope {
	return slices.DeleteFunc(slices.Clone(f.Scopes), runner.Scope.IsOrg)
}

// MachineOf returns the runner's machine, or nil.
func (f *Fleet) MachineOf(runnerName string) *cloud.Machine {
	for i := range f.Listed {
		if m := &f.Listed[i]; m.Runner == runnerName || NameAtLaunch(m) == runnerName {
			return m
		}
	}
	return nil
}
