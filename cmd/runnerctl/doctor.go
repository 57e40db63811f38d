package main

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/cli/doctor"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

func (a *app) doctorCommand() *cobra.Command {
	var o launchOptions
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that start and clean-up would work, without spending",
		Long: `Check GitHub's permissions, the AWS identity and its permissions, the GPU quota,
offerings, image, network, Terraform and the cleanup workflow, for a launch with
these settings. Nothing is made, except one small object in a --ledger. It checks
the credentials that it is run with, so to check a workflow's role, run it there:
mode: doctor.`,
		Example: `  runnerctl doctor
  runnerctl doctor --region us-east-2 --instance-type g6.xlarge --market spot --count 4`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.applyPool(cmd.Context(), &o, cmd.Flags()); err != nil {
				return err
			}
			opts, err := a.doctorOptions(cmd.Context(), o.where, &o.settings)
			if err != nil {
				return err
			}
			book, _ := o.ledger.openLedger(cmd.Context(), ledger.Options{}) // ledgerChecks reports a failure
			opts.Bucket = ledgerServices{ledger: book}.bucket()
			checks := append(doctor.Examine(cmd.Context(), opts), o.ledger.ledgerChecks(cmd.Context())...)
			if err := cmd.Context().Err(); err != nil {
				return fmt.Errorf("interrupted before all was checked: %w", err)
			}
			return a.showChecks(checks, o.asJSON)
		},
	}
	o.flags(cmd.Flags())
	return cmd
}

// doctorOptions is connect, except that what is missing becomes a finding.
func (a *app) doctorOptions(ctx context.Context, t target, settings *startSettings) (o doctor.Options, err error) {
	var c connection
	if c.server, err = serverURL(); err != nil {
		return o, input.Mistake(err)
	}
	c.scopes, o.ScopeErr = t.scopes(ctx, c.server)
	if o.ScopeErr != nil {
		c.scopes = []runner.Scope{{}}
	}
	c.github, o.GitHubErr = a.githubClient(ctx, t, c.server)
	// With no cache, which would hide that prices are denied.
	c.cloud, o.CloudErr = ec2.New(ctx, ec2.Options{})
	if o.CloudErr == nil {
		c.regions, o.RegionErr = c.cloud.Regions(ctx, t.regions)
	}
	o.StartOptions, err = settings.options(&c)
	o.Progress, o.Repo = a.showEvent, repositoryIn(ctx, o.Scope, c.server)
	return o, err
}

// repositoryIn returns the scope itself or, for an organization, the current
// repository if that is one of its own.
func repositoryIn(ctx context.Context, scope runner.Scope, server *url.URL) runner.Scope {
	if !scope.IsOrg() {
		return scope
	}
	if current, err := (target{}).scopes(ctx, server); err == nil && scope.Contains(current[0]) {
		return current[0]
	}
	return runner.Scope{}
}

type doctorJSON struct {
	Schema int            `json:"schema"`
	Checks []doctor.Check `json:"checks"`
}

func (a *app) showChecks(checks []doctor.Check, asJSON bool) error {
	tones := map[doctor.Status]render.Tone{doctor.OK: render.Good, doctor.Warning: render.Caution, doctor.Failed: render.Bad}
	table := render.Table{Columns: []render.Column{{Title: "Result"}, {Title: "Check"}, {Title: "Detail"}}}
	tally := map[doctor.Status]int{}
	for _, c := range checks {
		table.Rows = append(table.Rows, render.Row{Tone: tones[c.Status], Cells: []string{string(c.Status), c.Name, c.Detail}})
		tally[c.Status]++
	}
	p := page{title: "runnerctl doctor"}
	p.table(table)
	p.prose(strings.Join([]string{
		fmt.Sprint(tally[doctor.OK], " ok"), report.Count(tally[doctor.Warning], "warning"),
		fmt.Sprint(tally[doctor.Failed], " failed"), fmt.Sprint(tally[doctor.Unchecked], " unchecked."),
	}, ", "))
	if err := publish(a, p, asJSON, doctorJSON{render.Schema, checks}, remarksJSON{}); err != nil {
		return err
	}
	if tally[doctor.Failed] > 0 {
		return exitStatus(exitFailed)
	}
	return nil
}
