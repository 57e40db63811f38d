// Package evidence reads what GitHub says about machines. It decides nothing.
package evidence

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/runner"
)

// Subject is a machine, and where to look for its runners and their jobs.
type Subject struct {
	Machine *cloud.Machine
	Scopes  []runner.Scope // one, unless the machine is adopted
	Run     runner.RunRef  // the run that launched it or, in a pool, gave it its job; zero if there is none
	// Named are the scopes that the user asked about. An organization's machine
	// may work for the repositories among them, which are few enough to search.
	Named []runner.Scope
	// Owns recognises the runners of a machine that another tool launched. It is nil for our own machines.
	Owns func(runnerName string) bool
	// BootLabel is the label that an adopted machine's user data gives its runner.
	BootLabel string
	// HasNamesake is set where another adopted machine has the same Name tag.
	HasNamesake bool
	// JobID is that of the machine's job, where the caller knows it. ReadInFull may then need no other call.
	JobID int64
	// PoolsJobsAreElsewhere is set where every job that the machine's scale set counts as running has been found on another machine.
	PoolsJobsAreElsewhere bool
	// IdleFrom, where set, makes ReadInFull also search the runs that have finished since then.
	IdleFrom time.Time
}

// Ours returns the subject for a machine that runnerctl launched in the scope.
func Ours(m *cloud.Machine, scope runner.Scope) Subject {
	return Subject{Machine: m, Scopes: []runner.Scope{scope}, Run: m.Run.RunRef}
}

// Claimer is the run that last took the machine with --reuse-idle, or zero.
func (s Subject) Claimer() runner.RunRef { return s.Machine.Claim.Run.RunRef }

// Owner is the run that the machine now serves: its claimer, or else the run that launched it.
func (s Subject) Owner() runner.RunRef { return cmp.Or(s.Claimer(), s.Run) }

// Adopted reports whether another tool launched the machine.
func (s Subject) Adopted() bool { return s.Owns != nil }

// Retired reports whether a reconciler of one of these scopes has begun to remove an
// adopted machine's runners. Once the runners are gone, nothing else ties the machine to the scope.
func (s Subject) Retired() bool {
	from := s.Machine.Tag(cloud.TagRetired)
	return s.Adopted() && slices.ContainsFunc(s.Scopes, func(scope runner.Scope) bool { return scope.String() == from })
}

// Shared reports whether jobs of any run could use the machine.
func (s Subject) Shared() bool { return s.Machine.Shared || s.Run == runner.RunRef{} || s.Adopted() }

// Ran reports whether the job is, or was, on this machine.
func (s Subject) Ran(job runner.Job) bool {
	switch {
	case s.Adopted():
		return job.RunnerName != "" && (s.Owns(job.RunnerName) || s.BootLabel != "" && job.AsksFor(s.BootLabel))
	case job.RunnerName != "":
		return job.RunnerName == s.Machine.Runner || job.RunnerName == NameAtLaunch(s.Machine)
	}
	return job.RunnerID != 0 && job.RunnerID == s.Machine.RunnerID
}

// NameAtLaunch is the runner's name as the machine's schedule or Name tag has
// it. That differs from Machine.Runner only if somebody has edited a tag.
func NameAtLaunch(m *cloud.Machine) string {
	if name := cmp.Or(m.Schedule, m.Tag("Name")); name != m.Runner && isOurName(name) {
		return name
	}
	return m.Runner
}

func isOurName(name string) bool {
	_, ours := runner.NameTime(name)
	return ours
}

// repos returns the repositories to search for the machine's jobs. An
// organization's other repositories are too many to search.
func (s Subject) repos(scopes []runner.Scope) []runner.Scope {
	repos := slices.DeleteFunc(slices.Clone(scopes), runner.Scope.IsOrg)
	for _, named := range s.Named {
		if s.Shared() && !named.IsOrg() && slices.ContainsFunc(scopes, func(scope runner.Scope) bool { return scope.Contains(named) }) {
			repos = lo.Uniq(append(repos, named))
		}
	}
	for _, run := range []runner.RunRef{s.Run, s.Claimer()} {
		if run.ID != 0 {
			repos = lo.Uniq(append(repos, run.Repo))
		}
	}
	return repos
}
