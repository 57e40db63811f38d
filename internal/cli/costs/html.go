package costs

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
)

const (
	rowsShown   = 8
	scopesShown = 4
)

// ForPage adds what WriteHTML needs to a query.
func ForPage(q ledger.Query) ledger.Query {
	q.By, q.Compare = append(slices.Clip(q.By), ledger.ByWorkflow, ledger.ByDay), true
	return q
}

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	pageStyle string
)

type page struct {
	Style          template.CSS
	Period         string
	Scope, Filters string
	Total          *headline // nil for an empty range
	Month          *month    // nil without a budget
	Figures        []figure
	Chart          chart
	Ranking        string
	Dearest        []ranked
	Others         string
	Waste          []ranked
	Machines       []wastefulMachine
	Notes          []string
}

type figure struct{ Name, Value, Detail string }

// ranked is a line of a bar chart.
type ranked struct {
	bar
	Name, Amount, Detail string
}

type wastefulMachine struct{ Work, URL, Launched, Type, ID, Why, Cost, Wasted string }

// WriteHTML writes one page that needs no other file, no network and no script. The summary is of a query from ForPage.
func WriteHTML(w io.Writer, s *ledger.Summary) error {
	p := page{Style: template.CSS(pageStyle), Period: Period(s.Period), Scope: scopes(s.Scopes()), Filters: Filters(s.Filter)}
	if s.Month != nil {
		p.Month = newMonth(s)
	}
	if s.Total.Machines > 0 {
		by := s.By[slices.IndexFunc(s.By, func(g ledger.Grouping) bool { return g != ledger.ByDay })]
		p.Total, p.Ranking = newHeadline(s), "The dearest, by "+string(by)
		p.Figures, p.Chart, p.Waste, p.Notes = figures(&s.Total), newChart(s), wasteByKind(s.Total.Wasted), caveats(&s.Total)
		p.Dearest, p.Others = dearest(s.Rows(by), by)
	}
	for _, m := range s.Wasteful {
		p.Machines = append(p.Machines, newWastefulMachine(m))
	}
	if len(s.Skipped) > 0 {
		p.Notes = append(p.Notes, "Skipped as unreadable: "+report.Count(len(s.Skipped), "object")+" of the ledger, which `runnerctl report` names.")
	}
	layout, err := template.New("page").Funcs(template.FuncMap{"line": render.Line}).Parse(pageText)
	if err != nil {
		return err
	}
	return layout.Execute(w, p)
}

// scopes is "acme/ml, acme/vision", with a count in place of the fifth and later ones.
func scopes(all []string) string {
	names := lo.Map(lo.Compact(all), func(scope string, _ int) string { return strings.TrimPrefix(scope, "github.com/") })
	if more := len(names) - scopesShown; more > 0 {
		return strings.Join(names[:scopesShown], ", ") + " and " + report.Count(more, "other")
	}
	return strings.Join(names, ", ")
}

func figures(t *ledger.Totals) []figure {
	all := []figure{
		{"Machines", english.Sprint(t.Machines), english.Sprintf("%.0f h in all", math.Ceil(t.Hours))},
		{"Wasted", wasted(t), percent(t.Wasted.Sum(), t.Cost.USD) + " of instance cost"},
	}
	if _, known := t.Wait(median); known {
		all = append(all, figure{"Wait for a machine", wait(t, median), "95% within " + wait(t, tail)})
	}
	if t.Spot > 0 {
		all = append(all, figure{"Saved by spot", amount(t.SpotSaved), english.Sprintf("%d of %d reclaimed", t.Reclaimed, t.Spot)})
	}
	if t.GPUPercent() != nil {
		all = append(all, figure{"GPUs busy", gpu(t), "while a job ran"})
	}
	return all
}

func dearest(rows []*ledger.Totals, by ledger.Grouping) (shown []ranked, others string) {
	var rest cloud.Total
	for i, t := range rows {
		if i >= rowsShown {
			rest = rest.Plus(t.Cost)
			others = fmt.Sprintf("And %s: %s.", report.Count(i+1-rowsShown, "other"), amount(rest))
			continue
		}
		line := ranked{newBar(t.Cost.USD, t.Wasted.Sum(), rows[0].Cost.USD), t.Key, cost(t), machines(t.Machines) + " · " + wasted(t) + " wasted"}
		if t.GPUPercent() != nil {
			line.Detail += " · GPUs " + gpu(t) + " busy"
		}
		if t.Key == ledger.NoKey {
			line.Name = "No known " + string(by)
		}
		shown = append(shown, line)
	}
	return shown, others
}

type wasteKind struct {
	name, meaning string
	usd           float64
}

func kindsOf(w ledger.Waste) []wasteKind {
	return []wasteKind{
		{"Booting", "From the launch until the runner was online.", w.Boot},
		{"Idle", "Online with no job: before, between or after.", w.Idle},
		{"Held", "Kept for a person to look at.", w.Held},
		{"Leaked", "Dead or overdue, until runnerctl ended it.", w.Leaked},
	}
}

func wasteByKind(w ledger.Waste) (lines []ranked) {
	for _, kind := range kindsOf(w) {
		lines = append(lines, ranked{newBar(kind.usd, kind.usd, max(w.Boot, w.Idle, w.Held, w.Leaked)), kind.name, dollars(kind.usd), kind.meaning})
	}
	return lines
}

func newWastefulMachine(w ledger.Wasteful) wastefulMachine {
	e := w.Entry
	m := wastefulMachine{
		Work: cmp.Or(w.Origin.Workflow, e.Pool, e.Label, e.ID), Launched: e.Launched.Format("2 Jan 15:04"),
		Type: e.Type, ID: e.ID, Cost: cost(&w.Totals), Wasted: wasted(&w.Totals),
	}
	if url := e.RunURL(); strings.HasPrefix(url, "https://") || strings.HasPrefix(url, "http://") {
		m.URL = url
	}
	var most wasteKind
	for _, kind := range kindsOf(w.Totals.Wasted) {
		if kind.usd > most.usd {
			most = kind
		}
	}
	m.Why = most.name + " for " + report.Span(time.Duration(most.usd / *e.Hourly * float64(time.Hour)).Round(time.Second))
	if e.End == nil {
		return m
	}
	if len(e.End.Jobs) > 0 {
		m.Work += " / " + e.End.Jobs[len(e.End.Jobs)-1].Name
	}
	if e.End.Cause != "" && !strings.EqualFold(e.End.Cause, most.name) {
		m.Why += ": " + report.Words(e.End.Cause)
	}
	if e.End.Estimated {
		m.Why += " (estimated)"
	}
	return m
}
