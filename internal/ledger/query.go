package ledger

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
)

// Query says what a report is to sum up.
type Query struct {
	cloud.Period
	Filter Filter
	By     []Grouping
	// Compare also sums up the period before.
	Compare bool
	// BudgetUSD, unless nil, also sums up the calendar month in which the period ends.
	BudgetUSD *float64
}

// Filter keeps what is in one of the repositories and in one of the pools. An empty list keeps everything.
type Filter struct {
	Repos []string `json:"repo,omitempty"` // OWNER/NAME or OWNER/*
	Pools []string `json:"pool,omitempty"`
}

func (f Filter) keeps(repo, pool string) bool {
	isRepo := func(wanted string) bool {
		owner, _, _ := strings.Cut(repo, "/")
		return strings.EqualFold(wanted, repo) || strings.EqualFold(wanted, owner+"/*")
	}
	isPool := func(wanted string) bool { return strings.EqualFold(wanted, pool) }
	return (len(f.Repos) == 0 || slices.ContainsFunc(f.Repos, isRepo)) && (len(f.Pools) == 0 || slices.ContainsFunc(f.Pools, isPool))
}

// Grouping is what the rows of a report stand for.
type Grouping string

// The groupings, apart from those of ByTag.
const (
	ByRepo     Grouping = "repo"
	ByWorkflow Grouping = "workflow"
	ByPool     Grouping = "pool"
	ByType     Grouping = "type"
	ByActor    Grouping = "actor"
	ByDay      Grouping = "day"
)

const tagPrefix = "tag:"

// ByTag has a row for each value of one of the user's own tags.
func ByTag(key string) Grouping { return Grouping(tagPrefix + key) }

// NoKey is the row of the machines that have no workflow, pool or the like.
const NoKey = "(none)"

func (g Grouping) keyOf(e *Entry, payer Origin) string {
	switch g {
	case ByRepo:
		return payer.Repo
	case ByWorkflow:
		return payer.Workflow
	case ByActor:
		return payer.Actor
	case ByPool:
		return e.Pool
	case ByType:
		return e.Type
	}
	return e.tag(strings.TrimPrefix(string(g), tagPrefix))
}

// tag falls back on a key in another letter case, since one workflow writes Team where the next writes team.
func (e *Entry) tag(key string) string {
	if value, found := e.Tags[key]; found {
		return value
	}
	for _, other := range slices.Sorted(maps.Keys(e.Tags)) {
		if strings.EqualFold(other, key) {
			return e.Tags[other]
		}
	}
	return ""
}

// lastMonthOf is the calendar month in which the period ends.
func lastMonthOf(p cloud.Period) cloud.Period {
	return cloud.MonthOf(cloud.Later(p.Until.Add(-time.Nanosecond), p.Since))
}

// periodBefore is as long as the period, and ends where that begins. A period that begins
// with a month goes back by whole months, so that 1 to 9 March is compared with 1 to 9 February.
func periodBefore(p cloud.Period) cloud.Period {
	if !lastMonthOf(cloud.Between(p.Since, p.Since)).Since.Equal(p.Since) {
		return cloud.Between(p.Since.Add(-p.Until.Sub(p.Since)), p.Since)
	}
	end := lastMonthOf(p).Until
	months := 12*(end.Year()-p.Since.Year()) + int(end.Month()-p.Since.Month())
	return cloud.Between(p.Since.AddDate(0, -months, 0), cloud.Earlier(p.Until.AddDate(0, -months, 0), p.Since))
}
