package main

import (
	"fmt"
	"strings"

	"github.com/runnerctl/runnerctl/internal/cli/render"
)

// page is a result for people: tables and paragraphs, in order. It is shown
// on standard output and, in Actions, in the step's summary.
type page struct {
	title  string // for the summary
	narrow bool   // it fits 100 columns, in a pipe too
	blocks []block
}

// block has one of its fields set.
type block struct {
	table *render.Table
	prose []string // a line each
	code  []string
}

func (p *page) table(t render.Table) {
	if len(t.Rows) > 0 {
		p.blocks = append(p.blocks, block{table: &t})
	}
}

func (p *page) prose(lines ...string) {
	if len(lines) > 0 {
		p.blocks = append(p.blocks, block{prose: lines})
	}
}

func (p *page) code(lines []string) { p.blocks = append(p.blocks, block{code: lines}) }

func (p page) text(screen render.Screen) string {
	if p.narrow {
		screen = screen.ForReading()
	}
	var b strings.Builder
	for i, block := range p.blocks {
		if i > 0 && block.code == nil {
			b.WriteString("\n")
		}
		if block.table != nil {
			b.WriteString(block.table.Text(screen))
		}
		for _, line := range block.prose {
			b.WriteString(screen.Wrap("", line) + "\n")
		}
		for _, line := range block.code {
			b.WriteString(render.Line("  | "+line) + "\n")
		}
	}
	return b.String()
}

func (p page) markdown() string {
	parts := []string{"### " + render.Markdown(p.title) + "\n"}
	for _, block := range p.blocks {
		if block.table != nil {
			parts = append(parts, block.table.Markdown())
		}
		for _, line := range block.prose {
			parts = append(parts, render.Markdown(line)+"\n")
		}
		if block.code != nil {
			parts = append(parts, render.CodeBlock(block.code))
		}
	}
	return strings.Join(parts, "\n")
}

// publish shows a result, as the document where asJSON is set, and then its
// remarks. It returns the command's exit status.
func publish[T any](a *app, p page, asJSON bool, document T, remarks remarksJSON) error {
	var err error
	if asJSON {
		err = render.JSON(a.stdout, document)
	} else {
		_, err = fmt.Fprint(a.stdout, p.text(a.screen))
	}
	if err != nil {
		return err
	}
	if p.narrow {
		a.logScreen = a.logScreen.ForReading()
	}
	for _, note := range remarks.Notes {
		a.say("note: %s", note)
		p.prose("Note: " + note)
	}
	for _, problem := range remarks.Errors {
		a.fail(problem)
		p.prose("Error: " + problem)
	}
	if err := a.step.Summary(p.markdown()); err != nil {
		return err
	}
	if len(remarks.Errors) > 0 {
		return exitStatus(exitFailed)
	}
	return nil
}
