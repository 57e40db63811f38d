package shell

import (
	_ "embed" // for enter.bash
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

//go:embed enter.bash
var enter string

// maxCommand leaves room for our own lines within the 65,535 characters of a session's parameter.
const maxCommand = 60_000

// Command is a program and its arguments, quoted for sh. The zero Command is a login shell.
type Command struct{ quoted string }

// NewCommand takes the words after "--". One word alone is a line for bash, so it may have pipes and variables.
func NewCommand(words []string) (Command, error) {
	if len(words) == 0 {
		return Command{}, nil
	}
	if strings.TrimSpace(words[0]) == "" {
		return Command{}, errors.New("the command after -- is empty: leave it out for a shell")
	}
	if len(words) == 1 {
		words = []string{"bash", "-c", words[0]}
	}
	var quoted strings.Builder
	for _, word := range words {
		if !utf8.ValidString(word) {
			return Command{}, fmt.Errorf("Session Manager carries only UTF-8, which %q is not", word) //nolint:staticcheck // a proper name
		}
		quoted.WriteString(" " + quote(word))
	}
	if quoted.Len() > maxCommand {
		return Command{}, fmt.Errorf("the command is %d bytes long, and a session takes %d: have it fetch the long part", quoted.Len(), maxCommand)
	}
	return Command{quoted.String()}, nil
}

func (c Command) isShell() bool { return c.quoted == "" }

// quote makes one word for sh. It also parts every pair of braces, since SSM would replace {{name}} with a parameter.
func quote(word string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "{", "{''").Replace(word) + "'"
}

// script is what the SSM agent gives to sh, as a user of its own who may use sudo.
func (c Command) script(m markers, terminal Terminal) string {
	// The boot's first step gives this file to the runner's user.
	const asRunner = `sudo -H -u "$(stat -c %U /run/runnerctl/hooks/worker 2>/dev/null || echo root)" `
	if c.isShell() {
		return "exec " + asRunner + "bash -c " + quote(enter) + " bash bash -l"
	}
	// The plugin cannot see the window's size, since its output comes to us. Full-screen programs accept these variables in its place.
	size := ""
	if columns, lines, ok := terminal.size(); ok {
		size = fmt.Sprintf(" env COLUMNS=%d LINES=%d", columns, lines)
	}
	// A login shell, because GPU images put CUDA on the PATH in /etc/profile.d.
	run := asRunner + "bash -lc " + quote(enter) + " bash" + size + c.quoted
	if !terminal.isInteractive() {
		run += " </dev/null"
	}
	// The trap lets sh outlive Ctrl-C, and stty keeps the machine's terminal from adding a carriage return to each line.
	return fmt.Sprintf(`trap : INT QUIT; stty -onlcr; printf %s; %s; printf '%s%%03d' $?`, m.begin, run, m.end)
}
