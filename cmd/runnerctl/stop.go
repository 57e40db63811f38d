package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/provision"
)

func (a *app) stopCommand() *cobra.Command {
	var (
		where         target
		which         selector
		keeping       ledgerSettings
		force, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "stop [INSTANCE-ID...]",
		Short: "End the machines of a label, of given ids, or of this workflow run",
		Long: `End machines, and remove their runners and schedules. With no label and no id,
end those that this workflow run launched or claimed.

A working machine is spared. Unless you give its id, so is one that is on hold
or that another job is about to use.`,
		Example: `  runnerctl stop --label runnerctl-1767225600-k3x9q2mb
  runnerctl stop i-0ab12cd34ef567890 --force`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := which.addArguments(args); err != nil {
				return err
			}
			c, err := a.connect(cmd.Context(), where)
			if err != nil {
				return err
			}
			opts := provision.StopOptions{GitHub: c.github, Cloud: c.cloud, Force: force, Workflow: c.workflow()}
			if opts.Selection, err = which.selection(c); err != nil {
				return err
			}
			if which.empty() {
				opts.Query.Run = opts.Workflow.Run
				if opts.Query.Run.ID == 0 {
					return input.Mistake(errors.New("outside a workflow, stop needs --label or instance ids; `runnerctl list` shows them"))
				}
			}
			result, err := provision.Stop(cmd.Context(), opts)
			// The ledger is opened afterwards, so that no mistake in it can keep a machine running.
			refusal := keeping.dropShortLivedLedger()
			if err := keeping.recordStop(cmd.Context(), result); err != nil {
				a.warn(unrecorded(err))
			}
			return cmp.Or(a.showStop(result, err, asJSON), refusal)
		},
	}
	which.flags(cmd.Flags())
	boolean.flag(cmd.Flags(), &force, "force", "", "end machines even if a job is working on them")
	keeping.ledgerFlag(cmd.Flags())
	jsonFlag(cmd.Flags(), &asJSON)
	where.flags(cmd.Flags())
	return cmd
}

type stopJSON struct {
	Schema   int           `json:"schema"`
	Machines []stoppedJSON `json:"machines"`
	remarksJSON
}

type stoppedJSON struct {
	machineJSON
	Action string `json:"action"` // end, keep, or none for a machine that had ended already
	Detail string `json:"detail"`
	costJSON
	Error string `json:"error,omitempty"`
}

func (a *app) showStop(result provision.StopResult, failure error, asJSON bool) error {
	document := stopJSON{render.Schema, []stoppedJSON{}, newRemarksJSON(result.Notes, failure)}
	table := render.Table{Columns: verdictColumns}
	var ended costTotals
	for _, s := range result.Machines {
		action, word, tone := "end", "ended", render.Good
		switch {
		case s.Spared:
			action, word, tone = "keep", "kept", render.Caution
			a.step.Warning(render.Line(fmt.Sprintf("%s was kept: %s", s.Machine.ID, s.Detail)))
		case s.Err != nil:
			word, tone = "FAILED", render.Bad
		case s.Machine.Gone():
			action, word, tone = "none", "gone", render.Plain
		}
		if action == "end" && s.Err == nil {
			ended.add(&s.Machine, s.Cost)
		}
		document.Machines = append(document.Machines, stoppedJSON{newMachineJSON(s.Machine), action, s.Detail, newCostJSON(s.Cost), errorText(s.Err)})
		table.Rows = append(table.Rows, verdictRow(tone, word, s.Machine, s.Cost, s.Detail, result.At))
	}

	p := page{title: "runnerctl stop"}
	p.table(table)
	if ended.machines > 0 {
		p.prose("Ended " + ended.burning() + ended.spending() + ".")
	}
	if len(result.Machines) == 0 && failure == nil {
		p.prose("No machine matches, in any region: there is nothing to stop.")
	}
	return publish(a, p, asJSON, document, document.remarksJSON)
}
