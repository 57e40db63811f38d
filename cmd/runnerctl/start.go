package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/provision"
)

// launchOptions are the flags of start, and of doctor, which checks the same launch.
type launchOptions struct {
	where         target
	settings      startSettings
	fromPool      poolChoice
	poolBudgetUSD *float64
	ledger        ledgerSettings
	asJSON        bool
}

func (o *launchOptions) flags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	o.fromPool.flags(flags)
	o.settings.flags(flags)
	o.ledger.ledgerFlag(flags)
	o.ledger.budgetFlag(flags)
	o.ledger.launches = true
	jsonFlag(flags, &o.asJSON)
	o.where.flags(flags)
}

func (a *app) startCommand() *cobra.Command {
	var o launchOptions
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Launch machines, and wait until their runners are online",
		Long: `Check the settings, register runners, launch machines and wait until they are
online. Ask for a GPU, and placements are tried cheapest first. Name types, and
they are tried by region, market, type and zone, each in the order given. If any
machine fails, or start is interrupted, all of them are taken away.`,
		Example: `  runnerctl start --repo acme/ml --region us-east-2,us-west-2 --gpu-memory 24
  runnerctl start --instance-type g6.xlarge,g5.xlarge --market spot-first --capacity-timeout 15m
  runnerctl start --count 4 --max-price 1.50 --max-lifetime 2h --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.applyPool(cmd.Context(), &o, cmd.Flags()); err != nil {
				return err
			}
			c, err := a.connect(cmd.Context(), o.where)
			if err != nil {
				return err
			}
			opts, err := o.settings.options(c)
			if err != nil {
				return err
			}
			b, err := a.openLedgerServices(cmd.Context(), &o.ledger, c, a.warn)
			if err != nil {
				return err
			}
			opts.Bucket, opts.Allowance = b.bucket(), o.withPoolBudget(b.allowance, opts.Scope)
			return a.launchAndRecord(cmd.Context(), b, opts, o.asJSON)
		},
	}
	o.flags(cmd.Flags())
	return cmd
}

// options joins the settings to where they are used.
func (s *startSettings) options(c *connection) (opts provision.StartOptions, err error) {
	opts.Spec = s.Spec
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
			return opts, input.Mistake(errors.New("--image: only ids can be listed: give an SSM parameter or a name alone"))
		}
		opts.Image.Parameter, opts.Image.Pattern = image.Parameter, image.Pattern
	}
	opts.Scope, err = c.scope()
	return opts, err
}

// launchAndRecord is launch, with a warning of a budget that runs low, and a record in the ledger.
func (a *app) launchAndRecord(ctx context.Context, b ledgerServices, opts provision.StartOptions, asJSON bool) error {
	began := time.Now()
	go opts.Allowance.Read(ctx, 0) //nolint:errcheck // it reads while the launch is planned, and the launch gets its error
	result, status := a.launch(ctx, opts, asJSON)
	if status == nil {
		months, _ := opts.Allowance.Last()
		for _, warning := range budgetWarnings(months) {
			a.warn(warning)
		}
	}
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
func (a *app) launch(ctx context.Context, opts provision.StartOptions, asJSON bool) (launch.Result, error) {
	var notes []string
	notesSoFar := func(more ...string) []string {
		a.mu.Lock()
		defer a.mu.Unlock()
		notes = append(notes, more...)
		return notes
	}
	opts.Progress = func(e progress.Event) {
		if a.showEvent(e); e.Level != progress.Phase {
			notesSoFar(e.Text)
		}
	}
	opts.Publish = func(result launch.Result) error {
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

func (a *app) showEvent(e progress.Event) {
	switch e.Level {
	case progress.Warning:
		a.warn(e.Text)
	case progress.Note:
		a.say("note: %s", e.Text)
	default:
		a.say("%s", e.Text)
	}
}

// setOutputs describes the first machine where an output has room for only one.
func (a *app) setOutputs(result launch.Result) error {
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
