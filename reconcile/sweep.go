package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// A registration with no machine in sight may be launching, or live in
	// another account. It is kept until it is this old. An organization's
	// is kept for longer, since its jobs cannot be searched.
	repoPatience = evidence.UnseenMachineFor
	orgPatience  = 24 * time.Hour

	// maxRemovals keeps a pass within a few minutes at GitHub's pace.
	maxRemovals = 200
)

// sweeper has its own reading of GitHub, which it renews as it goes.
type sweeper struct {
	pass
	searcher   *evidence.Observer
	searchedAt time.Time
}

// sweep removes the registrations that machines have left behind.
func (s *sweeper) sweep(ctx context.Context) {
	machines := map[string]*cloud.Machine{}
	for i := range s.Listed {
		m := &s.Listed[i]
		for _, name := range []string{m.Runner, evidence.NameAtLaunch(m)} {
			if machines[name] == nil || !m.Gone() { // a lost launch reply can leave two with one name
				machines[name] = m
			}
		}
	}
	for _, m := range s.fleet.live { // these were found by id, whatever their tags say
		for _, r := range m.Runners {
			machines[r.Name] = m.Machine
		}
	}
	for _, scope := range s.Scopes {
		list, err := s.Observer.Runners(ctx, scope)
		if err != nil {
			continue // reported when it was read
		}
		for _, r := range list.Items {
			why, dead, until := s.deadRegistration(ctx, scope, r, machines[r.Name])
			if !dead {
				continue
			}
			if len(s.report.Removals) == maxRemovals {
				s.Note("more dead registrations are left to a later pass")
				return
			}
			removal := Removal{Scope: scope, Name: r.Name, Detail: why}
			if !s.DryRun {
				removing, cancel := context.WithDeadline(ctx, until)
				removal.Err = s.ender.Deregister(removing, machines[r.Name], evidence.Registration{Runner: r, Scope: scope})
				s.reportRunnerLeft(removal.Err)
				cancel()
			}
			removal.Detail += s.causeInWords(ctx, machines[r.Name])
			s.report.Removals = append(s.report.Removals, removal)
		}
	}
}

// deadRegistration says why the registration may be removed, and until when that can be relied on.
func (s *sweeper) deadRegistration(ctx context.Context, scope runner.Scope, r runner.Runner, m *cloud.Machine) (why string, dead bool, until time.Time) {
	made, ourName := runner.NameTime(r.Name)
	if !ourName || r.Online() {
		return "", false, until
	}
	if m != nil {
		_, ours := s.ScopeOf(m)
		// A launch that fell back may have used the name again, and its machine may not show yet.
		relaunched := m.RunnerID != 0 && m.RunnerID != r.ID
		if !ours || !m.Gone() {
			return "", false, until
		}
		if !relaunched {
			return "its machine " + m.ID + " is terminated", true, time.Now().Add(readTimeout)
		}
	}

	age, patience := s.Now().Sub(made), repoPatience
	if scope.IsOrg() {
		patience = orgPatience
	}
	if age <= patience || s.Partial || s.mayBeInUse(ctx, scope, r) {
		return "", false, until
	}
	return fmt.Sprintf("offline, registered %s ago, and no machine has it", report.Span(age)), true, s.searchedAt.Add(ending.MaxAge)
}

// mayBeInUse takes a new look, since the list can be minutes old by now and a removal cancels a job.
func (s *sweeper) mayBeInUse(ctx context.Context, scope runner.Scope, r runner.Runner) bool {
	if evidence.WallClock().Sub(s.searchedAt) > ending.RenewAfter {
		s.searcher, s.searchedAt = s.Observer.Again(), evidence.WallClock()
	}
	r, found, err := s.GitHub.RunnerNamed(ctx, scope, r.Name)
	if s.Problem(err); !found || r.Online() {
		return true
	}
	if scope.IsOrg() {
		return r.Busy
	}
	jobs, err := s.searcher.Search(ctx, scope)
	s.Problem(err)
	tooSlow := evidence.WallClock().Sub(s.searchedAt) > ending.RenewAfter // the next search is quicker
	return err != nil || tooSlow || slices.ContainsFunc(jobs, func(j runner.Job) bool {
		return j.Status != runner.Completed && (j.RunnerName == r.Name || j.AsksFor(r.Name))
	})
}

// causeInWords explains a machine that no pass ended, since no other line of the report does.
func (s *sweeper) causeInWords(ctx context.Context, m *cloud.Machine) string {
	end := history.End{Machine: m}
	s.NoteError(s.ReadConsole(ctx, &end))
	// Its job is not read, so nothing shows whether that got over a lack of memory or disk.
	end.Console = console.Log{Reason: end.Console.Reason, Panic: end.Console.Panic}
	if cause := end.Cause(); cause != "" {
		return "; cause: " + report.Words(cause)
	}
	return ""
}
