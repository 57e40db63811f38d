package main

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/internal/cli/deadline"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/cli/supervise"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
)

type timeLeftOptions struct {
	need *time.Duration // Zero still asks about the stop file, and nil does not.
	json bool
}

type timeLeftReport struct {
	Schema      int             `json:"schema"`
	Deadline    *time.Time      `json:"deadline"`
	SecondsLeft *int64          `json:"seconds_left"`
	Stop        deadline.Reason `json:"stop,omitempty"`
}

func (a *app) timeLeftCommand() *cobra.Command {
	var opts timeLeftOptions
	cmd := &cobra.Command{
		Use:   "time-left",
		Short: "Say how long this machine has left",
		Long: `Say how long this machine has left. With --need, exit 75 if that much does not
fit or the job has been told to stop. Where no deadline is known, anything fits.`,
		Example: `  runnerctl time-left
  runnerctl time-left --need 40m && python evaluate.py`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return a.timeLeft(opts, time.Now()) },
	}
	optional(duration).flag(cmd.Flags(), &opts.need, "need", "", "exit 75 unless this much time is left")
	jsonFlag(cmd.Flags(), &opts.json)
	return cmd
}

func (a *app) timeLeft(opts timeLeftOptions, now time.Time) error {
	watch, err := deadline.FromEnv(os.Getenv)
	if err != nil {
		return input.Mistake(err)
	}
	at, known := watch.Deadline()
	left := max(at.Sub(now), 0)
	reason, told := watch.Notice()

	switch {
	case opts.json:
		document := timeLeftReport{Schema: render.Schema, Stop: reason}
		if known {
			document.Deadline, document.SecondsLeft = &at, new(int64(left.Seconds()))
		}
		if err := render.JSON(a.stdout, document); err != nil {
			return err
		}
	case known:
		a.print("%s left, until %s", report.Span(left), report.Time(at))
	default:
		a.print("no deadline is known: RUNNERCTL_DEADLINE is set only in jobs on runnerctl's machines")
	}
	if told {
		a.say("runnerctl: %s: save your work and leave", reason.Explain())
	}

	if opts.need == nil {
		return nil
	}
	if _, due := watch.StopDue(now, *opts.need); !due {
		return nil
	}
	a.markResume()
	if !told {
		a.say("runnerctl: %s does not fit", report.Span(*opts.need))
	}
	return exitStatus(supervise.ExitResume)
}
