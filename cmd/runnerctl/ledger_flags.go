package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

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

// ledgerSettings are --ledger, --budget and --notify. A command declares those that it takes.
type ledgerSettings struct {
	ledgerAt  input.LedgerAddress
	budgetUSD *float64
	webhook   string
}

func (s *ledgerSettings) ledgerFlag(flags *pflag.FlagSet) {
	defer under(flags, "Costs and notices")()
	kind[input.LedgerAddress]{name: "ADDRESS", parse: input.Ledger}.flag(flags, &s.ledgerAt, "ledger", "", "where each machine's cost and end are kept: s3://BUCKET/PREFIX or a folder")
}

func (s *ledgerSettings) budgetFlag(flags *pflag.FlagSet) {
	defer under(flags, "Costs and notices")()
	optional(kind[float64]{name: "USD", parse: input.Budget}).flag(flags, &s.budgetUSD, "budget", "", "launch nothing once the ledger's cost for this month has reached this; reconcile only announces it")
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
			return nil, input.Mistake(errors.New("--budget needs --ledger, which knows what the month has cost: see docs/costs.md"))
		}
		return nil, nil
	}
	book, err := ledger.Open(ctx, s.ledgerAt, opts)
	if err != nil {
		return nil, input.Mistake(err)
	}
	return book, nil
}

// ledgerServices are what the settings ask for. Each is nil without its flag.
type ledgerServices struct {
	ledger   *ledger.Ledger
	budget   *ledger.Budget
	notifier *notify.Notifier
}

// openLedgerServices makes no call. warn is told, from any goroutine, of a message that could not be posted.
func (a *app) openLedgerServices(ctx context.Context, s *ledgerSettings, c *connection, warn func(string)) (b ledgerServices, err error) {
	a.step.Mask(s.webhook)
	if b.ledger, err = s.openLedger(ctx, ledger.Options{}); err != nil {
		return b, err
	}
	if s.budgetUSD != nil {
		b.budget = &ledger.Budget{Ledger: b.ledger, USD: *s.budgetUSD, Now: c.cloud.Now}
	}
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

// bucket is nil unless the ledger is in one.
func (b ledgerServices) bucket() launch.Bucket {
	if b.ledger == nil || !b.ledger.InBucket() {
		return nil
	}
	return b.ledger
}

// announce reads the budget, notes in a single pass's report when that runs low, and posts the news.
func (b ledgerServices) announce(ctx context.Context, r *reconcile.Report) {
	var spent ledger.Spending
	if b.budget != nil {
		var err error
		if spent, err = b.budget.Check(ctx); err != nil {
			r.Notes = append(r.Notes, err.Error())
		} else {
			r.Notes = append(r.Notes, budgetWarnings(spent)...)
		}
	}
	b.notifier.Pass(*r, spent)
}

// budgetWarnings say when a budget runs low, or does not count everything.
func budgetWarnings(spent ledger.Spending) (warnings []string) {
	if spent.Share() >= ledger.LowBudget || spent.Cost.Unknown > 0 {
		warnings = append(warnings, spent.String())
	}
	if len(spent.Skipped) > 0 {
		warnings = append(warnings, "the budget leaves out "+report.Count(len(spent.Skipped), "unusable object")+" of the ledger, which `runnerctl report` names")
	}
	return warnings
}

// ledgerChecks are doctor's findings on the settings.
func (s *ledgerSettings) ledgerChecks(ctx context.Context) []doctor.Check {
	book, err := s.openLedger(ctx, ledger.Options{})
	if err != nil {
		return []doctor.Check{{Name: "ledger", Status: doctor.Failed, Detail: err.Error()}}
	}
	var budget *ledger.Budget
	if s.budgetUSD != nil {
		budget = &ledger.Budget{Ledger: book, USD: *s.budgetUSD, Now: time.Now}
	}
	return doctor.Ledger(ctx, book, budget)
}
