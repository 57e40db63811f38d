package costs

import (
	"fmt"
	"math"

	"github.com/runnerctl/runnerctl/internal/ledger"
)

// headline is all that the period cost, beside the period before.
type headline struct{ Value, Parts, Change string }

func newHeadline(s *ledger.Summary) *headline {
	t := &s.Total
	return &headline{total(t), fmt.Sprintf("instances\u00a0%s · disks\u00a0%s · addresses\u00a0%s", cost(t), amount(t.Disk), amount(t.Address)), change(t, s.Before)}
}

// change gives no percentage where an instance's price is unknown, since the two sums would not be alike.
func change(t *ledger.Totals, before *ledger.PeriodTotals) string {
	if before.Total.Machines == 0 {
		return "The ledger has nothing for " + Period(before.Period)
	}
	earlier := fmt.Sprintf("%s (%s)", total(&before.Total), Period(before.Period))
	is, was := t.WithDisksAndAddresses().USD, before.Total.WithDisksAndAddresses().USD
	switch {
	case t.Cost.Unknown > 0 || before.Total.Cost.Unknown > 0 || was == 0:
		return "Against " + earlier
	case math.Abs(is-was) < 0.005:
		return "The same as " + earlier
	case is > was:
		return "Up " + percent(is-was, was) + " from " + earlier
	}
	return "Down " + percent(was-is, was) + " from " + earlier
}

// month is a calendar month against its budget.
type month struct {
	Name, Spent, Budget, Verdict string
	Percent                      float64 // at most 100
	Over                         bool
}

func newMonth(s *ledger.Summary) *month {
	spent, budget := s.Month.Total.WithDisksAndAddresses(), *s.BudgetUSD
	m := &month{
		Name: "Budget for " + s.Month.Since.Format("January 2006"), Spent: amount(spent), Budget: dollars(budget),
		Percent: round(share(spent.USD, budget)), Over: spent.USD > budget,
	}
	if Filters(s.Filter) != "" {
		m.Name += ", unfiltered"
	}
	switch {
	case m.Over:
		spent.USD -= budget
		m.Percent, m.Verdict = 100, amount(spent)+" over"
	case spent.Unknown > 0:
		m.Verdict = "at most " + dollars(budget-spent.USD) + " left"
	default:
		m.Verdict = dollars(budget-spent.USD) + " left"
	}
	return m
}
