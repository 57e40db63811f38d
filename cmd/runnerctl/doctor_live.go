package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/cli/doctor"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/provision"
)

// doctorLive masks all that it prints, since that is meant for a bug report.
func (a *app) doctorLive(ctx context.Context, o *launchOptions, opts doctor.Options, c *connection) error {
	opts.Secret = a.step.Mask
	opts.Progress = func(e progress.Event) { a.showEvent(progress.Event{Level: e.Level, Text: report.Masked(e.Text)}) }
	checks := slices.Concat(doctor.Examine(ctx, opts), o.ledger.ledgerChecks(ctx, opts.Allowance))
	checks = append(checks, doctor.Live(ctx, opts, liveAccounts{a, &o.ledger, c})...)
	for i := range checks {
		checks[i].Detail = report.Masked(checks[i].Detail)
	}
	checks = slices.Insert(checks, 0, doctor.Check{Name: "version", Status: doctor.OK, Detail: versionText()})
	if err := a.showChecks(checks, o.asJSON); err != nil || ctx.Err() == nil {
		return err
	}
	return fmt.Errorf("interrupted before all was checked: %w", ctx.Err())
}

// liveAccounts keeps doctor's machine in the ledger, like any other.
type liveAccounts struct {
	*app
	settings *ledgerSettings
	*connection
}

func (l liveAccounts) Start(ctx context.Context, opts provision.StartOptions) (launch.Result, error) {
	b, err := l.openLedgerServices(ctx, l.settings, l.connection, l.warn)
	if err != nil {
		return launch.Result{}, err
	}
	began := time.Now()
	result, err := provision.Start(ctx, opts)
	l.warnUnrecorded(b.recordLaunch(ctx, opts.Cloud, launchOrder{at: opts.Cloud.Now().Add(-time.Since(began))}, result))
	return result, err
}

func (l liveAccounts) Stop(ctx context.Context, opts provision.StopOptions) (provision.StopResult, error) {
	result, err := provision.Stop(ctx, opts)
	l.warnUnrecorded(l.settings.recordStop(ctx, result))
	return result, err
}

func (l liveAccounts) warnUnrecorded(err error) {
	if err != nil {
		l.warn(report.Masked(unrecorded(err)))
	}
}
