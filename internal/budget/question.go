package budget

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/report"
)

// shortestUsefulLife is the least lifetime that a refusal suggests. A shorter one would go on the boot.
const shortestUsefulLife = 5 * time.Minute

// A Refusal is the answer of a budget that has no room, as opposed to one that cannot be checked.
type Refusal struct {
	Fits time.Duration // the longest lifetime that would have been allowed
	sums string
}

func (r *Refusal) Error() string { return "the budget is reached: " + r.sums }

// A question is whether a machine fits.
type question struct {
	now    time.Time
	kind   string // the instance type
	whole  charge
	added  cloud.Period // the part of it that does not count yet
	months []Month      // each that the added part reaches, for each budget
}

func (a Allowance) question(ask Ask, hourly float64) question {
	now, charges := a.Book.Cloud.Now(), a.Book.charges()
	q := question{now: now, kind: ask.Type, whole: charge{
		Period: cloud.Billed(now, ask.Deadline), hourly: hourly, running: true,
		runner: ask.Runner, region: ask.Region, scope: a.Scope.String(), pool: a.Pool,
	}}
	q.added = q.whole.Period
	if present, found := lo.Find(charges, func(c charge) bool { return c.running && c.runner == ask.Runner && ask.Runner != "" }); found {
		q.whole, q.added.Since = present, cloud.Later(present.Until, now)
		q.whole.Until = cloud.Later(present.Until, ask.Deadline)
	}
	for month := cloud.MonthOf(q.added.Since); q.added.Within(month).Hours() > 0; month = cloud.MonthOf(month.Until) {
		q.months = append(q.months, a.sums(charges, month, now)...)
	}
	return q
}

func (q question) costIn(m Month) float64 { return q.whole.hourly * q.added.Within(m.Period).Hours() }

func (q question) room() int {
	room := float64(math.MaxInt32)
	for _, m := range q.months {
		room = min(room, max(m.room(), 0)/q.costIn(m))
	}
	return int(room)
}

// refusal speaks of the month and the budget that would run out first.
func (q question) refusal(count int) error {
	passed := lo.Filter(q.months, func(m Month, _ int) bool { return float64(count)*q.costIn(m) > m.room() })
	if len(passed) == 0 {
		return nil
	}
	fits := func(m Month) time.Duration {
		hours := max(m.room(), 0) / (float64(count) * q.whole.hourly)
		return q.added.Within(m.Period).Since.Sub(q.now) + time.Duration(hours*float64(time.Hour))
	}
	m := slices.MinFunc(passed, func(a, b Month) int { return cmp.Compare(fits(a), fits(b)) })
	cost, raise := float64(count)*q.costIn(m), "raise "+lo.Ternary(m.Pool == "", "--budget", "it in the pools file")
	advice := fmt.Sprintf("Wait until %s, or %s", m.Until.Format("2 January"), raise)
	switch {
	case cost > m.Budget:
		advice = "Ask for less, or " + raise
	case m.Spent+cost <= m.Budget:
		advice = "Wait for a machine to end, or " + raise
	}
	if fits(m) >= shortestUsefulLife {
		advice = fmt.Sprintf("A max-lifetime of %s would fit. %s", report.Span(fits(m)), advice)
	}
	machines := lo.Ternary(count == 1, "this "+q.kind, fmt.Sprintf("%d of %s", count, q.kind))
	return &Refusal{fits(m), fmt.Sprintf("%s has cost %s, running machines can add %s, and %s could add %s by the deadline. That is more than %s budget of %s. %s",
		m.Since.Month(), report.Dollars(&m.Spent), report.Dollars(&m.Committed), machines, report.Dollars(&cost), m.whose("the"), report.Dollars(&m.Budget), advice)}
}
