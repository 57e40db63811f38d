package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/runner"
)

// jobsShown is how many waiting jobs the text lists for each pool and reason. The JSON has them all.
const jobsShown = 5

type statusOptions struct {
	target
	ledgerSettings
	watch  time.Duration
	asJSON bool
}

func (a *app) statusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the pools, and why each queued job waits",
		Long: `Show each pool, each job that waits for one and why, what the machines cost an
hour, and when serve was last heard from. It reads what serve has published in
SSM, in its first region, and needs no way in to it. See docs/serve.md.`,
		Example: `  runnerctl status
  runnerctl status --org acme --region us-east-2 --watch 30s`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.status(cmd.Context(), &o) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	durationOfAtLeast(time.Second).flag(flags, &o.watch, "watch", "", "show it again at this interval, until interrupted")
	jsonFlag(flags, &o.asJSON)
	o.ledgerFlag(flags)
	o.budgetFlag(flags)
	o.target.flags(flags)
	return cmd
}

func (a *app) status(ctx context.Context, o *statusOptions) error {
	c, err := a.connect(ctx, o.target)
	if err != nil {
		return err
	}
	question := status.Question{GitHub: c.github, Cloud: c.cloud, Regions: c.regions}
	if question.Scope, err = c.scope(); err != nil {
		return err
	}
	services, err := a.openLedgerServices(ctx, &o.ledgerSettings, c, a.warn)
	if err != nil {
		return err
	}
	for {
		r := status.Read(ctx, question)
		months, err := services.allowance.Read(ctx, 0)
		r.Problem(err)
		r.BudgetLeft = cmp.Or(lo.FirstOrEmpty(months).Left(), r.BudgetLeft)
		if o.watch > 0 && ctx.Err() != nil {
			return nil
		}
		if o.watch > 0 && a.screen.Color && !o.asJSON {
			fmt.Fprint(a.stdout, ansi.CursorHomePosition+ansi.EraseEntireScreen)
		}
		document := newStatusJSON(r)
		if err := publish(a, statusPage(r, question), o.asJSON, document, document.remarksJSON); o.watch == 0 {
			return err
		}
		_ = pace.Pause(ctx, o.watch) // the next reading ends at once if ctx has
	}
}

func statusPage(r status.Report, q status.Question) page {
	p := page{title: "runnerctl status", narrow: true}
	p.table(poolTable(r.Pools))
	p.table(waitingTable(r))
	lines := []string{fmt.Sprintf("%s waiting, and %s running at %s an hour.", report.Count(len(r.Waiting), "job"), report.Count(r.Machines, "machine"), atLeast(r.Hourly))}
	if others := r.ForNoPool; len(others) > 0 && len(r.Pools) > 0 {
		labels := lo.Uniq(lo.Map(others, func(job runner.Job, _ int) string { return "[" + strings.Join(job.Labels, ", ") + "]" }))
		lines = append(lines, fmt.Sprintf("%s queued for labels of no pool here: %s.", report.Count(len(others), "other job"), strings.Join(lo.Take(labels, jobsShown), ", ")))
	}
	if r.BudgetLeft != nil {
		lines = append(lines, report.Dollars(r.BudgetLeft)+" of this month's budget is left for more machines.")
	}
	if r.ServedAt.IsZero() {
		lines = append(lines, fmt.Sprintf("No serve has been heard from for %s in %s.", q.Scope.Name(), strings.Join(q.Regions, " or ")))
	} else {
		lines = append(lines, fmt.Sprintf("serve was last heard from %s ago.", report.Span(r.At.Sub(r.ServedAt))))
	}
	p.prose(lines...)
	return p
}

func poolTable(pools []status.PoolReport) render.Table {
	t := render.Table{Terse: true, Columns: []render.Column{
		{Title: "Pool"}, {Title: "Machines", Right: true}, {Title: "Waiting", Right: true}, {Title: "Hourly", Right: true}, {Title: "State"},
	}}
	for _, p := range pools {
		state, tone := "ready", render.Good
		if p.Reason != "" {
			state, tone = fmt.Sprintf("%s: %s", p.Reason, p.Detail), toneOf(p.Reason)
		}
		if !p.StalledSince.IsZero() {
			state = "stalled since " + report.Time(p.StalledSince) + "; " + state
		}
		machines := fmt.Sprint(p.Machines)
		if p.MaxMachines > 0 || !p.ServedAt.IsZero() { // otherwise its limit is unknown
			machines += fmt.Sprint(" of ", p.MaxMachines)
		}
		t.Rows = append(t.Rows, render.Row{Tone: tone, Cells: []string{
			p.Name, machines, fmt.Sprint(p.Waiting), report.Dollars(p.Hourly.Whole()), state,
		}})
	}
	return t
}

func toneOf(reason status.Reason) render.Tone {
	switch reason {
	case status.Booting:
		return render.Good
	case status.MaxMachines, status.NoCapacity:
		return render.Caution
	}
	return render.Bad
}

// waitingTable gives a job's detail only where its pool's row does not.
func waitingTable(r status.Report) render.Table {
	t := render.Table{Terse: true, Columns: []render.Column{{Title: "Reason"}, {Title: "Waited", Right: true}, {Title: "Pool"}, {Title: "Job"}}}
	for _, alike := range lo.PartitionBy(r.Waiting, func(w status.WaitingJob) [3]string { return [3]string{w.Pool, string(w.Reason), w.Detail} }) {
		row := func(waited, text string) {
			t.Rows = append(t.Rows, render.Row{Tone: toneOf(alike[0].Reason), Cells: []string{string(alike[0].Reason), waited, alike[0].Pool, text}})
		}
		isTold := slices.ContainsFunc(r.Pools, func(p status.PoolReport) bool { return p.Name == alike[0].Pool && p.Detail == alike[0].Detail })
		for i, w := range lo.Take(alike, jobsShown) {
			text := fmt.Sprintf("%q %s", w.Name, w.Run().URL(0))
			if i == 0 && !isTold && w.Reason != status.Booting {
				text += " (" + w.Detail + ")"
			}
			row(report.Span(r.At.Sub(w.Created)), text)
		}
		if more := len(alike) - jobsShown; more > 0 {
			row("", fmt.Sprintf("and %d more, which --json lists", more))
		}
	}
	return t
}

type statusJSON struct {
	Schema     int           `json:"schema"`
	Time       time.Time     `json:"time"`
	Pools      []poolJSON    `json:"pools"`
	Waiting    []waitingJSON `json:"waiting"`
	Hourly     *float64      `json:"hourly_usd"`
	BudgetLeft *float64      `json:"budget_left_usd"`
	ServedAt   *time.Time    `json:"served_at"`
	remarksJSON
}

type poolJSON struct {
	Name         string        `json:"name"`
	Scope        string        `json:"scope"`
	Labels       []string      `json:"labels"`
	Machines     int           `json:"machines"`
	MaxMachines  int           `json:"max_machines"`
	Waiting      int           `json:"waiting"`
	Reason       status.Reason `json:"reason"`
	Detail       string        `json:"detail"`
	Hourly       *float64      `json:"hourly_usd"`
	ServedAt     *time.Time    `json:"served_at"`
	StalledSince time.Time     `json:"stalled_since,omitzero"`
}

type waitingJSON struct {
	Name   string        `json:"name"`
	URL    string        `json:"url"`
	Labels []string      `json:"labels"`
	Pool   string        `json:"pool"`
	Queued time.Time     `json:"queued"`
	Reason status.Reason `json:"reason"`
	Detail string        `json:"detail"`
}

func newPoolJSON(p status.PoolReport, _ int) poolJSON {
	return poolJSON{
		Name: p.Name, Scope: p.Scope.String(), Labels: lo.Union([]string{p.Name}, p.ExtraLabels), Machines: p.Machines, MaxMachines: p.MaxMachines,
		Waiting: p.Waiting, Reason: p.Reason, Detail: p.Detail, Hourly: report.Rounded(p.Hourly.Whole()), ServedAt: lo.EmptyableToPtr(p.ServedAt), StalledSince: p.StalledSince,
	}
}

func newWaitingJSON(w status.WaitingJob, _ int) waitingJSON {
	return waitingJSON{w.Name, w.URL, w.Labels, w.Pool, w.Created, w.Reason, w.Detail}
}

func newStatusJSON(r status.Report) statusJSON {
	remarks := newRemarksJSON(r.Notes, r.Problems...)
	for _, text := range r.ServesErrors {
		remarks.Errors = append(remarks.Errors, "serve says: "+text)
	}
	return statusJSON{
		render.Schema, r.At.Truncate(time.Second), lo.Map(r.Pools, newPoolJSON), lo.Map(r.Waiting, newWaitingJSON),
		report.Rounded(r.Hourly.Whole()), report.Rounded(r.BudgetLeft), lo.EmptyableToPtr(r.ServedAt), remarks,
	}
}
