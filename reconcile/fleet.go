package reconcile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// fleet is what EC2 listed at the start of a pass.
type fleet struct {
	now      func() time.Time // EC2's clock
	scopes   []runner.Scope
	listed   []cloud.Machine // every runnerctl machine, of any scope, format or state
	listedAt time.Time       // when they were asked for, by EC2's clock
	asked    time.Time       // the same by our own
	answered bool            // by some region, without which now is only our own clock
	maxSkew  time.Duration   // the most that EC2's clock can be ahead of ours
	live     []*machineState // the machines to judge, oldest first
	gone     []*machineState // those of our scopes that had already ended

	recalled map[string]recalledMachine // by id: those of listed that only the ledger knows
}

// machineState is one machine on its way through a pass.
type machineState struct {
	snapshot
	decision

	refusal      string // why it was kept although the rules said End
	deregistered bool
	ended        bool
	endedAt      time.Time
	endedFor     string // the reason that was recorded on it
	cause        Cause
	err          error
}

func (m *machineState) toTerminate() bool { return m.action == End && !m.ended && m.err == nil }

func readFleet(ctx context.Context, opts Options, report *Report) *fleet {
	asked := evidence.WallClock()
	lists, err := listMachines(ctx, opts)
	report.problem(err)
	report.Partial = err != nil
	f := &fleet{now: opts.Cloud.Now, scopes: expandScopes(opts.Scopes, lists[0]), listed: lists[0], recalled: map[string]recalledMachine{}}
	f.listedAt, f.answered = f.now().Add(-evidence.WallClock().Sub(asked)), err == nil || len(f.listed) > 0

	var subjects []evidence.Subject
	for i := range f.listed {
		if scope, ours := f.scopeOf(&f.listed[i]); ours {
			subjects = append(subjects, evidence.Ours(&f.listed[i], scope))
		}
	}
	f.asked, f.maxSkew = asked, f.now().Sub(asked)
	f.add(slices.Concat(subjects, adopted(opts.Adopt, lists[1:], f.scopes, report)))
	return f
}

func (f *fleet) add(subjects []evidence.Subject) (live []*machineState) {
	for _, s := range subjects {
		s.Named = f.scopes
		if m := (&machineState{snapshot: snapshot{Reading: evidence.Reading{Subject: s, At: f.asked}}}); s.Machine.Gone() {
			f.gone = append(f.gone, m)
		} else {
			live = append(live, m)
		}
	}
	f.live = append(f.live, live...)
	slices.SortFunc(f.live, oldestFirst)
	return live
}

// addRenamed adds the machines that were launched under another name of a scope, and counts those that are still not ours.
// It returns the live ones that it added.
func (f *fleet) addRenamed(ctx context.Context, github *runner.Client, report *Report) []*machineState {
	before := slices.Clone(f.listed)
	evidence.FollowRenames(ctx, github, f.scopes, f.listed)
	var renamed []evidence.Subject
	for i := range f.listed {
		m := &f.listed[i]
		switch scope, ours := f.scopeOf(m); {
		case ours && m.Scope != before[i].Scope:
			renamed = append(renamed, evidence.Ours(m, scope))
		case ours, m.Gone():
		case m.Managed():
			report.leftAlone(m.Scope)
		default:
			report.LaterFormat++
		}
	}
	return f.add(renamed)
}

func oldestFirst(a, b *machineState) int {
	return cmp.Or(a.Machine.Created.Compare(b.Machine.Created), cmp.Compare(a.Machine.ID, b.Machine.ID))
}

// listMachines returns a list of our own machines, and then one for each adoption.
func listMachines(ctx context.Context, opts Options) ([][]cloud.Machine, error) {
	filters := [][]cloud.Filter{{cloud.HasTag(cloud.TagSchema)}}
	for _, a := range opts.Adopt {
		filters = append(filters, a.filters)
	}
	lists, errs := make([][]cloud.Machine, len(filters)), make([]error, len(filters))
	pace.Each(len(filters), func(i int) {
		if filters[i] != nil { // the zero Adoption would match the whole account
			lists[i], errs[i] = opts.Cloud.Inventory(ctx, opts.Regions, filters[i]...)
		}
	})
	return lists, errors.Join(errs...)
}

// scopeOf returns the scope of a machine that is ours to look after.
func (f *fleet) scopeOf(m *cloud.Machine) (runner.Scope, bool) {
	i := slices.IndexFunc(f.scopes, func(s runner.Scope) bool { return s.String() == m.Scope })
	if i < 0 || !m.Managed() {
		return runner.Scope{}, false
	}
	return f.scopes[i], true
}

func (f *fleet) repos() []runner.Scope {
	return slices.DeleteFunc(slices.Clone(f.scopes), runner.Scope.IsOrg)
}

func (f *fleet) where(match func(*machineState) bool) []*machineState {
	return slices.DeleteFunc(slices.Clone(f.live), func(m *machineState) bool { return !match(m) })
}

func (f *fleet) named(runnerName string) *cloud.Machine {
	for i := range f.listed {
		if m := &f.listed[i]; m.Runner == runnerName || evidence.NameAtLaunch(m) == runnerName {
			return m
		}
	}
	return nil
}

// isLargeAndHealthy reports whether to skip the calls that only look for trouble.
func (f *fleet) isLargeAndHealthy() bool {
	return len(f.live) > evidence.Few && len(f.where(func(m *machineState) bool { return m.reason != Working })) == 0
}

func machinesOf(states []*machineState) (machines []cloud.Machine) {
	for _, m := range states {
		machines = append(machines, *m.Machine)
	}
	return machines
}

func readingsOf(states []*machineState) (readings []*evidence.Reading) {
	for _, m := range states {
		readings = append(readings, &m.Reading)
	}
	return readings
}
