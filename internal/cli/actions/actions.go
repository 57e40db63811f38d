// Package actions talks to the GitHub Actions runner that started this
// process. Outside Actions, everything here does nothing.
package actions

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strings"
)

// maxSummary is under GitHub's 1 MiB for a step, past which it shows nothing at all.
const maxSummary = 1000 << 10

// Step is the workflow step that this process runs in.
type Step struct {
	active bool
	log    io.Writer
}

// Current returns the step. The runner reads commands from both output
// streams, so log can be standard error and leave standard output to results.
func Current(log io.Writer) Step { return Step{os.Getenv("GITHUB_ACTIONS") == "true", log} }

// Active reports whether this process runs in GitHub Actions.
func (s Step) Active() bool { return s.active }

// Mask hides a secret in the rest of the job's log.
func (s Step) Mask(secret string) {
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if line != "" {
			s.command("add-mask", line)
		}
	}
}

// Error puts an error on the run's page.
func (s Step) Error(message string) { s.command("error", message) }

// Warning puts a warning on the run's page.
func (s Step) Warning(message string) { s.command("warning", message) }

var commandData = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")

func (s Step) command(name, data string) {
	if s.active {
		fmt.Fprintf(s.log, "::%s::%s\n", name, commandData.Replace(data))
	}
}

// Output sets one of the step's outputs.
func (s Step) Output(name, value string) error {
	if !strings.ContainsAny(value, "\r\n") {
		return s.append("GITHUB_OUTPUT", name+"="+value+"\n")
	}
	end := rand.Text()
	return s.append("GITHUB_OUTPUT", name+"<<"+end+"\n"+value+"\n"+end+"\n")
}

// Summary adds Markdown to the step's summary.
func (s Step) Summary(markdown string) error {
	if len(markdown) > maxSummary {
		markdown = markdown[:strings.LastIndexByte(markdown[:maxSummary], '\n')+1] + "\nThe rest is in the step's log.\n"
	}
	return s.append("GITHUB_STEP_SUMMARY", markdown+"\n")
}

func (s Step) append(variable, text string) error {
	path := os.Getenv(variable)
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		_, err = file.WriteString(text)
		if closeErr := file.Close(); err == nil {
			err = closeErr
		}
	}
	if err != nil {
		return fmt.Errorf("cannot write to %s: %w", variable, err)
	}
	return nil
}
