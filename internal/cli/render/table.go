package render

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

const (
	gap = "  "
	// With less room than this beside the other columns, the last one goes below them.
	leastProseWidth = 60
	proseIndent     = "  "
)

// Screen is where a report goes. The zero Screen is a pipe: one line to a
// row, whatever its length, and no colour.
type Screen struct {
	Width int
	Color bool
}

// ScreenOf measures the terminal behind w, if there is one.
func ScreenOf(w io.Writer) Screen {
	file, ok := w.(*os.File)
	if !ok {
		return Screen{}
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return Screen{}
	}
	return Screen{Width: width, Color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// ForReading limits the screen to 100 columns, in a pipe too. It is for output that programs have JSON for.
func (s Screen) ForReading() Screen {
	const readingWidth = 100
	s.Width = min(cmp.Or(s.Width, readingWidth), readingWidth)
	return s
}

// Wrap returns text as safe lines that fit the screen, each after indent.
func (s Screen) Wrap(indent, text string) string {
	text = Line(text)
	if s.Width > len(indent) {
		// Not ansi.Wrap, which also breaks at hyphens: ids and flags must stay whole to be copied.
		var lines []string
		for word := range strings.FieldsSeq(text) {
			last := len(lines) - 1
			if last < 0 || len(indent)+ansi.StringWidth(lines[last]+" "+word) > s.Width {
				lines = append(lines, word)
			} else {
				lines[last] += " " + word
			}
		}
		text = Lines(strings.Join(lines, "\n"))
	}
	return indent + strings.ReplaceAll(text, "\n", "\n"+indent)
}

// Tone is the colour of a row's first cell.
type Tone string

// The tones, as SGR parameters.
const (
	Plain   Tone = ""
	Good    Tone = "32"
	Caution Tone = "33"
	Bad     Tone = "31"
	faint   Tone = "2"
)

func (s Screen) paint(tone Tone, text string) string {
	if !s.Color || tone == Plain {
		return text
	}
	return "\x1b[" + string(tone) + "m" + text + "\x1b[0m"
}

// Column heads a column.
type Column struct {
	Title string
	Right bool // aligned to the right
}

// Row is one cell for each column.
type Row struct {
	Tone  Tone
	Cells []string
}

// Table is short columns followed by one of prose, which is never cut short.
type Table struct {
	Columns []Column
	Rows    []Row
	// Terse says that the prose is a few words, which stay beside the other columns on a narrow screen too.
	Terse bool
}

// Text renders the table for a terminal or a pipe.
func (t Table) Text(screen Screen) string {
	rows := slices.Concat([]Row{{Cells: t.titles()}}, t.Rows)
	last := len(t.Columns) - 1
	widths := make([]int, last)
	for _, row := range rows {
		for i := range widths {
			widths[i] = max(widths[i], ansi.StringWidth(Line(row.Cells[i])))
		}
	}
	used := 0
	for _, width := range widths {
		used += width + len(gap)
	}
	below := screen.Width > 0 && screen.Width-used < leastProseWidth && (!t.Terse || screen.Width <= used)

	var b strings.Builder
	for n, row := range rows {
		line := t.align(row, widths, screen)
		switch {
		case !below:
			line += screen.Wrap(strings.Repeat(" ", used), row.Cells[last])[used:]
		case n > 0 && row.Cells[last] != "":
			line = strings.TrimRight(line, " ") + "\n" + screen.Wrap(proseIndent, row.Cells[last])
		}
		line = strings.TrimRight(line, " ")
		if n == 0 {
			line = screen.paint(faint, line)
		}
		b.WriteString(line + "\n")
	}
	return b.String()
}

func (t Table) align(row Row, widths []int, screen Screen) string {
	var b strings.Builder
	for i, width := range widths {
		cell := Line(row.Cells[i])
		padding := strings.Repeat(" ", width-ansi.StringWidth(cell))
		if i == 0 {
			cell = screen.paint(row.Tone, cell)
		}
		if t.Columns[i].Right {
			b.WriteString(padding + cell + gap)
		} else {
			b.WriteString(cell + padding + gap)
		}
	}
	return b.String()
}

func (t Table) titles() []string {
	titles := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		titles[i] = strings.ToUpper(c.Title)
	}
	return titles
}

// Markdown renders the table for a step summary.
func (t Table) Markdown() string {
	var head, rule, body strings.Builder
	for _, c := range t.Columns {
		fmt.Fprintf(&head, "| %s ", Markdown(c.Title))
		if c.Right {
			rule.WriteString("|--:")
		} else {
			rule.WriteString("|---")
		}
	}
	for _, row := range t.Rows {
		for _, cell := range row.Cells {
			fmt.Fprintf(&body, "| %s ", Markdown(cell))
		}
		body.WriteString("|\n")
	}
	return head.String() + "|\n" + rule.String() + "|\n" + body.String()
}

// Gauge shows a share from 0 to 1 as a bar, in ASCII so that it survives any log.
func Gauge(share float64) string {
	const cells = 8
	full := int(min(max(share, 0), 1)*cells + 0.5)
	return "[" + strings.Repeat("#", full) + strings.Repeat(".", cells-full) + "]"
}
