package main

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

func (a *app) listCommand() *cobra.Command {
	var f fleet
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "Show the machines, what each is doing, and what it costs",
		Example: `  runnerctl list --region all
  runnerctl list --org acme --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reconciler, c, err := a.reconciler(cmd.Context(), &f)
			if err != nil {
				return err
			}
			var (
				poolRegions []string
				ssm         sync.WaitGroup
			)
			ssm.Go(func() {
				if !f.asJSON {
					poolRegions = status.PoolRegions(cmd.Context(), status.Question{Cloud: c.cloud, Scope: c.scopes[0], Regions: c.regions})
				}
			})
			r := reconciler.List(cmd.Context())
			p := listPage(r)
			ssm.Wait()
			if others := lo.Without(poolRegions, c.regions...); len(others) > 0 {
				p.prose(fmt.Sprintf("The pools also use %s, which this leaves out: add that to --region.", strings.Join(others, " and ")))
			}
			if len(poolRegions) > 0 {
				p.prose("`runnerctl status` shows the pools, and the jobs that wait for a machine.")
			}
			document := newFleetJSON(r, stillRunning(r))
			return publish(a, p, f.asJSON, document, document.remarksJSON)
		},
	}
	f.flags(cmd.Flags())
	return cmd
}

func listPage(r reconcile.Report) page {
	t := render.Table{Columns: []render.Column{
		{Title: "State"}, {Title: "Machine"}, {Title: "Type"},
		{Title: "Age", Right: true}, {Title: "Lifetime"}, {Title: "Left", Right: true}, {Title: "Cost", Right: true}, {Title: "Detail"},
	}}
	for _, v := range r.Machines {
		m := v.Machine
		_, tone := actionWord(v, true)
		gauge, left := lifetimeOf(m, r.At)
		t.Rows = append(t.Rows, render.Row{Tone: tone, Cells: []string{
			string(v.Reason), m.ID, m.Type, report.Span(r.At.Sub(m.Created)), gauge, left, report.Dollars(v.Cost.SoFar), listDetail(v),
		}})
	}
	p := page{title: "runnerctl list", narrow: true}
	p.table(t)
	var totals []string
	if running := stillRunning(r); running.machines > 0 {
		totals = append(totals, running.burning()+running.spending()+".")
	}
	if leaks := r.Leaks(); leaks > 0 {
		totals = append(totals, fmt.Sprintf("`runnerctl reconcile` would end %d now.", leaks))
	}
	p.prose(append(totals, closingLines(r)...)...)
	return p
}

func lifetimeOf(m cloud.Machine, now time.Time) (gauge, left string) {
	switch {
	case m.Deadline.IsZero():
		return "none", "-"
	case !m.Deadline.After(now) || !m.Deadline.After(m.Created):
		return render.Gauge(1), "over"
	}
	return render.Gauge(float64(now.Sub(m.Created)) / float64(m.Deadline.Sub(m.Created))), report.Span(m.Deadline.Sub(now))
}

func listDetail(v reconcile.Verdict) string {
	m := v.Machine
	text := v.Detail + "; " + placeOf(m, v.Cost)
	if whose := strings.TrimSuffix(repositoryOf(v)+", by "+v.Actor, ", by "); whose != "" {
		text = whose + ": " + text
	}
	if wasted := v.Cost.Wasted; wasted != nil && *wasted >= 0.01 {
		text += ", " + report.Dollars(wasted) + " wasted"
	}
	if address := cmp.Or(m.PublicIP, m.PrivateIP); address != "" {
		text += "; " + address
	}
	if m.Label != "" {
		text += "; label " + m.Label
	}
	return text
}

// repositoryOf is that of the machine's run, or else its scope. It is "" for an organization's machine that has no run.
func repositoryOf(v reconcile.Verdict) string {
	scope, _ := runner.ParseScope(v.Machine.Scope)
	if repo := cmp.Or(v.Run().Repo, scope); !repo.IsOrg() {
		return repo.Name()
	}
	return ""
}

// placeOf says where a machine is and what an hour of it costs.
func placeOf(m cloud.Machine, cost cloud.Cost) string {
	text := m.Zone
	if m.Market != cloud.OnDemand {
		text += " " + string(m.Market)
	}
	if cost.Hourly == nil {
		return text + ", price unknown"
	}
	return text + ", " + report.Dollars(cost.Hourly) + "/h"
}
