package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/report"
)

type startJSON struct {
	Schema     int           `json:"schema"`
	Label      string        `json:"label"`
	Labels     []string      `json:"labels"`
	Deadline   time.Time     `json:"deadline,omitzero"`
	Machines   []startedJSON `json:"machines"`
	Attempts   []attemptJSON `json:"attempts"`
	RolledBack []string      `json:"rolled_back,omitempty"`
	Spared     []string      `json:"spared,omitempty"`
	Console    []string      `json:"console,omitempty"`
	remarksJSON
}

type startedJSON struct {
	machineJSON
	Reused bool     `json:"reused"`
	Hourly *float64 `json:"hourly_usd"`
}

type attemptJSON struct {
	Region       string       `json:"region"`
	Zone         string       `json:"zone"`
	InstanceType string       `json:"instance_type"`
	Market       cloud.Market `json:"market"`
	Subnet       string       `json:"subnet"`
	Image        string       `json:"image"`
	Reservation  string       `json:"reservation,omitempty"`
	ID           string       `json:"id,omitempty"`
	Failure      string       `json:"failure,omitempty"`
}

// showStart reports a launch and returns the command's exit status. The log has
// had the attempts and the notes as they came; the summary gets them here.
func (a *app) showStart(result launch.Result, failure error, notes []string, asJSON bool) error {
	document := newStartJSON(result, failure, notes)
	p := startPage(result, failure)
	var err error
	if asJSON {
		err = render.JSON(a.stdout, document)
	} else if failure == nil {
		_, err = fmt.Fprint(a.stdout, p.text(a.screen))
	}
	if text := p.text(render.Screen{}); failure != nil && text != "" {
		a.say("%s", strings.TrimSuffix(text, "\n"))
	}
	for _, problem := range document.Errors {
		a.fail(problem)
		p.prose("Error: " + problem)
	}
	if slices.ContainsFunc(result.Attempts, func(at launch.Attempt) bool { return at.Failure != "" }) {
		p.table(attemptTable(result.Attempts))
	}
	for _, note := range notes {
		p.prose("Note: " + note)
	}
	if err := a.step.Summary(p.markdown()); err != nil {
		a.warn(err.Error()) // no reason to fail a launch whose machines are up
	}

	if input.IsMistake(failure) {
		return exitStatus(exitBadInput)
	}
	if failure != nil {
		return exitStatus(exitFailed)
	}
	if err != nil {
		return fmt.Errorf("cannot write the result: %w", err)
	}
	return nil
}

func newStartJSON(result launch.Result, failure error, notes []string) startJSON {
	document := startJSON{
		Schema: render.Schema, Label: result.Label, Labels: ownLabels(result), Deadline: earliestDeadline(result),
		Machines: []startedJSON{}, Attempts: []attemptJSON{}, RolledBack: result.RolledBack, Spared: result.Spared,
		remarksJSON: newRemarksJSON(notes, failure),
	}
	for _, m := range result.Machines {
		document.Machines = append(document.Machines, startedJSON{newMachineJSON(m.Machine), m.Reused, report.Rounded(m.Price)})
	}
	for _, at := range result.Attempts {
		document.Attempts = append(document.Attempts,
			attemptJSON{at.Region, at.Zone, at.Type, at.Market, at.Subnet, at.Image, at.Reservation, at.InstanceID, at.Failure})
	}
	if boot, ok := errors.AsType[*launch.BootError](failure); ok {
		document.Console = boot.Console
	}
	return document
}

func startPage(result launch.Result, failure error) page {
	p := page{title: "runnerctl start"}
	if boot, ok := errors.AsType[*launch.BootError](failure); ok && len(boot.Console) > 0 {
		p.prose("The last lines on the console of " + boot.InstanceID + ":")
		p.code(boot.Console)
	}
	if len(result.RolledBack) > 0 {
		p.prose("Rolled back: " + strings.Join(result.RolledBack, ", ") + ".")
	}
	if failure != nil {
		return p
	}

	table := render.Table{Columns: []render.Column{
		{Title: "State"}, {Title: "Machine"}, {Title: "Type"}, {Title: "Zone"}, {Title: "Market"}, {Title: "Hourly", Right: true}, {Title: "Runner"},
	}}
	for _, m := range result.Machines {
		state := "online"
		if m.Reused {
			state = "reused"
		}
		table.Rows = append(table.Rows, render.Row{
			Tone: render.Good, Cells: []string{state, m.ID, m.Type, m.Zone, string(m.Market), report.Dollars(m.Price), m.Runner},
		})
	}
	p.table(table)
	p.prose("runs-on: "+result.Label, "deadline: "+earliestDeadline(result).Format(time.RFC3339))
	return p
}

func attemptTable(attempts []launch.Attempt) render.Table {
	table := render.Table{Columns: []render.Column{{Title: "Attempt", Right: true}, {Title: "Type"}, {Title: "Zone"}, {Title: "Market"}, {Title: "Result"}}}
	for i, at := range attempts {
		table.Rows = append(table.Rows, render.Row{
			Cells: []string{fmt.Sprint(i + 1), at.Type, at.Zone, string(at.Market), cmp.Or(at.Failure, at.InstanceID+" came online")},
		})
	}
	return table
}

// ownLabels has one label for each machine, which no other machine carries.
func ownLabels(result launch.Result) []string {
	labels := []string{}
	for _, m := range result.Machines {
		labels = append(labels, m.Runner)
	}
	return labels
}

func earliestDeadline(result launch.Result) (deadline time.Time) {
	for _, m := range result.Machines {
		if deadline.IsZero() || m.Deadline.Before(deadline) {
			deadline = m.Deadline
		}
	}
	return deadline
}
