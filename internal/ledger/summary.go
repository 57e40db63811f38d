package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
)

const (
	wholeDay      = 24 * time.Hour
	wastefulShown = 10
)

// Summary is what the machines cost in a range of time.
type Summary struct {
	Query
	Total    Totals
	Wasteful []Wasteful // the machines that wasted most, worst first
	Skipped  []Skipped

	Before *PeriodTotals // nil without Query.Compare
	Month  *PeriodTotals // nil without Query.BudgetUSD. It is not filtered, since a budget is not

	scopes map[string]bool
	groups map[Grouping]map[string]*Totals
}

// PeriodTotals are the totals of another period than the summary's own.
type PeriodTotals struct {
	cloud.Period
	Total Totals
}

// Wasteful is one machine, and its totals within the range.
type Wasteful struct {
	Entry  Entry
	Origin Origin // the last to pay for it
	Totals Totals
}

// Summarize is Report for a whole range.
func (l *Ledger) Summarize(ctx context.Context, within cloud.Period, now time.Time, by ...Grouping) (*Summary, error) {
	return l.Report(ctx, Query{Period: within, By: by}, now)
}

// Report reads the ledger once. A machine that runs across the range's edge, midnight or a handover is split.
func (l *Ledger) Report(ctx context.Context, q Query, now time.Time) (*Summary, error) {
	s := &Summary{Query: q, Total: Totals{Key: "total"}, scopes: map[string]bool{}, groups: map[Grouping]map[string]*Totals{}}
	for _, g := range q.By {
		s.groups[g] = map[string]*Totals{}
	}
	read := q.Period
	if q.Compare {
		s.Before = &PeriodTotals{Period: periodBefore(q.Period)}
		read.Since = s.Before.Since
	}
	if q.BudgetUSD != nil {
		s.Month = &PeriodTotals{Period: lastMonthOf(q.Period)}
		read = cloud.Between(cloud.Earlier(read.Since, s.Month.Since), s.Month.Until)
	}
	var err error
	s.Skipped, err = l.Scan(ctx, read, func(e *Entry) { s.add(e, now) })
	return s, err
}

func (s *Summary) add(e *Entry, now time.Time) {
	billed := e.likelyBilled(now)
	if s.Before != nil {
		s.Before.Total.add(e, billed, s.kept(e, billed.Within(s.Before.Period)))
	}
	if s.Month != nil {
		s.Month.Total.add(e, billed, e.shares(billed.Within(s.Month.Period)))
	}
	shares := s.kept(e, billed.Within(s.counted(now)))
	if len(shares) == 0 {
		return
	}
	s.scopes[e.Scope] = true
	s.Total.add(e, billed, shares)
	for g := range s.groups {
		for key, ofRow := range g.divide(e, shares) {
			s.row(g, key).add(e, billed, ofRow)
		}
	}
	s.rank(e, billed, shares)
}

// kept returns the shares of a part of the billed time that pass the filter.
func (s *Summary) kept(e *Entry, part cloud.Period) []share {
	if part.Hours() == 0 {
		return nil
	}
	return slices.DeleteFunc(e.shares(part), func(sh share) bool { return !s.Filter.keeps(sh.Repo, e.Pool) })
}

// divide sorts a machine's shares into rows, so that each row counts the machine once.
func (g Grouping) divide(e *Entry, shares []share) map[string][]share {
	rows := map[string][]share{}
	for _, sh := range shares {
		if g != ByDay {
			key := cmp.Or(g.keyOf(e, sh.Origin), NoKey)
			rows[key] = append(rows[key], sh)
			continue
		}
		for midnight := sh.Since.Truncate(wholeDay); midnight.Before(sh.Until); midnight = midnight.Add(wholeDay) {
			key := string(dayOf(midnight))
			rows[key] = append(rows[key], share{sh.Within(cloud.Between(midnight, midnight.Add(wholeDay))), sh.Origin})
		}
	}
	return rows
}

// counted is the range, with room for the minimum of a machine that was launched within the last minute.
func (s *Summary) counted(now time.Time) cloud.Period {
	if s.Until.Equal(now) {
		return cloud.Between(s.Since, cloud.Billed(now, now).Until)
	}
	return s.Period
}

func (s *Summary) row(g Grouping, key string) *Totals {
	if s.groups[g][key] == nil {
		s.groups[g][key] = &Totals{Key: key}
	}
	return s.groups[g][key]
}

func (s *Summary) rank(e *Entry, billed cloud.Period, shares []share) {
	if e.Hourly == nil {
		return
	}
	var wasted float64
	for _, sh := range shares {
		wasted += e.wastedHours(sh.Period).Sum() * *e.Hourly
	}
	place := slices.IndexFunc(s.Wasteful, func(w Wasteful) bool { return w.Totals.Wasted.Sum() < wasted })
	if place < 0 {
		place = len(s.Wasteful)
	}
	if wasted > 0 && place < wastefulShown {
		w := Wasteful{Entry: *e, Origin: shares[len(shares)-1].Origin}
		w.Totals.add(e, billed, shares)
		s.Wasteful = slices.Insert(s.Wasteful, place, w)[:min(len(s.Wasteful)+1, wastefulShown)]
	}
}

// Rows returns the groups of a grouping that the query named: days in order, and others dearest first.
func (s *Summary) Rows(g Grouping) []*Totals {
	return slices.SortedFunc(maps.Values(s.groups[g]), func(a, b *Totals) int {
		if g == ByDay {
			return cmp.Compare(a.Key, b.Key)
		}
		return cmp.Or(cmp.Compare(b.Cost.USD, a.Cost.USD), cmp.Compare(a.Key, b.Key))
	})
}

// Scopes are those of the machines that were counted, in order.
func (s *Summary) Scopes() []string { return slices.Sorted(maps.Keys(s.scopes)) }
