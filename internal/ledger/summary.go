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

// Grouping is what the rows of a report stand for.
type Grouping string

// The groupings.
const (
	ByRepo     Grouping = "repo"
	ByWorkflow Grouping = "workflow"
	ByPool     Grouping = "pool"
	ByType     Grouping = "type"
	ByActor    Grouping = "actor"
	ByDay      Grouping = "day"
)

// NoKey is the row of the machines that have no workflow, pool or the like.
const NoKey = "(none)"

func (g Grouping) keyOf(e *Entry) string {
	switch g {
	case ByRepo:
		return e.Repo
	case ByWorkflow:
		return e.Workflow
	case ByPool:
		return e.Pool
	case ByType:
		return e.Type
	}
	return e.Actor
}

// Summary is what the machines cost in a range of time.
type Summary struct {
	cloud.Period
	Total    Totals
	Wasteful []Wasteful // the machines that wasted most, worst first
	Skipped  []Skipped

	groups map[Grouping]map[string]*Totals
}

// Wasteful is one machine, and its totals within the range.
type Wasteful struct {
	Entry  Entry
	Totals Totals
}

// Summarize reads the range. A machine that runs across its edge, or across midnight, is split.
func (l *Ledger) Summarize(ctx context.Context, within cloud.Period, now time.Time, by ...Grouping) (*Summary, error) {
	s := &Summary{Period: within, Total: Totals{Key: "total"}, groups: map[Grouping]map[string]*Totals{}}
	for _, g := range by {
		s.groups[g] = map[string]*Totals{}
	}
	var err error
	s.Skipped, err = l.Scan(ctx, within, func(e *Entry) { s.add(e, now) })
	return s, err
}

func (s *Summary) add(e *Entry, now time.Time) {
	billed := e.Billed(now)
	part := billed.Within(s.counted(now))
	if part.Hours() == 0 {
		return
	}
	s.Total.add(e, part, billed)
	for g := range s.groups {
		if g != ByDay {
			s.row(g, cmp.Or(g.keyOf(e), NoKey)).add(e, part, billed)
			continue
		}
		for midnight := part.Since.Truncate(wholeDay); midnight.Before(part.Until); midnight = midnight.Add(wholeDay) {
			s.row(g, string(dayOf(midnight))).add(e, part.Within(cloud.Between(midnight, midnight.Add(wholeDay))), billed)
		}
	}
	s.rank(e, part, billed)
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

func (s *Summary) rank(e *Entry, part, billed cloud.Period) {
	if e.Hourly == nil {
		return
	}
	wasted := e.wastedHours(part).Sum() * *e.Hourly
	place := slices.IndexFunc(s.Wasteful, func(w Wasteful) bool { return w.Totals.Wasted.Sum() < wasted })
	if place < 0 {
		place = len(s.Wasteful)
	}
	if wasted > 0 && place < wastefulShown {
		w := Wasteful{Entry: *e}
		w.Totals.add(e, part, billed)
		s.Wasteful = slices.Insert(s.Wasteful, place, w)[:min(len(s.Wasteful)+1, wastefulShown)]
	}
}

// Rows returns the groups of a grouping that Summarize was given: days in order, and others dearest first.
func (s *Summary) Rows(g Grouping) []*Totals {
	return slices.SortedFunc(maps.Values(s.groups[g]), func(a, b *Totals) int {
		if g == ByDay {
			return cmp.Compare(a.Key, b.Key)
		}
		return cmp.Or(cmp.Compare(b.Cost.USD, a.Cost.USD), cmp.Compare(a.Key, b.Key))
	})
}
