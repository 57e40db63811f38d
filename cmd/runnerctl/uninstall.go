package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/setup"
	"github.com/runnerctl/runnerctl/provision"
)

func (a *app) uninstallCommand() *cobra.Command {
	var (
		o       accountOptions
		request setup.UninstallRequest
	)
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "End a scope's machines, and remove what setup made for it",
		Long: `Stop serve, end the scope's machines and see them terminated. Then remove its
scale sets, variables and secrets. What scopes share goes with the last of them,
except the ledger, and an OIDC provider that anything else trusts.

A working job refuses it, and so does whatever cannot be read.`,
		Example: `  runnerctl uninstall
  runnerctl uninstall --org acme --delete-ledger --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.uninstall(cmd.Context(), &o, request) },
	}
	flags := cmd.Flags()
	o.scopeFlags(flags, "the repositories to uninstall", "the organization to uninstall")
	listOf("LIST", input.Regions).flag(flags, &o.where.regions, "region", "", "any region of the account; machines are ended in all (default: the AWS configuration's)")
	boolean.flag(flags, &request.Force, "force", "", "end working jobs too, and pass over what cannot be read")
	boolean.flag(flags, &request.DeleteLedger, "delete-ledger", "", "with the last scope, delete the ledger and its history too")
	o.flags(flags)
	return cmd
}

func (a *app) uninstall(ctx context.Context, o *accountOptions, request setup.UninstallRequest) error {
	c, account, err := a.openAccount(ctx, o)
	if err != nil {
		return err
	}
	request.Scopes = c.scopes
	request.Stopped = func(ctx context.Context, ledger string, result provision.StopResult) {
		var keeping ledgerSettings
		keeping.ledgerAt, _ = input.Ledger(ledger) // zero where there is none
		if err := keeping.recordStop(ctx, result); err != nil {
			a.warn(unrecorded(err))
		}
	}
	removal, err := account.PrepareRemoval(ctx, request)
	if errors.Is(err, setup.ErrNotSetUp) {
		a.print("There is nothing to uninstall: %v. To remove a set-up that was applied by hand, first take it over with setup --import-state.", err)
		return nil
	} else if err != nil {
		return err
	}
	var proposal page
	proposal.prose(append([]string{"In AWS account " + account.ID() + " and on " + c.server.Host + ", uninstall will:"}, bullets(removal.Summary())...)...)
	if err := o.obtain(ctx, a, proposal); err != nil {
		return err
	}
	toDo, err := removal.Apply(ctx)
	if err == nil {
		a.finish("Uninstalled.", nil, append(toDo, "Delete the workflows that use runnerctl, which would now fail."))
	}
	return err
}
