// Package report renders results for a terminal, a pipe, Markdown and JSON.
// Much of what it prints was written by a job, so all of it is escaped.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Line makes text safe to print as one line: it cannot move the cursor, and
// the Actions runner cannot take it for a command.
func Line(text string) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, ansi.Strip(text))
	if strings.HasPrefix(strings.TrimLeft(text, " "), "::") {
		text = strings.Replace(text, "::", ": :", 1)
	}
	// The runner honours this older form anywhere in a line.
	return strings.ReplaceAll(text, "##[", "## [")
}

// Lines is Line for each line of text.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Line(strings.TrimSuffix(line, "\r"))
	}
	return strings.Join(lines, "\n")
}

// Markdown makes text show as itself in Markdown, in a table's cell too.
func Markdown(text string) string {
	var b strings.Builder
	for _, r := range Line(text) {
		if strings.ContainsRune("\\`*_[]<>|~#&$!@", r) {
			b.WriteByte('\\')
		}
		b.WriteRune(r)
	}
	return b.String()
}

// CodeBlock returns the lines as a Markdown code block that they cannot close.
func CodeBlock(lines []string) string {
	body := Lines(strings.Join(lines, "\n"))
	fence := "```"
	for strings.Contains(body, fence) {
		fence += "`"
	}
	return fence + "\n" + body + "\n" + fence + "\n"
}

// Schema is the top-level "schema" of every JSON report.
const Schema = 1

// JSON writes the document, indented.
func JSON[T any](w io.Writer, document T) error {
	data, err := json.MarshalIndent(document, "", "  ")
	if err != nil {
		return err
	}
	// The same string to a JSON reader, and no command to the Actions runner.
	data = bytes.ReplaceAll(data, []byte("##["), []byte(`##\u005b`))
	_, err = w.Write(append(data, '\n'))
	return err
}

// Span shows a length of time in its two largest units: 45s, 47m, 3h12m, 2d4h.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(big, small time.Duration, bigName, smallName string) string {
		if rest := d % big / small; rest != 0 {
			return fmt.Sprintf("%d%s%d%s", d/big, bigName, rest, smallName)
		}
		return fmt.Sprintf("%d%s", d/big, bigName)
	}
	switch d = max(d, 0); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < day:
		return pair(time.Hour, time.Minute, "h", "m")
	}
	return pair(day, time.Hour, "d", "h")
}

// Time shows a moment in UTC, to the minute.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// Dollars shows an amount, or "unknown" for nil.
func Dollars(amount *float64) string {
	if amount == nil {
		return "unknown"
	}
	return fmt.Sprintf("$%.2f", *amount)
}

// Count shows "1 machine" or "3 machines".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Words spells out a name such as "disk-full".
func Words[T ~string](name T) string { return strings.ReplaceAll(string(name), "-", " ") }

// Errors lists joined errors one by one, and leaves out nil.
func Errors(errs ...error) (all []error) {
	for _, err := range errs {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			all = append(all, Errors(joined.Unwrap()...)...)
		} else if err != nil {
			all = append(all, err)
		}
	}
	return all
}
