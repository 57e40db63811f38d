package main

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func init() { cobra.EnableCommandSorting = false }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "runnerctl",
		Short: "GPU runners for GitHub Actions that always end",
		Long: `runnerctl gives a GitHub Actions workflow a GPU machine on EC2, and sees to it
that the machine ends: none outlives its deadline, and no working job is ended
by mistake.

Every flag is also a variable: --idle-timeout is RUNNERCTL_IDLE_TIMEOUT.`,
		Example: `  runnerctl demo
  runnerctl list --repo acme/ml --region all
  runnerctl reconcile --dry-run`,
		Version:       versionText(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			a.began = true
			// serve reloads on SIGHUP. Any other command stops, unless it runs under nohup.
			if cmd.Name() != "serve" && !signal.Ignored(syscall.SIGHUP) {
				ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
				cmd.SetContext(ctx)
				a.stopSignals = stop
			}
			return a.resolve(cmd.Flags())
		},
	}
	root.SetVersionTemplate("runnerctl {{.Version}}\n")
	root.SetHelpFunc(a.help)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Machines", a.startCommand(), a.stopCommand(), a.holdCommand(), a.extendCommand(), a.drainCommand(), a.shellCommand())
	group("Pools", a.serveCommand(), a.statusCommand())
	group("The fleet", a.reconcileCommand(), a.listCommand(), a.whyCommand(), a.reportCommand())
	group("Inside a job", a.execCommand(), a.timeLeftCommand())
	group("Setting up", a.gpusCommand(), a.setupCommand(), a.initCommand(), a.doctorCommand(), a.uninstallCommand(), a.demoCommand())
	root.AddCommand(a.versionCommand(), a.actionCommand())
	return root
}
