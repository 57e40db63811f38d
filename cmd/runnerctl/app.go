package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/runnerctl/runnerctl/internal/cli/actions"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/input"
)

// The exit codes. Workflows depend on them.
const (
	exitDone     = 0
	exitFailed   = 1
	exitBadInput = 2
	exitLeak     = 3
)

// exitStatus ends a command that has already said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// app is what the commands share: results go to stdout, progress to stderr.
type app struct {
	stdout, stderr io.Writer
	screen         render.Screen
	logScreen      render.Screen // of stderr
	step           actions.Step
	inputs         actionInputs // nil unless the action called

	stopSignals func() // nil until a command has begun
	began       bool   // the command line was understood
	mu          sync.Mutex
}

func newApp(stdout, stderr io.Writer) *app {
	return &app{stdout: stdout, stderr: stderr, screen: render.ScreenOf(stdout), logScreen: render.ScreenOf(stderr)}
}

// run carries out a command line and returns the exit code.
func (a *app) run(ctx context.Context, args []string) int {
	log := render.NewLog(a.stderr)
	defer log.Close()
	a.stderr, a.step = log, actions.Current(log)
	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if a.stopSignals != nil {
		a.stopSignals()
	}
	if err == nil {
		return exitDone
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	a.fail(err.Error())
	if !a.began {
		if slices.ContainsFunc(cmd.Flags().Args(), func(arg string) bool { _, err := input.Bool(arg); return err == nil }) {
			a.say("A switch takes its value after an equals sign, as in --dry-run=false.")
		}
		a.say("Run `%s --help` for usage.", cmd.CommandPath())
		return exitBadInput
	}
	if input.IsMistake(err) {
		return exitBadInput
	}
	return exitFailed
}

// say prints progress. It may be called from any goroutine.
func (a *app) say(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		words := strings.TrimLeft(line, " ")
		fmt.Fprintln(a.stderr, a.logScreen.Wrap(line[:len(line)-len(words)], words))
	}
}

// warn prints something that the user should look at, as an annotation in Actions.
func (a *app) warn(message string) { a.flag("warning", a.step.Warning, message) }

// fail prints an error, as an annotation in Actions.
func (a *app) fail(message string) { a.flag("runnerctl", a.step.Error, message) }

func (a *app) flag(prefix string, annotate func(string), message string) {
	if !a.step.Active() {
		a.say("%s: %s", prefix, message)
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	annotate(render.Lines(message))
}

// print writes a paragraph of the result, wrapped to the terminal.
func (a *app) print(format string, args ...any) {
	fmt.Fprintln(a.stdout, a.screen.Wrap("", fmt.Sprintf(format, args...)))
}
