package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/reconcile"
)

type serveOptions struct {
	target
	poolsFile
	ledgerSettings
	configRepo    input.Repo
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
no state, so it can be stopped, or run twice, at any time. It takes up a changed
pools file by itself, and at once on SIGHUP. See docs/serve.md.`,
		Example: `  runnerctl serve --repo acme/ml --region us-east-2
  runnerctl serve --org acme --config-repo acme/infra --listen :9090 --json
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
	kind[input.Repo]{name: "OWNER/NAME", parse: input.Repository}.flag(flags, &o.configRepo, "config-repo", "", "read the pools file from this repository's default branch, each minute")
	durationOfAtLeast(time.Second).flag(flags, &o.watch, "watch", "30s", "list the fleet and reconcile it at this interval")
	text.flag(flags, &o.listen, "listen", "", "serve /metrics and /healthz at this address, such as :9090")
	roleARN.flag(flags, &o.schedulerRole, "scheduler-role", "", "give machines a schedule, as this role, unless their pool names another")
	boolean.flag(flags, &o.allowPublic, "allow-public", "", "serve a public repository, although a fork's pull request could then run on the machines")
	label.flag(flags, &o.remove, "remove", "", "delete this pool's scale set at GitHub, unless it has a listener, and exit")
	o.ledgerFlag(flags)
	o.budgetFlag(flags)
	o.launches = true
	o.notifyFlag(flags)
	boolean.flag(flags, &o.asJSON, "json", "", "write the log as JSON lines")
	o.target.flags(flags)
	return cmd
}

func (a *app) serve(ctx context.Context, o *serveOptions) error {
	reloadNow := make(chan os.Signal, 1)
	signal.Notify(reloadNow, syscall.SIGHUP)
	defer signal.Stop(reloadNow)
	source, err := a.poolSource(ctx, o)
	if err != nil {
		return err
	}
	pools, err := source.read(ctx)
	if err != nil {
		return err
	}
	c := source.connection
	scope := c.scopes[0]

	s, err := a.newService(ctx, c, &o.ledgerSettings, o.watch, o.asJSON)
	if err != nil {
		return err
	}
	passes := passLog{log: s.log}
	host, _ := os.Hostname() // it only tells people who holds a session
	served := controller.New(controller.Options{
		GitHub: c.github, Cloud: c.cloud, Scope: scope, Pools: pools, Regions: c.regions, Bucket: s.bucket(),
		Reload: source.read, ReloadEvery: source.interval(), ReloadNow: reloadNow, Announce: s.notifier.Tell, Allowance: s.allowance,
		Owner: fmt.Sprintf("runnerctl on %s, process %d", host, os.Getpid()), AllowPublic: o.allowPublic, Watch: o.watch, Log: s.log,
		JobStarted: s.metrics.JobStarted, Launched: s.poolRecorder(c.cloud, notesTo(s.log)),
		Reconciler: reconcile.New(reconcile.Options{
			GitHub: c.github, Cloud: c.cloud, Scopes: c.scopes, Policy: reconcile.DefaultPolicy(), SchedulerRole: o.schedulerRole,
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

func (a *app) removePool(ctx context.Context, o *serveOptions) error {
	c, err := a.connectGitHub(ctx, o.target)
	if err != nil {
		return err
	}
	deleted, err := controller.Remove(ctx, c.github, c.scopes[0], o.remove)
	if err == nil {
		a.print("Deleted %s of %s, named %s.", report.Count(deleted, "scale set"), c.scopes[0].Name(), o.remove)
	}
	return err
}
