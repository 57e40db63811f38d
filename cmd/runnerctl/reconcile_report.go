package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/reconcile"
)

var verdictColumns = []render.Column{
	{Title: "Action"}, {Title: "Machine"}, {Title: "Type"},
	{Title: "Age", Right: true}, {Title: "Cost", Right: true}, {Title: "Wasted", Right: true}, {Title: "Why"},
}

func verdictRow(tone render.Tone, word string, m cloud.Machine, cost cloud.Cost, why string, now time.Time) render.Row {
	return render.Row{Tone: tone, Cells: []string{
		word, m.ID, m.Type, report.Span(now.Sub(m.Created)), report.Dollars(cost.SoFar), report.Dollars(cost.Wasted), why,
	}}
}

// showPass reports a pass. In Actions each leak is also an annotation, since
// nobody opens the log of a cleanup run that went green.
func (a *app) showPass(r reconcile.Report, asJSON bool) error {
	for _, v := range r.Machines {
		if v.EndedALeak() {
			word, _ := actionWord(v, r.DryRun)
			a.step.Warning(render.Line(fmt.Sprintf("%s %s (%s), %s", word, v.Machine.ID, v.Machine.Type, evidenceOf(v))))
		}
	}
	for _, run := range r.Runs {
		if run.Kind == retry.Stranded && !run.Rerun {
			a.step.Warning(render.Line(fmt.Sprintf("%s: job %q is %s", run.Run.URL(run.Attempt), run.Job, run.Detail)))
		}
	}
	if err := a.step.Output("leaks", fmt.Sprint(r.Leaks())); err != nil {
		return err
	}
	document := newPassJSON(r)
	return publish(a, passPage(r), asJSON, document, document.remarksJSON)
}

func passPage(r reconcile.Report) page {
	// What was done comes first; within each action the oldest machine stays on top.
	order := []reconcile.Action{reconcile.End, reconcile.Defer, reconcile.Mark, reconcile.Keep}
	verdicts := slices.Clone(r.Machines)
	slices.SortStableFunc(verdicts, func(x, y reconcile.Verdict) int {
		return slices.Index(order, x.Action) - slices.Index(order, y.Action)
	})
	machines := render.Table{Columns: verdictColumns}
	for _, v := range verdicts {
		word, tone := actionWord(v, r.DryRun)
		machines.Rows = append(machines.Rows, verdictRow(tone, word, v.Machine, v.Cost, evidenceOf(v), r.At))
	}

	p := page{title: "runnerctl reconcile"}
	p.table(machines)
	p.table(removalTable(r))
	p.table(runTable(r))
	p.prose(passTotals(r)...)
	return p
}

func actionWord(v reconcile.Verdict, dryRun bool) (string, render.Tone) {
	switch {
	case v.Err != nil:
		return "FAILED", render.Bad
	case v.Action == reconcile.End:
		return deed(dryRun, "ended", "would end"), render.Bad
	case v.Action == reconcile.Defer:
		return "deferred", render.Caution
	case v.Action == reconcile.Mark:
		return deed(dryRun, "marked", "would mark"), render.Caution
	case v.Reason == reconcile.Unknown:
		return "kept", render.Caution
	}
	return "kept", render.Good
}

func deed(dryRun bool, done, wouldDo string) string {
	if dryRun {
		return wouldDo
	}
	return done
}

func evidenceOf(v reconcile.Verdict) string {
	text := fmt.Sprintf("%s: %s", v.Reason, v.Detail)
	if v.Cause != "" && v.Reason != reconcile.Expired {
		text += "; cause: " + report.Words(v.Cause)
	}
	return text
}

func removalTable(r reconcile.Report) render.Table {
	t := render.Table{Columns: []render.Column{{Title: "Action"}, {Title: "Registration"}, {Title: "Why"}}}
	for _, removal := range r.Removals {
		word := deed(r.DryRun, "removed", "would remove")
		if removal.Err != nil {
			word = "left"
		}
		t.Rows = append(t.Rows, render.Row{Cells: []string{word, removal.Name, removal.Detail}})
	}
	return t
}

func runTable(r reconcile.Report) render.Table {
	t := render.Table{Columns: []render.Column{{Title: "Action"}, {Title: "Run"}, {Title: "Why"}}}
	for _, run := range r.Runs {
		word, tone := "not retried", render.Caution
		switch {
		case run.Err != nil:
			word, tone = "FAILED", render.Bad
		case run.Rerun && run.Kind == retry.Stranded:
			word, tone = deed(r.DryRun, "rescued", "would rescue"), render.Good
		case run.Rerun:
			word, tone = deed(r.DryRun, "retried", "would retry"), render.Good
		case run.Kind == retry.Stranded:
			word = "stranded"
		}
		name := fmt.Sprintf("%s %d", run.Run.Repo.Name(), run.Run.ID)
		t.Rows = append(t.Rows, render.Row{Tone: tone, Cells: []string{word, name, fmt.Sprintf("job %q: %s", run.Job, run.Detail)}})
	}
	return t
}

// ledgers parts the fleet into what the pass ended and what it left.
func ledgers(r reconcile.Report) (ended, left costTotals) {
	left = ledgerOf(r)
	for _, v := range r.Machines {
		if v.Action == reconcile.End && v.Err == nil {
			ended.add(&v.Machine, v.Cost)
		} else {
			left.add(&v.Machine, v.Cost)
		}
	}
	return ended, left
}

func passTotals(r reconcile.Report) []string {
	var lines []string
	ended, left := ledgers(r)
	if ended.machines > 0 {
		lines = append(lines, deed(r.DryRun, "Ended ", "Would end ")+ended.burning()+ended.spending()+".")
	}
	if left.machines > 0 {
		lines = append(lines, "Kept "+left.burning()+".")
	}
	return append(lines, closingLines(r)...)
}

// closingLines say what a table of machines cannot.
func closingLines(r reconcile.Report) []string {
	var lines []string
	if len(r.Machines) == 0 && len(r.Problems) == 0 {
		lines = append(lines, "No machine is running.")
	}
	if r.OtherScopes > 0 {
		lines = append(lines, fmt.Sprintf("Left alone: %s of other repositories or organizations.%s", report.Count(r.OtherScopes, "machine"), howToReach(r.OtherScopeNames)))
	}
	if r.LaterFormat > 0 {
		lines = append(lines, fmt.Sprintf("Left alone: %s from a later runnerctl; upgrade this one.", report.Count(r.LaterFormat, "machine")))
	}
	return lines
}
