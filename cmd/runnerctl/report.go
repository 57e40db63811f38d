package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/cli/costs"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
)

const (
	reportDays = 30 // unless --since is given
	// skippedShown is how many unusable objects are named in notes. --json names them all.
	skippedShown = 20
)

type reportOptions struct {
	ledgerSettings
	since, until  input.Period
	by            ledger.Grouping
	filter        ledger.Filter
	asJSON, asCSV bool
	htmlPath      string
}

func (a *app) reportCommand() *cobra.Command {
	var o reportOptions
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Show what machines cost and wasted, from the ledger",
		Long: `Show what machines cost, how much of that ran no job, and how long jobs waited.
It reads the ledger alone. Dates are in UTC, and --until includes the day or the
month that it names. docs/costs.md has the rules.`,
		Example: `  runnerctl report --ledger s3://acme-runnerctl/ledger
  runnerctl report --since 7d --by actor --csv
  runnerctl report --by tag:team --repo acme/ml --pool gpu
  runnerctl report --since "last month" --until "last month" --budget 2000 --html costs.html`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.warnOfFiltersFromVariables(cmd.Flags())
			return a.report(cmd.Context(), &o)
		},
	}
	flags, date := cmd.Flags(), kind[input.Period]{name: "DATE", parse: input.Date}
	o.ledgerFlag(flags)
	date.flag(flags, &o.since, "since", "", `the report's beginning, such as 7d, 2026-11, 2026-11-03 or "last month" (default: 30 days before its end)`)
	date.flag(flags, &o.until, "until", "", "the report's last day or month (default: now)")
	grouping().flag(flags, &o.by, "by", string(ledger.ByWorkflow), "what a row of the report stands for")
	listOf("OWNER/NAME", each(repositoryFilter)).flag(flags, &o.filter.Repos, "repo", "", "count only these repositories, or OWNER/* (default: all)")
	listOf("NAME", input.List).flag(flags, &o.filter.Pools, "pool", "", "count only these pools (default: all)")
	optional(kind[float64]{name: "USD", parse: input.Budget}).flag(flags, &o.budgetUSD, "budget", "", "show the month in which the report ends against this budget")
	boolean.flag(flags, &o.asCSV, "csv", "", "print the report's rows as CSV")
	kind[string]{name: "FILE", parse: input.Text}.flag(flags, &o.htmlPath, "html", "", "also write the report to this file, as one page of HTML")
	jsonFlag(flags, &o.asJSON)
	return cmd
}

// grouping reads a fixed grouping's name, or tag:KEY.
func grouping() kind[ledger.Grouping] {
	fixed := choice(ledger.ByRepo, ledger.ByWorkflow, ledger.ByPool, ledger.ByType, ledger.ByActor, ledger.ByDay)
	return kind[ledger.Grouping]{name: fixed.name + "|tag:KEY", parse: func(s string) (ledger.Grouping, error) {
		key, err := input.TagChoice(s)
		if key != "" || err != nil {
			return ledger.ByTag(key), err
		}
		by, err := fixed.parse(s)
		if err != nil {
			err = fmt.Errorf("%w, tag:KEY", err)
		}
		return by, err
	}}
}

func repositoryFilter(s string) (string, error) {
	repo, err := input.RepositoryOrAll(s)
	return repo.Owner + "/" + repo.Name, err
}

// warnOfFiltersFromVariables is for a variable that was exported with other commands in mind.
func (a *app) warnOfFiltersFromVariables(flags *pflag.FlagSet) {
	for _, name := range []string{"repo", "pool"} {
		if source, _ := a.lookUp(name, flags.Lookup(name).Value.(*setting)); source == variableFor(name) {
			a.warn(source + " filters this report: unset it to count every machine")
		}
	}
}

// within ends at now at the latest, so a range in the future is empty.
func (o *reportOptions) within(now time.Time) (cloud.Period, error) {
	r := cloud.Period{Until: now}
	if o.until != nil {
		_, r.Until = o.until(now)
	}
	if o.since != nil {
		r.Since, _ = o.since(now)
		if o.until != nil && r.Since.After(r.Until) {
			return r, fmt.Errorf("--since (%s) is after --until (%s): swap them", report.Time(r.Since), report.Time(r.Until))
		}
	}
	if r.Until.After(now) {
		r.Until = now
	}
	if o.since == nil {
		r.Since = r.Until.AddDate(0, 0, -reportDays)
	} else if r.Since.After(r.Until) {
		r.Until = r.Since
	}
	return r, nil
}

func (a *app) report(ctx context.Context, o *reportOptions) error {
	now := time.Now().UTC()
	within, err := o.within(now)
	switch {
	case err != nil:
		return input.Mistake(err)
	case o.asJSON && o.asCSV:
		return input.Mistake(errors.New("--json and --csv both take standard output: give one"))
	case !o.hasLedger():
		return input.Mistake(errors.New("report needs --ledger: the s3://BUCKET/PREFIX or the folder that start and reconcile write to. See docs/costs.md"))
	}
	book, err := o.openLedger(ctx, ledger.Options{MustExist: true})
	if err != nil {
		return err
	}
	query := ledger.Query{Period: within, Filter: o.filter, By: []ledger.Grouping{o.by}, BudgetUSD: o.budgetUSD}
	if o.htmlPath != "" {
		query = costs.ForPage(query)
	}
	summary, err := book.Report(ctx, query, now)
	if err != nil {
		return err
	}
	if o.htmlPath != "" {
		if err := a.writePage(o.htmlPath, summary); err != nil {
			return err
		}
	}
	return a.showReport(summary, o)
}

func (a *app) writePage(path string, summary *ledger.Summary) error {
	var html bytes.Buffer
	if err := costs.WriteHTML(&html, summary); err != nil {
		return err
	}
	if err := os.WriteFile(path, html.Bytes(), 0o666); err != nil {
		return input.Mistakef("--html: %w. Name a file in a folder that exists and can be written to", err)
	}
	a.say("Wrote %s", path)
	return nil
}

type reportJSON struct {
	costs.Document
	remarksJSON
}

func (a *app) showReport(summary *ledger.Summary, o *reportOptions) error {
	document := reportJSON{costs.NewDocument(summary, o.by), newRemarksJSON(skippedNotes(summary.Skipped))}
	p := page{title: "runnerctl report"}
	p.table(costs.Table(summary, o.by))
	p.prose(costs.Sentences(summary)...)
	if o.asCSV {
		if err := document.WriteCSV(a.stdout); err != nil {
			return err
		}
		if only := costs.Filters(summary.Filter); only != "" { // a CSV file has no place for it
			a.say("The report counts %s.", render.Line(only))
		}
		// The notes and the step's summary are as without --csv.
		a = &app{stdout: io.Discard, stderr: a.stderr, logScreen: a.logScreen, step: a.step}
	}
	return publish(a, p, o.asJSON, document, document.remarksJSON)
}

func skippedNotes(skipped []ledger.Skipped) (notes []string) {
	for _, s := range skipped[:min(len(skipped), skippedShown)] {
		notes = append(notes, s.Error())
	}
	if len(skipped) > 0 {
		notes = append(notes, "skipped in all: "+report.Count(len(skipped), "object")+" of the ledger")
	}
	return notes
}
