package reconcile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// fleet is the machines of one pass.
type fleet struct {
	*evidence.Fleet
	asked   time.Time       // ListedAt, by our own clock
	maxSkew time.Duration   // the most that EC2's clock can be ahead of ours
	live    []*machineState // the machines to judge, oldest first
	gone    []*machineState // those of our scopes that had already ended
}

// machineState is one machine on its way through a pass.
type machineState struct {
	snapshot
	decision

	refusal string // why it was kept although the rules said End
	outcome ending.Outcome
	cause   history.Cause
	err     error
}

func (m *machineState) toTerminate() bool { return m.action == End && !m.outcome.Ended && m.err == nil }

func readFleet(ctx context.Context, opts Options, report *Report) *fleet {
	asked := evidence.WallClock()
	lists, err := listMachines(ctx, opts)
	report.Problem(err)
	report.Partial = err != nil
	f := &fleet{Fleet: &evidence.Fleet{Now: opts.Cloud.Now, Named: opts.Scopes, Partial: err != nil}}
	f.Add(lists[0]...)
	f.ListedAt, f.Answered = f.Now().Add(-evidence.WallClock().Sub(asked)), err == nil || len(f.Listed) > 0

	var subjects []evidence.Subject
	for i := range f.Listed {
		if scope, ours := f.ScopeOf(&f.Listed[i]); ours {
			subjects = append(subjects, evidence.Ours(&f.Listed[i], scope))
		}
	}
	f.asked, f.maxSkew = asked, f.Now().Sub(asked)
	f.add(slices.Concat(subjects, adopted(opts.Adopt, lists[1:], f.Scopes, report)))
	return f
}

func (f *fleet) add(subjects []evidence.Subject) (live []*machineState) {
	for _, s := range subjects {
		s.Named = f.Scopes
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
	before := slices.Clone(f.Listed)
	evidence.FollowRenames(ctx, github, f.Scopes, f.Listed)
	var renamed []evidence.Subject
	for i := range f.Listed {
		m := &f.Listed[i]
		switch scope, ours := f.ScopeOf(m); {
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
	queries := []cloud.Query{{}}
	for _, a := range opts.Adopt {
		queries = append(queries, cloud.Query{Adopt: a.tags})
	}
	lists, errs := make([][]cloud.Machine, len(queries)), make([]error, len(queries))
	pace.Each(len(queries), func(i int) {
		found, err := opts.Cloud.List(ctx, opts.Regions, queries[i])
		lists[i], errs[i] = found.Machines, err
	})
	return lists, errors.Join(errs...)
}

func (f *fleet) where(match func(*machineState) bool) []*machineState {
	return slices.DeleteFunc(slices.Clone(f.live), func(m *machineState) bool { return !match(m) })
}

// judged describes the live machines to retries and to the ledger, once the pass has ended all that it will.
func (f *fleet) judged() (judged []history.Judged) {
	for _, m := range f.live {
		untroubled := m.reason == Working || m.reason == Booting || m.reason == Warm || m.reason == Unknown || m.action == Defer
		judged = append(judged, history.Judged{Reading: &m.Reading, Outcome: m.outcome, Cause: m.cause, AtWork: m.reason == Working, Untroubled: untroubled})
	}
	return judged
}

func machinesOf(states []*machineState) []cloud.Machine { return evidence.Machines(readingsOf(states)) }

func readingsOf(states []*machineState) []*evidence.Reading {
	return lo.Map(states, func(m *machineState, _ int) *evidence.Reading { return &m.Reading })
}
