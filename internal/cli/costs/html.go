package costs

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
)

const workflowsShown = 8

// PageGroupings are those that WriteHTML needs of a summary.
var PageGroupings = []ledger.Grouping{ledger.ByDay, ledger.ByWorkflow}

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	pageStyle string
)

type page struct {
	Style     template.CSS
	Period    string
	Figures   []figure // none for an empty range
	Chart     chart
	Workflows []ranked
	Others    string
	Waste     []ranked
	Machines  []wastefulMachine
	Notes     []string
}

type figure struct{ Name, Value, Detail string }

// ranked is a line of a bar chart.
type ranked struct {
	bar
	Name, Amount, Detail string
}

type wastefulMachine struct{ Work, URL, Launched, Type, ID, Why, Cost, Wasted string }

// WriteHTML writes one page that needs no other file, no network and no script.
func WriteHTML(w io.Writer, s *ledger.Summary) error {
	p := page{Style: template.CSS(pageStyle), Period: Period(s.Period)}
	if s.Total.Machines > 0 {
		p.Figures, p.Chart, p.Waste, p.Notes = figures(&s.Total), newChart(s), wasteByKind(s.Total.Wasted), caveats(&s.Total)
		p.Workflows, p.Others = dearest(s.Rows(ledger.ByWorkflow))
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

func figures(t *ledger.Totals) []figure {
	all := []figure{
		{"Cost", cost(t), english.Sprintf("%s, %.0f h", machines(t.Machines), math.Ceil(t.Hours))},
		{"Wasted", wasted(t), percent(t.Wasted.Sum(), t.Cost.USD) + " of the cost ran no job"},
	}
	if _, known := t.Wait(median); known {
		all = append(all, figure{"Wait for a machine", wait(t, median), "95% within " + wait(t, tail)})
	}
	if t.Spot > 0 {
		all = append(all, figure{"Saved by spot", amount(t.SpotSaved, t.Spot), english.Sprintf("%d of %d reclaimed", t.Reclaimed, t.Spot)})
	}
	if t.GPUPercent() != nil {
		all = append(all, figure{"GPUs busy", gpu(t), "while a job ran"})
	}
	return all
}

func dearest(rows []*ledger.Totals) (shown []ranked, others string) {
	var rest ledger.Totals
	for i, t := range rows {
		if i >= workflowsShown {
			rest.Machines, rest.Cost = rest.Machines+t.Machines, cloud.Total{USD: rest.Cost.USD + t.Cost.USD, Unknown: rest.Cost.Unknown + t.Cost.Unknown}
			others = fmt.Sprintf("And %s: %s.", report.Count(i+1-workflowsShown, "other"), cost(&rest))
			continue
		}
		line := ranked{newBar(t.Cost.USD, t.Wasted.Sum(), rows[0].Cost.USD), t.Key, cost(t), machines(t.Machines) + " · " + wasted(t) + " wasted"}
		if t.GPUPercent() != nil {
			line.Detail += " · GPUs " + gpu(t) + " busy"
		}
		if t.Key == ledger.NoKey {
			line.Name = "No known workflow"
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
		Work: cmp.Or(e.Workflow, e.Pool, e.Label, e.ID), Launched: e.Launched.Format("2 Jan 15:04"),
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
