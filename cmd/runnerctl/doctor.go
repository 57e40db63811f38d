package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/cli/doctor"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

func (a *app) doctorCommand() *cobra.Command {
	var (
		o    launchOptions
		live bool
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that start and clean-up would work, without spending",
		Long: `Check GitHub's permissions, the AWS identity and its permissions, the GPU quota,
offerings, image, network, Terraform and the cleanup workflow, for a launch with
these settings. Nothing is made, except one small object in a --ledger. It checks
the credentials that it is run with, so to check a workflow's role, run it there:
mode: doctor. With --config and no --pool, it checks every pool, as serve would.

--live goes on to spend a few cents on one real machine, and follows it from its
launch to its end. That output has no secret and no account id in it.`,
		Example: `  runnerctl doctor
  runnerctl doctor --region us-east-2 --instance-type g6.xlarge --market spot --count 4
  runnerctl doctor --live
  runnerctl doctor --config .github/runnerctl.yml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.fromPool.name == "" && a.namesConfig(cmd.Flags()) {
				if live {
					return input.Mistakef("--live launches one machine: name its pool with --pool")
				}
				return a.doctorOfFile(cmd.Context(), &o, cmd.Flags())
			}
			if err := a.applyPool(cmd.Context(), &o, cmd.Flags()); err != nil {
				return err
			}
			opts, c, err := a.doctorOptions(cmd.Context(), &o)
			if err != nil {
				return err
			}
			if live {
				return a.doctorLive(cmd.Context(), &o, opts, c)
			}
			return a.finishDoctor(cmd.Context(), &o, opts.Allowance, doctor.Examine(cmd.Context(), opts))
		},
	}
	cmd.Flags().SortFlags = false
	boolean.flag(cmd.Flags(), &live, "live", "", "also launch one machine, for a few cents, and check its boot and its end")
	o.flags(cmd.Flags())
	return cmd
}

// doctorOfFile checks every pool of a file.
func (a *app) doctorOfFile(ctx context.Context, o *launchOptions, flags *pflag.FlagSet) error {
	for _, key := range poolKeys().Known {
		if f := flags.Lookup(key); f != nil && !slices.Contains([]string{"region", "scheduler-role", "budget"}, key) && a.isGiven(f) && !isSet(os.Getenv(variableFor(key))) {
			return input.Mistakef("--%s would be ignored, since each pool is checked as the file has it: leave it out, or name one with --pool", key)
		}
	}
	file, _, err := a.loadPools(ctx, o)
	if err != nil {
		return err
	}
	common, c, err := a.doctorOptions(ctx, o)
	if err != nil || common.CloudErr != nil {
		return cmp.Or(err, input.Mistake(common.CloudErr))
	}
	pools, err := resolvePools(ctx, c, file, o.settings.SchedulerRole, true) // serve may have a ledger, although this check has none
	if err != nil {
		return err
	}
	var warnings []doctor.Check
	for _, p := range pools {
		for _, text := range p.Warnings {
			warnings = append(warnings, doctor.Check{Name: "pools file", Pool: p.Name, Status: doctor.Warning, Detail: text})
		}
	}
	return a.finishDoctor(ctx, o, common.Allowance, append(warnings, doctor.ExaminePools(ctx, common, pools)...))
}

func (a *app) finishDoctor(ctx context.Context, o *launchOptions, allowance budget.Allowance, checks []doctor.Check) error {
	checks = append(checks, o.ledger.ledgerChecks(ctx, allowance)...)
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("interrupted before all was checked: %w", err)
	}
	return a.showChecks(checks, o.asJSON)
}

// doctorOptions is connect, except that what is missing becomes a finding.
func (a *app) doctorOptions(ctx context.Context, given *launchOptions) (o doctor.Options, c *connection, err error) {
	t, c := given.where, new(connection)
	if c.server, err = serverURL(); err != nil {
		return o, c, input.Mistake(err)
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
	o.StartOptions, err = given.settings.options(c)
	book, _ := given.ledger.openLedger(ctx, ledger.Options{}) // ledgerChecks reports a failure
	o.Bucket, o.Allowance = ledgerServices{ledger: book}.bucket(), given.withPoolBudget(given.ledger.allowance(book, c), o.Scope)
	o.Progress, o.Repo = a.showEvent, repositoryIn(ctx, o.Scope, c.server)
	return o, c, err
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
		table.Rows = append(table.Rows, render.Row{Tone: tones[c.Status], Cells: []string{string(c.Status), strings.TrimPrefix(c.Pool+": "+c.Name, ": "), c.Detail}})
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
