package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/cli/doctor"
	"github.com/runnerctl/runnerctl/internal/cli/notify"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/reconcile"
)

// noticePatience is how long a command that has done all its work stays for a message to be posted.
const noticePatience = 8 * time.Second

var errBudgetNeedsLedger = errors.New("--budget needs --ledger, which knows what the month has cost: see docs/costs.md")

// ledgerSettings are --ledger, --budget and --notify. A command declares those that it takes.
type ledgerSettings struct {
	ledgerAt  input.LedgerAddress
	budgetUSD *float64
	webhook   string
	launches  bool // the command launches machines, or checks that it could
}

func (s *ledgerSettings) ledgerFlag(flags *pflag.FlagSet) {
	defer under(flags, "Costs and notices")()
	kind[input.LedgerAddress]{name: "ADDRESS", parse: input.Ledger}.flag(flags, &s.ledgerAt, "ledger", "", "where each machine's cost and end are kept: s3://BUCKET/PREFIX or a folder")
}

func (s *ledgerSettings) budgetFlag(flags *pflag.FlagSet) {
	defer under(flags, "Costs and notices")()
	optional(kind[float64]{name: "USD", parse: input.Budget}).flag(flags, &s.budgetUSD, "budget", "", "launch nothing that could take a month's cost past this; reconcile only announces it")
}

func (s *ledgerSettings) notifyFlag(flags *pflag.FlagSet) {
	defer under(flags, "Costs and notices")()
	kind[string]{name: "URL", parse: input.Webhook}.flag(flags, &s.webhook, "notify", "", "post leaks, lost jobs, errors and the budget to this Slack-style webhook (a secret)")
}

func (s *ledgerSettings) hasLedger() bool { return s.ledgerAt != input.LedgerAddress{} }

// openLedger returns nil without --ledger. It makes no call.
func (s *ledgerSettings) openLedger(ctx context.Context, opts ledger.Options) (*ledger.Ledger, error) {
	if !s.hasLedger() {
		if s.budgetUSD != nil {
			return nil, input.Mistake(errBudgetNeedsLedger)
		}
		return nil, nil
	}
	if err := s.refuseShortLivedLedger(); err != nil && !opts.MustExist { // a reader may have fetched a copy
		return nil, err
	}
	book, err := ledger.Open(ctx, s.ledgerAt, opts)
	if err != nil {
		return nil, input.Mistake(err)
	}
	return book, nil
}

// ledgerServices are what the settings ask for. Each is zero without its flag.
type ledgerServices struct {
	ledger    *ledger.Ledger
	allowance budget.Allowance
	notifier  *notify.Notifier
}

// openLedgerServices makes no call. warn is told, from any goroutine, of a message that could not be posted.
func (a *app) openLedgerServices(ctx context.Context, s *ledgerSettings, c *connection, warn func(string)) (b ledgerServices, err error) {
	a.step.Mask(s.webhook)
	if b.ledger, err = s.openLedger(ctx, ledger.Options{}); err != nil {
		return b, err
	}
	b.allowance = s.allowance(b.ledger, c)
	if s.webhook == "" {
		return b, nil
	}
	var names []string
	for _, scope := range c.scopes {
		names = append(names, scope.Name())
	}
	opts := notify.Options{URL: s.webhook, Subject: strings.Join(names, ", "), Watcher: fmt.Sprint(c.scopes, c.regions), Ledger: b.ledger, Warn: warn}
	if w := c.workflow(); w.Run.ID != 0 {
		opts.Link = w.Run.URL(w.Attempt)
	}
	b.notifier = notify.New(opts)
	return b, nil
}

// allowance has a Book wherever there is a ledger, since a pool may have a budget, or be given one later.
func (s *ledgerSettings) allowance(book *ledger.Ledger, c *connection) budget.Allowance {
	if book == nil || c.cloud == nil {
		return budget.Allowance{}
	}
	return budget.Allowance{USD: s.budgetUSD, Book: &budget.Book{Ledger: book, Cloud: c.cloud, Scopes: c.scopes, Regions: c.regions, ReadOnly: !s.launches}}
}

// bucket is nil unless the ledger is in one.
func (b ledgerServices) bucket() launch.Bucket {
	if b.ledger == nil || !b.ledger.InBucket() {
		return nil
	}
	return b.ledger
}

// announce reads the budget, notes in a single pass's report when that runs low, and posts the news.
func (b ledgerServices) announce(ctx context.Context, r *reconcile.Report) {
	months, err := b.allowance.Read(ctx, 0)
	r.Notes = slices.Concat(r.Notes, errorTexts(report.Errors(err)...), budgetWarnings(months))
	b.notifier.Pass(*r, lo.FirstOrEmpty(months))
}

// budgetWarnings say when a budget runs low, or does not count everything.
func budgetWarnings(months []budget.Month) (warnings []string) {
	for _, m := range months {
		if m.Spent+m.Committed >= budget.Low*m.Budget {
			warnings = append(warnings, m.String())
		}
	}
	if skipped := len(lo.FirstOrEmpty(months).Skipped); skipped > 0 {
		warnings = append(warnings, "the budget leaves out "+report.Count(skipped, "unusable object")+" of the ledger, which `runnerctl report` names")
	}
	return warnings
}

// ledgerChecks are doctor's findings on the settings.
func (s *ledgerSettings) ledgerChecks(ctx context.Context, allowance budget.Allowance) []doctor.Check {
	book, err := s.openLedger(ctx, ledger.Options{})
	if err != nil {
		return []doctor.Check{{Name: "ledger", Status: doctor.Failed, Detail: err.Error()}}
	}
	return doctor.Ledger(ctx, book, allowance)
}
