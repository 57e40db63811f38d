// Package doctor finds out whether a launch and its clean-up would work, without
// spending or leaving anything. No failure hides another, and what cannot be
// checked is never shown as passed.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/runnerctl/runnerctl/provision"
	"github.com/runnerctl/runnerctl/runner"
)

// Status is the result of a check.
type Status string

// The statuses.
const (
	OK        Status = "ok"
	Warning   Status = "warning"   // a launch works, but something is missing or at risk
	Failed    Status = "failed"    // a launch or its clean-up does not work
	Unchecked Status = "unchecked" // it could not be found out
)

// A Check is one finding. Unless it is OK, its detail ends with what to do.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Pool   string `json:"pool,omitempty"` // set where it is not true of every pool in a file
}

func (s Status) of(name, format string, args ...any) Check {
	return Check{Name: name, Status: s, Detail: fmt.Sprintf(format, args...)}
}

// Options are a launch's, as far as they could be put together.
type Options struct {
	provision.StartOptions

	// Why there is no Scope, no GitHub, no Cloud, or no Regions.
	ScopeErr, GitHubErr, CloudErr, RegionErr error

	// Repo holds the workflows. It is zero where an organization's is not known.
	Repo runner.Scope
}

// Examine makes every check.
func Examine(ctx context.Context, o Options) []Check {
	o.Spec = o.Resolved()
	var (
		all                        sync.WaitGroup
		aws, engine, repo, cleanup []Check
	)
	runners := sync.OnceValue(func() []Check { return o.runners(ctx) })
	all.Go(func() { repo, cleanup = o.repository(ctx) })
	all.Go(func() { engine = o.engine(ctx) })
	all.Go(func() { aws = o.aws(ctx, runners()[0].Status == OK) })
	all.Wait()

	// Two checks can fail for the same cause.
	var checks []Check
	for _, c := range slices.Concat(runners(), repo, engine, aws, cleanup) {
		if c.Status != Failed || !slices.ContainsFunc(checks, func(other Check) bool { return other.Detail == c.Detail }) {
			checks = append(checks, c)
		}
	}
	return checks
}

// notReached stands for the checks that a failure has kept from being made.
func notReached(need string, names ...string) []Check {
	var checks []Check
	for _, name := range names {
		checks = append(checks, Unchecked.of(name, "needs %s", need))
	}
	return checks
}
