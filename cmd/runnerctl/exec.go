package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/internal/cli/deadline"
	"github.com/runnerctl/runnerctl/internal/cli/supervise"
	"github.com/runnerctl/runnerctl/internal/input"
)

type execOptions struct {
	run        string
	with       []string
	stopSignal string
	stopGrace  time.Duration
	killGrace  time.Duration
}

func (a *app) execCommand() *cobra.Command {
	var opts execOptions
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARGS]",
		Short: "Run a command so that it stops when told, and leaves nothing behind",
		Long: `Run a command, pass a cancel on to every process that it started, and leave
none behind. Its exit code passes through.

When the machine is about to end, send the stop signal, wait for a checkpoint,
and exit 75, which asks for another attempt. A cancel never exits 75.`,
		Example: `  runnerctl exec -- python train.py
  runnerctl exec --with 'python evaluate.py' --stop-signal USR1 -- python train.py

  # As a step's shell:
  shell: runnerctl exec {0}`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() < 0 && len(args) == 1 && supervise.IsStepScript(args[0]) {
				return a.exec(cmd.Context(), opts, supervise.ScriptFile(args[0]))
			}
			if (len(args) > 0) == (opts.run != "") {
				return input.Mistake(errors.New("give either a command, as in `runnerctl exec -- python train.py`, or a script with --run (the input run)"))
			}
			if len(args) > 0 {
				return a.exec(cmd.Context(), opts, supervise.Command{Name: filepath.Base(args[0]), Args: args})
			}
			path, err := supervise.WriteScript(opts.run)
			if err != nil {
				return err
			}
			defer os.Remove(path)
			return a.exec(cmd.Context(), opts, supervise.ScriptFile(path))
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // Flags after the command's name are its own.
	kind[string]{name: "SCRIPT", parse: input.Script}.flag(flags, &opts.run, "run", "", "a bash script to run in place of a command")
	kind[[]string]{name: "COMMAND", parse: input.Commands, merge: joined[string]}.
		flag(flags, &opts.with, "with", "", "a shell command to run alongside, whose failure stops the rest; repeat it, or give one to a line")
	kind[string]{name: "SIGNAL", parse: input.Signal}.flag(flags, &opts.stopSignal, "stop-signal", "TERM", "the signal that asks for a checkpoint")
	duration.flag(flags, &opts.stopGrace, "stop-grace", "90s", "how long a checkpoint may take")
	duration.flag(flags, &opts.killGrace, "kill-grace", "8s", "how long after a cancel, or the command's end, to send SIGKILL")
	return cmd
}

func (a *app) exec(ctx context.Context, opts execOptions, main supervise.Command) error {
	watch, err := deadline.FromEnv(os.Getenv)
	if err != nil {
		return input.Mistake(err)
	}
	var companions []supervise.Command
	for _, line := range opts.with {
		companions = append(companions, supervise.ShellLine(line))
	}
	// After the grace, the step's result still has to reach GitHub.
	lead := opts.stopGrace + min(opts.stopGrace/3, 30*time.Second)

	result, err := supervise.Run(ctx, supervise.Options{
		Main:       main,
		Companions: companions,
		// An exec inside the command would otherwise start all of this again.
		Env: slices.DeleteFunc(os.Environ(), func(entry string) bool {
			return strings.HasPrefix(entry, variableFor("run")+"=") || strings.HasPrefix(entry, variableFor("with")+"=")
		}),
		StopDue: func() (string, bool) {
			reason, due := watch.StopDue(time.Now(), lead)
			return reason.Explain(), due
		},
		StopSignal: opts.stopSignal,
		StopGrace:  opts.stopGrace,
		KillGrace:  opts.killGrace,
		Logf:       func(format string, args ...any) { a.say("runnerctl: "+format, args...) },
	})
	if err != nil {
		return err
	}
	if result.ExitCode() == supervise.ExitResume {
		a.markResume()
	}
	a.reportExec(result)
	return exitStatus(result.ExitCode())
}

func (a *app) reportExec(result supervise.Result) {
	if len(result.Survivors) > 0 {
		a.warn(fmt.Sprintf("processes %v outlived SIGKILL: they are another user's (end them with sudo), or stuck in a driver", result.Survivors))
	}
	switch {
	case result.Cancel != 0:
	case result.OutOfMemory:
		// The reconciler knows this annotation by its first words.
		message := fmt.Sprintf("runnerctl: out of memory: the kernel killed a process, and %v. Use less memory, or a larger instance type.", result.First)
		if a.step.Active() {
			a.step.Error(message)
		} else {
			a.say("%s", message)
		}
	case result.Stopped:
		a.say("runnerctl: exiting with code %d, which asks for another attempt", supervise.ExitResume)
	case result.First.Signal != "":
		a.say("runnerctl: %v", result.First)
	}
}
