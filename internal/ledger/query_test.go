package ledger_test

import (
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ledger"
)

func TestThePeriodBeforeIsAsLongAndGoesByMonthsFromAMonthsFirstDay(t *testing.T) {
	days := func(since, until string) cloud.Period {
		return cloud.Between(at(since+" 00:00:00"), at(until+" 00:00:00"))
	}
	for _, c := range []struct{ period, before, month cloud.Period }{
		{days("03-09", "03-16"), days("03-02", "03-09"), days("03-01", "04-01")},
		{days("03-01", "04-01"), days("02-01", "03-01"), days("03-01", "04-01")},
		{days("03-01", "03-10"), days("02-01", "02-10"), days("03-01", "04-01")},
		{days("03-01", "03-31"), days("02-01", "03-01"), days("03-01", "04-01")},
		{days("04-01", "07-01"), days("01-01", "04-01"), days("06-01", "07-01")},
	} {
		s, err := newBook(t).open().Report(t.Context(), ledger.Query{Period: c.period, Compare: true, BudgetUSD: new(1.0)}, year.Until)
		if err != nil || s.Before.Period != c.before || s.Month.Period != c.month {
			t.Errorf("%v: %v, before it is %v, and its month is %v", c.period, err, s.Before.Period, s.Month.Period)
		}
	}
}

func TestAFilterKeepsARepositorysShareOfAMachineAndLeavesTheBudgetWhole(t *testing.T) {
	e := lasting(machine("i-1", at("10-31 22:00:00")), 10*time.Hour)
	e.Hourly, e.Repo = new(1.0), "acme/ml"
	e.Handovers = []ledger.Handover{
		{At: at("11-01 01:00:00"), Run: "b", Origin: ledger.Origin{Repo: "acme/web"}},
		{At: at("11-01 05:00:00"), Run: "c", Origin: ledger.Origin{Repo: "acme/ml"}},
	}
	b := newBook(t)
	b.record(at("11-01 09:00:00"), ledger.Closed, e)
	s, err := b.open().Report(t.Context(), ledger.Query{
		Period: cloud.Between(at("11-01 00:00:00"), at("12-01 00:00:00")), Filter: ledger.Filter{Repos: []string{"acme/ml"}},
		By: []ledger.Grouping{ledger.ByDay}, Compare: true, BudgetUSD: new(1.0),
	}, year.Until)
	b.must(err)
	near(t, "the repository's November", s.Total.Cost.USD, 1+3)
	near(t, "its October", s.Before.Total.Cost.USD, 2)
	near(t, "everybody's November", s.Month.Total.Cost.USD, 8)
	if rows := s.Rows(ledger.ByDay); len(rows) != 1 || rows[0].Machines != 1 || s.Total.Machines != 1 {
		t.Errorf("one machine is counted as %d", s.Total.Machines)
	}
}
