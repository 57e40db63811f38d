package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/cli/browser"
	"github.com/samber/lo"
	"golang.org/x/term"

	"github.com/runnerctl/runnerctl/internal/input"
)

func hasTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// ask reads a line from the terminal, without showing it if it is secret.
func (a *app) ask(ctx context.Context, question string, secret bool) (string, error) {
	stdin := os.Stdin
	fd := int(stdin.Fd())
	if before, err := term.GetState(fd); err == nil {
		defer term.Restore(fd, before) //nolint:errcheck // It matters only after a signal, and there is nothing more to try.
	}
	fmt.Fprint(a.stderr, question+" ")
	answer := lo.Async2(func() (string, error) {
		if secret {
			line, err := term.ReadPassword(fd)
			fmt.Fprintln(a.stderr)
			return string(line), err
		}
		return bufio.NewReader(stdin).ReadString('\n')
	})
	select {
	case line := <-answer:
		return strings.TrimSpace(line.A), lo.Ternary(errors.Is(line.B, io.EOF), nil, line.B)
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (a *app) agrees(ctx context.Context, question string) (bool, error) {
	answer, err := a.ask(ctx, question+" [y/N]", false)
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"), err
}

// consent is --dry-run and --yes.
type consent struct{ dryRun, yes bool }

// check comes before anything is read, so that a script learns of its mistake at once.
func (c consent) check() error {
	if !c.yes && !c.dryRun && !hasTerminal() {
		return input.Mistakef("there is no terminal to ask on, so nothing was changed: see the plan with --dry-run, and agree to it with --yes")
	}
	return nil
}

// obtain shows a plan, and returns nil if it is to be carried out.
func (c consent) obtain(ctx context.Context, a *app, plan page) error {
	fmt.Fprintln(a.stdout, plan.text(a.screen))
	if c.dryRun {
		a.print("This was a dry run: nothing was changed.")
		return exitStatus(exitDone)
	}
	if c.yes {
		return nil
	}
	agreed, err := a.agrees(ctx, "Go ahead?")
	if err == nil && !agreed {
		err = errors.New("nothing was changed")
	}
	return err
}

func bullets(lines []string) []string {
	return lo.Map(lines, func(line string, _ int) string { return "- " + line })
}

// browse opens a page that is served on a port of this machine. It prints the address too, since it cannot know whether a browser came up.
func (a *app) browse(address string, port int) {
	overSSH := os.Getenv("SSH_CONNECTION") != "" || os.Getenv("SSH_TTY") != ""
	if overSSH {
		a.say("  Forward port %d from the computer that has your browser:\n  ssh -N -L %[1]d:127.0.0.1:%[1]d THIS-HOST", port)
	}
	a.say("  Confirm the App in your browser:\n  %s", address)
	command := strings.Fields(os.Getenv("BROWSER"))
	if path, err := exec.LookPath(os.Getenv("BROWSER")); err == nil { // it may have spaces
		command = []string{path}
	}
	// A browser's command may not return until the browser is closed.
	if len(command) > 0 {
		go exec.Command(command[0], append(command[1:], address)...).Run() //nolint:errcheck // The address is printed.
	} else if !overSSH {
		browser.Stdout, browser.Stderr = io.Discard, io.Discard
		go browser.OpenURL(address) //nolint:errcheck // The address is printed.
	}
}
