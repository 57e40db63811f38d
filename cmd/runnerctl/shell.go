package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/cli/shell"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
)

func (a *app) shellCommand() *cobra.Command {
	var where target
	cmd := &cobra.Command{
		Use:   "shell ID|LABEL|RUN-URL [-- COMMAND]",
		Short: "Open a shell on a machine, as the runner's user in the job's folder",
		Long: `Open a shell on a machine, as the runner's user in the job's folder. With a
command, run that and exit with its status. It goes through Session Manager, so
no port is open: the machine needs an --instance-profile that allows it, and
you need AWS's session-manager-plugin. A shell does not keep the machine alive.`,
		Example: `  runnerctl shell https://github.com/acme/ml/actions/runs/123
  runnerctl shell i-0ab12cd34ef567890 -- nvidia-smi
  runnerctl shell nightly-train -- 'tail -n 50 logs/*.txt'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			query, command, err := shellArguments(args, cmd.ArgsLenAtDash())
			if err != nil {
				return input.Mistake(err)
			}
			o := shell.Options{
				Command: command, Terminal: shell.Terminal{In: os.Stdin, Out: a.stdout, Err: a.stderr},
				Progress: func(text string) { a.say("%s", text) },
			}
			if o.Plugin, err = shell.FindPlugin(ctx); err != nil {
				return input.Mistake(err)
			}
			if o.Cloud, o.Machine, err = findForShell(ctx, where, query); err != nil {
				return err
			}
			m := o.Machine
			a.say("%s (%s in %s) ends by %s, and sooner once it is neither working nor held. To keep it: runnerctl hold %[1]s --for 1h",
				m.ID, m.Type, m.Zone, report.Time(m.Deadline))
			status, err := shell.Run(ctx, o)
			if err == nil && status != 0 {
				return exitStatus(status)
			}
			return err
		},
	}
	where.placeFlags(cmd.Flags())
	return cmd
}

// shellArguments splits the arguments at "--", which came before args[dash], or nowhere if dash is negative.
func shellArguments(args []string, dash int) (query string, command shell.Command, err error) {
	if dash < 0 {
		dash = len(args)
	}
	switch {
	case dash == 0 || strings.TrimSpace(args[0]) == "":
		return "", command, errors.New("shell needs an instance id, a label or a run's URL; `runnerctl list` shows the machines")
	case dash > 1:
		return "", command, fmt.Errorf("shell takes one machine, and a command after two dashes: runnerctl shell %s -- %s", args[0], strings.Join(args[1:], " "))
	}
	command, err = shell.NewCommand(args[dash:])
	return spelledOut(strings.TrimSpace(args[0])), command, err
}

// findForShell needs no clone and no configured region, so that a line copied from a job's log works anywhere.
func findForShell(ctx context.Context, where target, text string) (aws *ec2.Client, m cloud.Machine, err error) {
	query := shell.Query{Text: text}
	if len(where.repos)+len(where.orgs) > 0 {
		c, err := where.locate(ctx)
		if err != nil {
			return nil, m, err
		}
		query.Scopes = c.scopes
	}
	if aws, err = ec2.New(ctx, ec2.Options{}); err != nil {
		return nil, m, input.Mistake(err)
	}
	query.Regions, err = aws.Regions(ctx, where.regions)
	if errors.Is(err, ec2.ErrNoRegion) {
		query.Regions, err = aws.Regions(ctx, []string{ec2.AllRegions})
	}
	if err != nil {
		return nil, m, err
	}
	m, err = query.Find(ctx, aws)
	return aws, m, err
}
