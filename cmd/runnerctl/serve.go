package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/reconcile"
)

type serveOptions struct {
	target
	poolsFile
	ledgerSettings
	watch         time.Duration
	listen        string
	schedulerRole string
	allowPublic   bool
	remove        string
	asJSON        bool
}

func (a *app) serveCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Give each job that names a pool in runs-on a machine of its own",
		Long: `Listen to GitHub for the jobs of each pool in the pools file, launch a machine for
each, keep warm machines online, and reconcile. It needs no open port and keeps
no state, so it can be stopped, or run twice, at any time. See docs/serve.md.`,
		Example: `  runnerctl serve --repo acme/ml --region us-east-2
  runnerctl serve --org acme --config pools.yml --listen :9090 --json
  runnerctl serve --remove gpu`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.remove != "" {
				return a.removePool(cmd.Context(), &o)
			}
			return a.serve(cmd.Context(), &o)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	o.poolsFile.flags(flags)
	durationOfAtLeast(time.Second).flag(flags, &o.watch, "watch", "30s", "list the fleet and reconcile it at this interval")
	text.flag(flags, &o.listen, "listen", "", "serve /metrics and /healthz at this address, such as :9090")
	roleARN.flag(flags, &o.schedulerRole, "scheduler-role", "", "give machines a schedule, as this role, unless their pool names another")
	boolean.flag(flags, &o.allowPublic, "allow-public", "", "serve a public repository, although a fork's pull request could then run on the machines")
	label.flag(flags, &o.remove, "remove", "", "delete this pool's scale set at GitHub, and exit")
	o.ledgerFlag(flags)
	o.budgetFlag(flags)
	o.notifyFlag(flags)
	boolean.flag(flags, &o.asJSON, "json", "", "write the log as JSON lines")
	o.target.flags(flags)
	return cmd
}

func (a *app) serve(ctx context.Context, o *serveOptions) error {
	file, err := o.load(nil)
	if err != nil {
		return err
	}
	c, err := a.connectPools(ctx, o.target, file)
	if err != nil {
		return err
	}
	scope, err := c.scope()
	if err != nil {
		return err
	}
	pools, err := o.resolvePools(ctx, c, file)
	if err != nil {
		return input.Mistake(err)
	}
	for _, p := range pools {
		c.regions = append(c.regions, p.Spec.Regions...)
	}
	slices.Sort(c.regions)
	c.regions = slices.Compact(c.regions)

	s, err := a.newService(ctx, c, &o.ledgerSettings, o.watch, o.asJSON)
	if err != nil {
		return err
	}
	passes := passLog{log: s.log}
	host, _ := os.Hostname() // it only tells people who holds a session
	served := controller.New(controller.Options{
		GitHub: c.github, Cloud: c.cloud, Scope: scope, Pools: pools, Bucket: s.bucket(),
		Owner: fmt.Sprintf("runnerctl on %s, process %d", host, os.Getpid()), AllowPublic: o.allowPublic, Watch: o.watch, Log: s.log,
		JobStarted: s.metrics.JobStarted, CheckBudget: s.budget.Allows, Launched: s.poolRecorder(c.cloud, notesTo(s.log)),
		Reconciler: reconcile.New(reconcile.Options{
			GitHub: c.github, Cloud: c.cloud, Scopes: c.scopes, Regions: c.regions, Policy: reconcile.DefaultPolicy(), SchedulerRole: o.schedulerRole,
			Ledger: s.ledger, Interval: o.watch,
		}),
		Passed: func(r reconcile.Report, took time.Duration) {
			s.record(r, took)
			passes.add(r)
		},
	})
	s.metrics.AddPools(served)
	return s.run(ctx, o.listen, served.Run)
}

// removePool needs the pools file only for an organization, whose pool may be in a runner group.
func (a *app) removePool(ctx context.Context, o *serveOptions) error {
	c, err := o.locate(ctx)
	if err == nil {
		c.github, err = a.githubClient(ctx, o.target, c.server)
	}
	if err != nil {
		return input.Mistake(err)
	}
	scope, err := c.scope()
	if err != nil {
		return err
	}
	var group string
	if scope.IsOrg() {
		if group, err = o.runnerGroupOf(o.remove); err != nil {
			return err
		}
	}
	if err := controller.Remove(ctx, c.github, scope, o.remove, group); err != nil {
		return err
	}
	a.print("Deleted scale set %s of %s. A serve that still has the pool makes it again.", o.remove, scope.Name())
	return nil
}
