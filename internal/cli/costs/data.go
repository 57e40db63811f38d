package costs

import (
	"encoding/csv"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/ledger"
)

// Document is the report as JSON.
type Document struct {
	Schema  int              `json:"schema"`
	Since   time.Time        `json:"since"`
	Until   time.Time        `json:"until"`
	By      ledger.Grouping  `json:"by"`
	Rows    []Row            `json:"rows"`
	Total   Row              `json:"total"`
	Skipped []ledger.Skipped `json:"skipped"`

	Filters ledger.Filter `json:"filters"`
	Budget  *Budget       `json:"budget,omitempty"`
}

// Budget is the calendar month in which the report ends, whatever its filters.
type Budget struct {
	Month      string   `json:"month"`
	USD        float64  `json:"budget_usd"`
	Spent      *float64 `json:"total_usd"`
	KnownSpent float64  `json:"known_total_usd"`
}

// Row is a group of machines. A sum is null unless every part is known, so that no program takes a part for the whole.
type Row struct {
	Key      string   `json:"key"`
	Machines int      `json:"machines"`
	Hours    float64  `json:"hours"`
	Cost     *float64 `json:"cost_usd"`
	Wasted   *float64 `json:"wasted_usd"`

	// These leave out the machines of unknown price.
	KnownCost float64 `json:"known_cost_usd"`
	Boot      float64 `json:"boot_usd"`
	Idle      float64 `json:"idle_usd"`
	Held      float64 `json:"held_usd"`
	Leaked    float64 `json:"leaked_usd"`
	Estimated float64 `json:"estimated_usd"`

	UnpricedMachines  int `json:"unpriced_machines"`
	EstimatedMachines int `json:"estimated_machines"`
	OpenMachines      int `json:"open_machines"`

	Disk       *float64 `json:"disk_usd"`
	Address    *float64 `json:"address_usd"`
	WaitMedian *float64 `json:"wait_median_s"`
	WaitP95    *float64 `json:"wait_p95_s"`

	SpotMachines  int      `json:"spot_machines"`
	SpotReclaimed int      `json:"spot_reclaimed"`
	SpotSaved     *float64 `json:"spot_saved_usd"`
	GPUPercent    *float64 `json:"gpu_percent"`

	// These add disks and addresses to the cost.
	Total      *float64 `json:"total_usd"`
	KnownTotal float64  `json:"known_total_usd"`
}

// NewDocument has a row for each group.
func NewDocument(s *ledger.Summary, by ledger.Grouping) Document {
	d := Document{
		Schema: render.Schema, Since: s.Since.Truncate(time.Second), Until: s.Until.Truncate(time.Second), By: by, Filters: s.Filter,
		Rows: []Row{}, Total: newRow(&s.Total), Skipped: append([]ledger.Skipped{}, s.Skipped...),
	}
	if s.Month != nil {
		month := newRow(&s.Month.Total)
		d.Budget = &Budget{s.Month.Since.Format("2006-01"), *s.BudgetUSD, month.Total, month.KnownTotal}
	}
	for _, t := range s.Rows(by) {
		d.Rows = append(d.Rows, newRow(t))
	}
	return d
}

func round(x float64) float64 { return math.Round(x*1e4) / 1e4 }

func newRow(t *ledger.Totals) Row {
	ifKnown := func(x float64, known bool) *float64 {
		if !known {
			return nil
		}
		return new(round(x))
	}
	whole := func(a cloud.Total) *float64 { return ifKnown(a.USD, a.Unknown == 0) }
	seconds := func(d time.Duration, known bool) *float64 { return ifKnown(d.Seconds(), known) }
	w, all := t.Wasted, t.WithDisksAndAddresses()
	row := Row{
		Key: t.Key, Machines: t.Machines, Hours: round(t.Hours), Cost: whole(t.Cost), Wasted: ifKnown(w.Sum(), t.Cost.Unknown == 0),
		KnownCost: round(t.Cost.USD), Boot: round(w.Boot), Idle: round(w.Idle), Held: round(w.Held), Leaked: round(w.Leaked), Estimated: round(t.EstimatedUSD),
		UnpricedMachines: t.Cost.Unknown, EstimatedMachines: t.Estimated, OpenMachines: t.Open,
		Disk: whole(t.Disk), Address: whole(t.Address), WaitMedian: seconds(t.Wait(median)), WaitP95: seconds(t.Wait(tail)),
		SpotMachines: t.Spot, SpotReclaimed: t.Reclaimed, SpotSaved: whole(t.SpotSaved),
		Total: whole(all), KnownTotal: round(all.USD),
	}
	if busy := t.GPUPercent(); busy != nil {
		row.GPUPercent = new(round(*busy))
	}
	return row
}

type cell struct{ column, text string }

func (r Row) cells() []cell {
	number := func(x *float64) string {
		if x == nil {
			return ""
		}
		return strconv.FormatFloat(*x, 'f', -1, 64)
	}
	return []cell{
		{"key", asText(r.Key)}, {"machines", strconv.Itoa(r.Machines)}, {"hours", number(&r.Hours)}, {"cost_usd", number(r.Cost)}, {"wasted_usd", number(r.Wasted)},
		{"known_cost_usd", number(&r.KnownCost)}, {"boot_usd", number(&r.Boot)}, {"idle_usd", number(&r.Idle)}, {"held_usd", number(&r.Held)},
		{"leaked_usd", number(&r.Leaked)}, {"estimated_usd", number(&r.Estimated)},
		{"unpriced_machines", strconv.Itoa(r.UnpricedMachines)}, {"estimated_machines", strconv.Itoa(r.EstimatedMachines)}, {"open_machines", strconv.Itoa(r.OpenMachines)},
		{"disk_usd", number(r.Disk)}, {"address_usd", number(r.Address)}, {"wait_median_s", number(r.WaitMedian)}, {"wait_p95_s", number(r.WaitP95)},
		{"spot_machines", strconv.Itoa(r.SpotMachines)}, {"spot_reclaimed", strconv.Itoa(r.SpotReclaimed)}, {"spot_saved_usd", number(r.SpotSaved)},
		{"gpu_percent", number(r.GPUPercent)}, {"total_usd", number(r.Total)}, {"known_total_usd", number(&r.KnownTotal)},
	}
}

// asText keeps a spreadsheet from taking a name for a formula.
func asText(name string) string {
	name = strings.TrimSpace(render.Line(name))
	if strings.IndexAny(name, "=+-@＝＋－＠") == 0 {
		return "'" + name
	}
	return name
}

// WriteCSV writes the rows with the JSON's names, and no total, so that a column can be summed. An unknown figure is an empty cell.
func (d Document) WriteCSV(w io.Writer) error {
	var header []string
	for _, c := range d.Total.cells() {
		header = append(header, c.column)
	}
	records := [][]string{header}
	for _, row := range d.Rows {
		var record []string
		for _, c := range row.cells() {
			record = append(record, c.text)
		}
		records = append(records, record)
	}
	return csv.NewWriter(w).WriteAll(records)
}
