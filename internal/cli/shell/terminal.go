package shell

import (
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// Terminal is the user's end of a session. Any of the three may be a pipe or a file.
type Terminal struct {
	In       *os.File
	Out, Err io.Writer
}

func (t Terminal) isInteractive() bool { return term.IsTerminal(int(t.In.Fd())) }

func (t Terminal) size() (columns, lines int, ok bool) {
	file, ok := t.Out.(*os.File)
	if !ok {
		return 0, 0, false
	}
	columns, lines, err := term.GetSize(int(file.Fd()))
	return columns, lines, err == nil && columns > 0
}

// save returns what puts the terminal's settings back. The plugin turns echo off, and leaves it off if it fails or is killed.
func (t Terminal) save() (restore func()) {
	state, err := term.GetState(int(t.In.Fd()))
	return func() {
		if err == nil {
			_ = term.Restore(int(t.In.Fd()), state) // the terminal may have been closed
		}
	}
}

// shellInput is what a shell reads where there is no keyboard. A session has no way to say that its input is over.
func (t Terminal) shellInput() io.Reader { return io.MultiReader(t.In, strings.NewReader("\nexit\n")) }

// commandInput is empty for the same reason: a command that read to the end of its input would wait for ever.
func (Terminal) commandInput() io.Reader { return strings.NewReader("") }
