// Package costs renders a summary of the ledger: as a table and sentences, JSON, CSV, and one page of HTML.
// The names in it come from users' workflows, and stay text in each form.
package costs

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
)

const (
	median = 0.5
	tail   = 0.95
)

var english = message.NewPrinter(language.English)

func dollars(usd float64) string {
	if usd <= -0.005 {
		return "-" + dollars(-usd)
	}
	return english.Sprintf("$%.2f", max(usd, 0))
}

// amount never shows a part as the whole.
func amount(a cloud.Total) string {
	switch {
	case a.Unknown == 0:
		return dollars(a.USD)
	case a.Known == 0:
		return "unknown"
	}
	return "at least " + dollars(a.USD)
}

func cost(t *ledger.Totals) string { return amount(t.Cost) }

func total(t *ledger.Totals) string { return amount(t.WithDisksAndAddresses()) }

func wasted(t *ledger.Totals) string {
	return amount(cloud.Total{USD: t.Wasted.Sum(), Known: t.Cost.Known, Unknown: t.Cost.Unknown})
}

func machines(n int) string {
	if n == 1 {
		return "1 machine"
	}
	return english.Sprintf("%d machines", n)
}

func hours(h float64) string { return english.Sprintf("%.1f", h) }

func share(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return 100 * part / whole
}

func percent(part, whole float64) string {
	if s := share(part, whole); s > 0 && s < 0.5 {
		return "under 1%"
	}
	return fmt.Sprintf("%.0f%%", share(part, whole))
}

const none = "-"

func wait(t *ledger.Totals, quantile float64) string {
	if d, known := t.Wait(quantile); known && d < time.Hour && d.Round(time.Second)%time.Minute != 0 {
		return d.Round(time.Second).String()
	} else if known {
		return report.Span(d.Round(time.Second))
	}
	return none
}

func gpu(t *ledger.Totals) string {
	if busy := t.GPUPercent(); busy != nil {
		return fmt.Sprintf("%.0f%%", *busy)
	}
	return none
}

// Period is the range in words, with the last day that it includes.
func Period(r cloud.Period) string {
	const layout = "2 Jan 2006"
	first, last := r.Since.Format(layout), r.Until.Add(-time.Nanosecond).Format(layout)
	if first == last || !r.Until.After(r.Since) {
		return first
	}
	return first + " to " + last
}

// Table has a row for each group, and the total.
func Table(s *ledger.Summary, by ledger.Grouping) render.Table {
	table := render.Table{Terse: true, Columns: []render.Column{
		{Title: "Cost", Right: true}, {Title: "Wasted", Right: true}, {Title: "Machines", Right: true}, {Title: "Hours", Right: true},
		{Title: "Wait", Right: true}, {Title: "GPU", Right: true}, {Title: string(by)},
	}}
	if s.Total.Machines == 0 {
		return table
	}
	for _, t := range append(s.Rows(by), &s.Total) {
		cells := []string{cost(t), wasted(t), english.Sprint(t.Machines), hours(t.Hours), wait(t, median), gpu(t), t.Key}
		table.Rows = append(table.Rows, render.Row{Cells: cells})
	}
	return table
}

// Sentences say what the table has no column for.
func Sentences(s *ledger.Summary) []string {
	subject := Period(s.Period) + " (UTC)"
	if only := Filters(s.Filter); only != "" {
		subject += ", " + only
	}
	lines := totalSentences(subject, &s.Total)
	if s.Month != nil {
		m := newMonth(s)
		lines = append(lines, fmt.Sprintf("%s: %s of %s, %s.", m.Name, m.Spent, m.Budget, m.Verdict))
	}
	return lines
}

// Filters is "only repository acme/ml and pool gpu", and empty for a whole report.
func Filters(f ledger.Filter) string {
	var parts []string
	if len(f.Repos) > 0 {
		parts = append(parts, "repository "+strings.Join(f.Repos, " or "))
	}
	if len(f.Pools) > 0 {
		parts = append(parts, "pool "+strings.Join(f.Pools, " or "))
	}
	if len(parts) == 0 {
		return ""
	}
	return "only " + strings.Join(parts, " and ")
}

func totalSentences(subject string, t *ledger.Totals) []string {
	if t.Machines == 0 {
		return []string{subject + ": the ledger has no machine."}
	}
	lines := []string{
		fmt.Sprintf("%s: %s, for %s.", subject, cost(t), machines(t.Machines)),
		fmt.Sprintf("With root disks (%s) and public addresses (%s): %s.", amount(t.Disk), amount(t.Address), total(t)),
	}
	if w := t.Wasted; t.Cost.Unknown < t.Machines {
		lines = append(lines, fmt.Sprintf("Wasted: %s booting, %s idle, %s held, %s leaked.", dollars(w.Boot), dollars(w.Idle), dollars(w.Held), dollars(w.Leaked)))
	}
	if _, known := t.Wait(median); known {
		lines = append(lines, fmt.Sprintf("Wait for a machine: %s at the median, %s at the 95th percentile.", wait(t, median), wait(t, tail)))
	}
	if t.Spot > 0 {
		lines = append(lines, fmt.Sprintf("Saved by spot: %s. EC2 reclaimed %d of %s.", amount(t.SpotSaved), t.Reclaimed, machines(t.Spot)))
	}
	return append(lines, caveats(t)...)
}

// caveats say what the total leaves out, and how sure it is.
func caveats(t *ledger.Totals) (lines []string) {
	if t.Estimated == 0 {
		lines = append(lines, "None of the total is estimated.")
	} else {
		lines = append(lines, fmt.Sprintf("Estimated: %s (%s of the instances' cost), for %s still running or with no exact end.",
			dollars(t.EstimatedUSD), percent(t.EstimatedUSD, t.Cost.USD), machines(t.Estimated)))
	}
	if t.Cost.Unknown > 0 {
		lines = append(lines, "The price of "+machines(t.Cost.Unknown)+" is unknown, and in no sum.")
	}
	if t.WasteUnknown > 0 {
		lines = append(lines, "Waste may be higher: not every job is known for "+machines(t.WasteUnknown)+".")
	}
	return lines
}
