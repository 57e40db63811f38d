package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// A registration with no machine in sight may be launching, or live in
	// another account. It is kept until it is this old. An organization's
	// is kept for longer, since its jobs cannot be searched.
	repoPatience = time.Hour
	orgPatience  = 24 * time.Hour

	// maxRemovals keeps a pass within a few minutes at GitHub's pace.
	maxRemovals = 200
)

// sweep removes the registrations that machines have left behind.
func (c *cleaner) sweep(ctx context.Context) {
	machines := map[string]*cloud.Machine{}
	for i := range c.fleet.listed {
		m := &c.fleet.listed[i]
		for _, name := range []string{m.Runner, evidence.NameAtLaunch(m)} {
			if machines[name] == nil || !m.Gone() { // a lost launch reply can leave two with one name
				machines[name] = m
			}
		}
	}
	for _, m := range c.fleet.live { // these were found by id, whatever their tags say
		for _, r := range m.Runners {
			machines[r.Name] = m.Machine
		}
	}
	for _, scope := range c.fleet.scopes {
		list, err := c.ender.Observer.Runners(ctx, scope)
		if err != nil {
			continue // reported when it was read
		}
		for _, r := range list.Items {
			why, dead, until := c.deadRegistration(ctx, scope, r, machines[r.Name])
			if !dead {
				continue
			}
			if len(c.report.Removals) == maxRemovals {
				c.report.note("more dead registrations are left to a later pass")
				return
			}
			removal := Removal{Scope: scope, Name: r.Name, Detail: why}
			if !c.report.DryRun {
				removing, cancel := context.WithDeadline(ctx, until)
				removal.Err = c.remove(removing, machines[r.Name], evidence.Registration{Runner: r, Scope: scope})
				cancel()
			}
			removal.Detail += c.postmortem.causeInWords(ctx, machines[r.Name])
			c.report.Removals = append(c.report.Removals, removal)
		}
	}
}

// deadRegistration says why the registration may be removed, and until when that can be relied on.
func (c *cleaner) deadRegistration(ctx context.Context, scope runner.Scope, r runner.Runner, m *cloud.Machine) (why string, dead bool, until time.Time) {
	made, ourName := runner.NameTime(r.Name)
	if !ourName || r.Online() {
		return "", false, until
	}
	if m != nil {
		_, ours := c.fleet.scopeOf(m)
		// A launch that fell back may have used the name again, and its machine may not show yet.
		relaunched := m.RunnerID != 0 && m.RunnerID != r.ID
		if !ours || !m.Gone() {
			return "", false, until
		}
		if !relaunched {
			return "its machine " + m.ID + " is terminated", true, time.Now().Add(readTimeout)
		}
	}

	age, patience := c.fleet.now().Sub(made), repoPatience
	if scope.IsOrg() {
		patience = orgPatience
	}
	if age <= patience || c.report.Partial || c.mayBeInUse(ctx, scope, r) {
		return "", false, until
	}
	return fmt.Sprintf("offline, registered %s ago, and no machine has it", report.Span(age)), true, c.searchedAt.Add(ending.MaxAge)
}

// mayBeInUse takes a new look, since the list can be minutes old by now and a removal cancels a job.
func (c *cleaner) mayBeInUse(ctx context.Context, scope runner.Scope, r runner.Runner) bool {
	if evidence.WallClock().Sub(c.searchedAt) > ending.RenewAfter {
		c.searcher, c.searchedAt = c.ender.Observer.Again(), evidence.WallClock()
	}
	r, found, err := c.ender.GitHub.RunnerNamed(ctx, scope, r.Name)
	if c.report.problem(err); !found || r.Online() {
		return true
	}
	if scope.IsOrg() {
		return r.Busy
	}
	jobs, err := c.searcher.Search(ctx, scope)
	c.report.problem(err)
	tooSlow := evidence.WallClock().Sub(c.searchedAt) > ending.RenewAfter // the next search is quicker
	return err != nil || tooSlow || slices.ContainsFunc(jobs, func(j runner.Job) bool {
		return j.Status != runner.Completed && (j.RunnerName == r.Name || j.AsksFor(r.Name))
	})
}
