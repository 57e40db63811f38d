package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/reconcile"
)

// fleet is the settings that reconcile, list and why share: what to look at,
// and what the verdicts depend on.
type fleet struct {
	target
	ledgerSettings
	opts   reconcile.Options
	asJSON bool
}

func (f *fleet) flags(flags *pflag.FlagSet) {
	f.opts.Policy = reconcile.DefaultPolicy()
	policy := &f.opts.Policy
	duration.flag(flags, &policy.OfflineTimeout, "offline-timeout", report.Span(policy.OfflineTimeout), "how long a runner must stay offline before its machine ends")
	adoptions := kind[[]reconcile.Adoption]{
		name:  "LIST",
		parse: each(reconcile.ParseAdoption),
		merge: joined[reconcile.Adoption],
	}
	adoptions.flag(flags, &f.opts.Adopt, "adopt", "", "also look after other tools' machines: cml, ec2-gha or tag:KEY=VALUE")
	duration.flag(flags, &policy.AdoptedIdleTimeout, "idle-timeout", report.Span(policy.AdoptedIdleTimeout), "end an adopted machine after this long without a job; ours keep start's timeout")
	jsonFlag(flags, &f.asJSON)
	f.target.flags(flags)
}

// reconciler is for the commands that only read.
func (a *app) reconciler(ctx context.Context, f *fleet) (*reconcile.Reconciler, *connection, error) {
	c, err := a.connect(ctx, f.target)
	if err != nil {
		return nil, nil, err
	}
	book, err := f.openLedger(ctx, ledger.Options{MustExist: true})
	if err != nil {
		return nil, nil, err
	}
	return f.reconcilerFor(c, book), c, nil
}

func (f *fleet) reconcilerFor(c *connection, book *ledger.Ledger) *reconcile.Reconciler {
	opts := f.opts
	opts.GitHub, opts.Cloud, opts.Scopes, opts.Regions, opts.Ledger = c.github, c.cloud, c.scopes, c.regions, book
	return reconcile.New(opts)
}
