package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/provision"
)

func (a *app) holdCommand() *cobra.Command {
	var length *time.Duration
	cmd := a.adjustCommand("hold", "held", func() (provision.Change, error) {
		if length == nil {
			return provision.Change{}, errors.New("hold needs --for, such as --for 2h; --for 0 lifts a hold")
		}
		return provision.Hold(*length), nil
	})
	cmd.Short = "Keep machines for a while, even idle or with their runner gone"
	cmd.Example = "  runnerctl hold i-0ab12cd34ef567890 --for 2h"
	optional(duration).flag(cmd.Flags(), &length, "for", "", "how long from now; the deadline is raised to cover it, and 0 lifts a hold")
	return cmd
}

func (a *app) extendCommand() *cobra.Command {
	var by *time.Duration
	cmd := a.adjustCommand("extend", "extended", func() (provision.Change, error) {
		if by == nil {
			return provision.Change{}, errors.New("extend needs --by, such as --by 2h")
		}
		return provision.Extend(*by), nil
	})
	cmd.Short = "Move machines' deadlines later"
	cmd.Example = "  runnerctl extend --label nightly-train --by 3h"
	optional(durationOfAtLeast(time.Second)).flag(cmd.Flags(), &by, "by", "", "how much later")
	return cmd
}

func (a *app) drainCommand() *cobra.Command {
	var within time.Duration
	cmd := a.adjustCommand("drain", "draining", func() (provision.Change, error) { return provision.Drain(within), nil })
	cmd.Short = "Tell machines' jobs to finish, and end each machine once its job has"
	cmd.Example = "  runnerctl drain --all --within 30m"
	durationOfAtLeast(time.Second).flag(cmd.Flags(), &within, "within", "", "also bring the deadline forward to this long from now")
	return cmd
}

// adjustCommand is what hold, extend and drain share. done is the word for a machine that the change reached.
func (a *app) adjustCommand(name, done string, change func() (provision.Change, error)) *cobra.Command {
	var (
		where       target
		which       selector
		all, asJSON bool
	)
	cmd := &cobra.Command{
		Use: name + " [INSTANCE-ID...]",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var opts provision.AdjustOptions
			if opts.Change, err = change(); err != nil {
				return input.Mistake(err)
			}
			if err := which.addArguments(args); err != nil {
				return err
			}
			if which.empty() != all {
				return input.Mistakef("%s needs instance ids or --label, or else --all; `runnerctl list` shows the machines", name)
			}
			c, err := connectAWS(cmd.Context(), where)
			if err != nil {
				return err
			}
			if opts.Selection, err = which.selection(c); err != nil {
				return err
			}
			opts.Cloud = c.cloud
			result, err := provision.Adjust(cmd.Context(), opts)
			if err == nil && !all && len(result.Machines) < max(len(which.ids), 1) {
				err = fmt.Errorf("cannot %s a machine that is not running; `runnerctl why` tells how it ended", name)
			}
			return a.showAdjusted(name, done, result, err, asJSON)
		},
	}
	which.flags(cmd.Flags())
	boolean.flag(cmd.Flags(), &all, "all", "", "every machine of the scope in the given regions")
	jsonFlag(cmd.Flags(), &asJSON)
	where.placeFlags(cmd.Flags())
	return cmd
}

type adjustJSON struct {
	Schema   int            `json:"schema"`
	Machines []adjustedJSON `json:"machines"`
	remarksJSON
}

type adjustedJSON struct {
	machineJSON
	Error string `json:"error,omitempty"`
}

func (a *app) showAdjusted(name, done string, result provision.AdjustResult, failure error, asJSON bool) error {
	document := adjustJSON{render.Schema, []adjustedJSON{}, newRemarksJSON(result.Notes, failure)}
	table := render.Table{Columns: []render.Column{{Title: "Action"}, {Title: "Machine"}, {Title: "Type"}, {Title: "Lifetime"}}}
	for _, adjusted := range result.Machines {
		m := adjusted.Machine
		word, tone := done, render.Good
		if adjusted.Err != nil {
			word, tone = "FAILED", render.Bad
		}
		lifetime := fmt.Sprintf("deadline %s (in %s)", report.Time(m.Deadline), report.Span(m.Deadline.Sub(result.At)))
		if m.HoldUntil.After(result.At) {
			lifetime += ", on hold for " + report.Span(m.HoldUntil.Sub(result.At))
		} else if word == "held" {
			word = "released"
		}
		document.Machines = append(document.Machines, adjustedJSON{newMachineJSON(m), errorText(adjusted.Err)})
		table.Rows = append(table.Rows, render.Row{Tone: tone, Cells: []string{word, m.ID, m.Type, lifetime}})
	}
	p := page{title: "runnerctl " + name}
	p.table(table)
	if len(result.Machines) == 0 && failure == nil {
		p.prose("No machine is running.")
	}
	return publish(a, p, asJSON, document, document.remarksJSON)
}
