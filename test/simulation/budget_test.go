package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"pgregory.net/rapid"

	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/provision"
	"github.com/runnerctl/runnerctl/runner"
)

const budgetHolds invariant = "no start passes its budget"

// aStartsBudget is a budget, and the most that each machine could cost when the start began.
type aStartsBudget struct {
	usd    float64
	before map[*machine]float64
}

// giveBudget sets one that the start's machines may just fit, or just not.
func (s *sim) giveBudget(p *process, opts *provision.StartOptions) {
	b := &aStartsBudget{before: map[*machine]float64{}}
	for _, m := range s.machines {
		if m.scope == p.run.real.scope && !m.Ended() && !m.visible.After(s.now()) && lo.Contains(s.opts.Regions, m.Launch().Region) && m.Tag("runnerctl:format") == "1" {
			b.before[m] = m.MostCost()
		}
	}
	oneMachine := sandbox.Price("g4dn.xlarge") * opts.Resolved().MaxLifetime.Hours()
	b.usd, p.budget = lo.Sum(lo.Values(b.before))+oneOf(s.dice, 0.9, 1.02, 1.5, 2.02, 2.5, 10)*oneMachine, b
	opts.Allowance = budget.Allowance{USD: &b.usd, Book: &budget.Book{Ledger: s.opts.Ledger, Cloud: opts.Cloud, Scopes: []runner.Scope{opts.Scope}, Regions: opts.Regions}}
}

// checkBudget follows a launch call. It leaves out what a person's extend or hold, or another start, has added meanwhile.
func (s *sim) checkBudget(p *process) {
	var most float64
	for _, m := range s.machines {
		if m.launchedBy == p {
			most += m.MostCost()
		} else if !p.failed { // where EC2 cannot be read, only the ledger's machines count
			most += min(p.budget.before[m], m.MostCost())
		}
	}
	s.check(budgetHolds, most <= p.budget.usd, "with %v, the machines can cost $%.2f of $%.2f", p, most, p.budget.usd)
}

// Every other invariant is checked here too, beside launches that the budget refuses halfway.
func TestNoStartPassesItsBudget(t *testing.T) {
	drawn, checks, seen := 0, tally{}, tally{}
	starts := lo.Filter(themes, func(t theme, _ int) bool { return strings.HasPrefix(t.name, "a real start") })[0]
	rapid.Check(t, func(rt *rapid.T) {
		h := anyHistory.Draw(rt, "history")
		if drawn++; h.Setting%8 != 0 {
			return
		}
		s := h.playAs(t, starts.withLedger(func(s *sim, _ *s3.Bucket) {
			s.budgeted = true
			s.wait(2 * time.Hour) // some worlds begin so long before a month's end, where a machine draws on two budgets
			for range oneOf(s.dice, 0, 1, 2) {
				s.launch(launchSpec{scope: repo, run: s.newRun(repo)})
			}
		}), func(*sim) {})
		if checks.add(s.checks); s.violation != "" {
			rt.Fatalf("%s\n%s", s.story(), s.violation)
		}
		seen.add(s.seen)
	})
	launches, refused := checks[situation(budgetHolds)], seen["start: over budget"]
	if t.Logf("%d launches were checked, and %d histories had a refusal", launches, refused); min(launches, refused) < drawn/50 {
		t.Errorf("the %d histories have gone tame", drawn)
	}
}
