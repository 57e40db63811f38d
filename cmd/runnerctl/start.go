package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/provision"
)

func (a *app) startCommand() *cobra.Command {
	var (
		where    target
		settings startSettings
		fromPool poolChoice
		keeping  ledgerSettings
		asJSON   bool
	)
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Launch machines, and wait until their runners are online",
		Long: `Check the settings, register runners, launch machines and wait until they are
online. Placements are tried by region, market, type and zone, each in the order
given. If any machine fails, or start is interrupted, all of them are taken away.`,
		Example: `  runnerctl start --repo acme/ml --region us-east-2
  runnerctl start --instance-type g6.xlarge,g5.xlarge --market spot-first --capacity-timeout 15m
  runnerctl start --count 4 --max-price 1.50 --max-lifetime 2h --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.applyPool(cmd.Context(), fromPool, cmd.Flags(), where, &settings); err != nil {
				return err
			}
			c, err := a.connect(cmd.Context(), where)
			if err != nil {
				return err
			}
			opts, err := settings.options(c)
			if err != nil {
				return err
			}
			b, err := a.openBooks(cmd.Context(), &keeping, c, a.warn)
			if err != nil {
				return err
			}
			opts.Bucket = b.bucket()
			return a.launchOnBudget(cmd.Context(), b, opts, asJSON)
		},
	}
	fromPool.flags(cmd.Flags())
	settings.flags(cmd.Flags())
	keeping.ledgerFlag(cmd.Flags())
	keeping.budgetFlag(cmd.Flags())
	jsonFlag(cmd.Flags(), &asJSON)
	where.flags(cmd.Flags())
	return cmd
}

// options joins the settings to where they are used.
func (s *startSettings) options(c *connection) (opts provision.StartOptions, err error) {
	opts = s.StartOptions
	opts.GitHub, opts.Cloud, opts.Regions, opts.ServerURL = c.github, c.cloud, c.regions, c.server.String()
	opts.Workflow = c.workflow()
	opts.ManyJobs = s.jobs == "many"
	if s.diskSize.Relative {
		opts.Disk.ExtraGiB = new(s.diskSize.GiB)
	} else {
		opts.Disk.SizeGiB = s.diskSize.GiB
	}
	for _, image := range s.images {
		if image.ID != "" {
			opts.Image.IDs = append(opts.Image.IDs, image.ID)
		} else if len(s.images) > 1 {
			return opts, badInput{errors.New("--image: only ids can be listed: give an SSM parameter or a name alone")}
		}
		opts.Image.Parameter, opts.Image.Pattern = image.Parameter, image.Pattern
	}
	opts.Scope, err = c.scope()
	return opts, err
}

// launchOnBudget is launch, between a look at the budget and a record in the ledger.
func (a *app) launchOnBudget(ctx context.Context, b books, opts provision.StartOptions, asJSON bool) error {
	began := time.Now()
	if b.budget != nil {
		spent, err := b.budget.Check(ctx)
		if err != nil {
			return a.showStart(provision.StartResult{}, err, nil, asJSON)
		}
		for _, warning := range budgetWarnings(spent) {
			a.warn(warning)
		}
	}
	result, status := a.launch(ctx, opts, asJSON)
	order := launchOrder{at: opts.Cloud.Now().Add(-time.Since(began))}
	if opts.Workflow.Run.ID != 0 {
		order.workflow, order.actor = os.Getenv("GITHUB_WORKFLOW"), os.Getenv("GITHUB_ACTOR")
	}
	if err := b.recordLaunch(ctx, opts.Cloud, order, result); err != nil {
		a.warn(unrecorded(err))
	}
	return status
}

// launch runs a start, showing its progress and then its result. An error has
// been shown already.
func (a *app) launch(ctx context.Context, opts provision.StartOptions, asJSON bool) (provision.StartResult, error) {
	var notes []string
	notesSoFar := func(more ...string) []string {
		a.mu.Lock()
		defer a.mu.Unlock()
		notes = append(notes, more...)
		return notes
	}
	opts.Progress = func(e provision.Event) {
		if a.showEvent(e); e.Level != provision.Phase {
			notesSoFar(e.Text)
		}
	}
	opts.Publish = func(result provision.StartResult) error {
		if err := a.setOutputs(result); err != nil {
			return err
		}
		return a.showStart(result, nil, notesSoFar(), asJSON)
	}
	opts.Secret = func(secret string) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.step.Mask(secret)
	}
	result, err := provision.Start(ctx, opts)
	if err != nil {
		err = a.showStart(result, err, notesSoFar(), asJSON)
	}
	return result, err
}

func (a *app) showEvent(e provision.Event) {
	switch e.Level {
	case provision.Warning:
		a.warn(e.Text)
	case provision.Note:
		a.say("note: %s", e.Text)
	default:
		a.say("%s", e.Text)
	}
}

// setOutputs describes the first machine where an output has room for only one.
func (a *app) setOutputs(result provision.StartResult) error {
	var ids []string
	for _, m := range result.Machines {
		ids = append(ids, m.ID)
	}
	list := func(items []string) string {
		text, _ := json.Marshal(items) // strings always encode
		return string(text)
	}
	first := result.Machines[0]
	for _, output := range [][2]string{
		{"label", result.Label},
		{"labels", list(ownLabels(result))},
		{"instance-id", first.ID},
		{"instance-ids", list(ids)},
		{"instance-type", first.Type},
		{"region", first.Region},
		{"deadline", earliestDeadline(result).Format(time.RFC3339)},
	} {
		if err := a.step.Output(output[0], output[1]); err != nil {
			return err
		}
	}
	return nil
}
