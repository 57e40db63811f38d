package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/reconcile"
)

const maxTerminationsLimit = 100_000

type reconcileOptions struct {
	fleet
	wait       bool
	failOnLeak bool
	watch      time.Duration
	listen     string
}

func (a *app) reconcileCommand() *cobra.Command {
	var o reconcileOptions
	cmd := &cobra.Command{
		Use:   "reconcile",
		Short: "End the machines that are dead, idle or overdue",
		Long: `Compare EC2 with GitHub. End the machines that are dead, idle or overdue, remove
dead registrations, and run lost jobs again. Whatever cannot be read ends
nothing. docs/how-machines-end.md has the rules.`,
		Example: `  runnerctl reconcile --dry-run --region all
  runnerctl reconcile --org acme --repo acme/ml --wait
  runnerctl reconcile --watch 1m --listen :9090`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			refusal := o.dropShortLivedLedger()
			if refusal != nil && o.watch > 0 { // it never comes to an end
				a.warn(refusal.Error())
			}
			return cmp.Or(a.reconcile(cmd.Context(), &o), refusal)
		},
	}
	flags := cmd.Flags()
	o.flags(flags)
	policy := &o.opts.Policy
	boolean.flag(flags, &o.opts.DryRun, "dry-run", "", "show what would be done, and change nothing")
	count(0, maxTerminationsLimit).flag(flags, &policy.MaxTerminations, "max-terminations", strconv.Itoa(policy.MaxTerminations), "end at most this many machines in one pass; expired and stopped ones do not count")
	boolean.flag(flags, &o.wait, "wait", "", "stay until each machine that looks idle or dead has ended or recovered")
	boolean.flag(flags, &o.failOnLeak, "fail-on-leak", "", "exit 3 if a machine was ended, or would be")
	durationOfAtLeast(time.Second).flag(flags, &o.watch, "watch", "", "reconcile again at this interval, until SIGTERM")
	text.flag(flags, &o.listen, "listen", "", "with --watch, serve /metrics and /healthz at this address, such as :9090")
	kind[float64]{name: "PERCENT", parse: input.Percent}.flag(flags, &policy.MinCPU, "min-cpu", "", "end machines whose CPU stays below this for --min-cpu-for, even in a job")
	durationOfAtLeast(2*cloud.CPUPeriod).flag(flags, &policy.MinCPUFor, "min-cpu-for", "", "how long the CPU must stay below --min-cpu")
	roleARN.flag(flags, &o.opts.SchedulerRole, "scheduler-role", "", "add a schedule, as this role, to machines that lack one")
	boolean.flag(flags, &o.opts.Rescue, "rescue", "", "cancel and re-run a run whose job waits for a machine that is gone")
	o.ledgerFlag(flags)
	o.budgetFlag(flags)
	o.notifyFlag(flags)
	return cmd
}

func (o *reconcileOptions) validate() error {
	switch policy := o.opts.Policy; {
	case (policy.MinCPU > 0) != (policy.MinCPUFor > 0):
		return errors.New("--min-cpu and --min-cpu-for go together, such as --min-cpu 3 --min-cpu-for 1h")
	case o.wait && o.opts.DryRun:
		return errors.New("--wait cannot go with --dry-run, which marks nothing to wait for: leave one out")
	case o.watch > 0 && (o.wait || o.failOnLeak):
		return errors.New("--watch never ends by itself, so --wait and --fail-on-leak cannot go with it: leave them out")
	case o.listen != "" && o.watch == 0:
		return errors.New("--listen needs --watch, such as --watch 1m")
	}
	return nil
}

func (a *app) reconcile(ctx context.Context, o *reconcileOptions) error {
	if err := o.validate(); err != nil {
		return input.Mistake(err)
	}
	c, err := a.connect(ctx, o.target)
	if err != nil {
		return err
	}
	if o.watch > 0 {
		return a.watch(ctx, c, o)
	}
	b, err := a.openLedgerServices(ctx, &o.ledgerSettings, c, a.warn)
	if err != nil {
		return err
	}
	if o.wait {
		o.opts.Interval = reconcile.SettleInterval
	}
	reconciler := o.reconcilerFor(c, b.ledger)
	result := reconciler.Pass(ctx)
	if o.wait {
		result = reconciler.Settle(ctx, result, func(marked int, due time.Time) {
			what := report.Count(marked, "marked machine")
			if marked == 0 {
				what = "the consoles that decide retries"
			}
			a.say("Waiting on %s; the next is due at %s.", what, due.Format(time.TimeOnly+" MST"))
		})
	}
	b.announce(ctx, &result)
	defer b.notifier.Wait(ctx, noticePatience)
	if err := a.showPass(result, o.asJSON); err != nil {
		return err
	}
	if o.failOnLeak && result.Leaks() > 0 {
		return exitStatus(exitLeak)
	}
	return nil
}
