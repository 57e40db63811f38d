package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// A registration with no machine in sight may be launching, or live in
	// another account. These are how long it gets the benefit of that doubt;
	// an organization's gets longer, since its jobs cannot be searched.
	repoPatience = time.Hour
	orgPatience  = 24 * time.Hour

	// maxRemovals keeps a pass within a few minutes at GitHub's pace.
	maxRemovals = 200
)

// sweep removes the registrations that machines have left behind.
func (p *pass) sweep(ctx context.Context) {
	machines := map[string]*cloud.Machine{}
	for i := range p.inSight {
		// A lost launch reply can leave two with one name; the live one speaks for it.
		if m := &p.inSight[i]; machines[m.Runner] == nil || !m.Gone() {
			machines[m.Runner] = m
		}
	}
	for _, scope := range p.Scopes {
		roster, err := p.observer.Roster(ctx, scope)
		if err != nil {
			continue // reported when it was read
		}
		for _, r := range roster.Items {
			why, dead, until := p.deadRegistration(ctx, scope, r, machines[r.Name])
			if !dead {
				continue
			}
			if len(p.report.Removals) == maxRemovals {
				p.report.note("more dead registrations are left to a later pass")
				return
			}
			removal := Removal{Scope: scope, Name: r.Name, Detail: why}
			if !p.DryRun {
				removing, cancel := context.WithDeadline(ctx, until)
				removal.Err = p.remove(removing, evidence.Registration{Runner: r, Scope: scope})
				cancel()
			}
			removal.Detail += p.epitaph(ctx, machines[r.Name])
			p.report.Removals = append(p.report.Removals, removal)
		}
	}
}

// deadRegistration says why the registration may be removed, and until when that can be relied on.
func (p *pass) deadRegistration(ctx context.Context, scope runner.Scope, r runner.Runner, m *cloud.Machine) (why string, dead bool, until time.Time) {
	made, ourName := runner.NameTime(r.Name)
	if !ourName || r.Online() {
		return "", false, until
	}
	if m != nil {
		_, ours := p.scopeOf(m)
		// A launch that fell back may have used the name again, and its machine may not show yet.
		relaunched := m.RunnerID != 0 && m.RunnerID != r.ID
		if !ours || !m.Gone() {
			return "", false, until
		}
		if !relaunched {
			return "its machine " + m.ID + " is terminated", true, time.Now().Add(readTimeout)
		}
	}

	age, patience := p.now().Sub(made), repoPatience
	if scope.IsOrg() {
		patience = orgPatience
	}
	if age <= patience || p.report.Partial || p.mayBeInUse(ctx, scope, r) {
		return "", false, until
	}
	return fmt.Sprintf("offline, registered %s ago, and no machine has it", report.Span(age)), true, p.searchedAt.Add(evidenceLife)
}

// mayBeInUse takes a new look, since the list can be minutes old by now and a removal cancels a job.
func (p *pass) mayBeInUse(ctx context.Context, scope runner.Scope, r runner.Runner) bool {
	if wallClock().Sub(p.searchedAt) > evidenceLife-actingTime {
		p.searcher, p.searchedAt = evidence.NewObserver(p.GitHub), wallClock()
	}
	r, found, err := p.GitHub.RunnerNamed(ctx, scope, r.Name)
	if p.report.problem(err); !found || r.Online() {
		return true
	}
	if scope.IsOrg() {
		return r.Busy
	}
	jobs, err := p.searcher.Search(ctx, scope)
	p.report.problem(err)
	return err != nil || slices.ContainsFunc(jobs, func(j runner.Job) bool {
		return j.Status != runner.Completed && (j.RunnerName == r.Name || j.AsksFor(r.Name))
	})
}
