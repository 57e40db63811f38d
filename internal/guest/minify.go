package guest

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// minify returns one of our files without what only helps a reader, to leave room for the pre-runner script.
//
// It parses nothing, so our files keep each string on one line. A lab test has Python and bash confirm that every
// file still means the same.
func minify(name, text string) string {
	var lines strings.Builder
	for line := range strings.Lines(text) {
		code := strings.TrimSpace(line)
		if code == "" || strings.HasPrefix(code, "#") {
			continue
		}
		if path.Ext(name) == ".py" {
			code = strings.Repeat(" ", strings.Index(line, code)/4) + code
		}
		lines.WriteString(code + "\n")
	}
	switch path.Ext(name) {
	case ".py":
		return shorten(minifyPython(lines.String()), longPythonNames)
	case ".sh":
		return shorten(minifyShell(lines.String()), longShellNames(text))
	}
	return lines.String()
}

var (
	typingImport  = regexp.MustCompile(`(?m)^from (__future__|typing) import .*\n`)
	importLines   = regexp.MustCompile(`(?m)^import .*(\nimport .*)+`)
	signature     = regexp.MustCompile(`(?m)^ *def .*`)
	typeInDef     = regexp.MustCompile(`: [\w.]+(\[[^:=)]*\])?| -> [^:]+`) // ": str", ": Callable[[], object]", " -> None"
	typedVariable = regexp.MustCompile(`(?m)^( *[\w.]+): [^=\n]+ = `)
	lineBreak     = regexp.MustCompile(`([(,])\n *`)
	// Each match is a string, an indent, a space between two words, or a space that nothing needs.
	stringOrSpace = regexp.MustCompile(`"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|\n +|\w \b| `)
)

func minifyPython(code string) string {
	code = typingImport.ReplaceAllString(code, "")
	code = importLines.ReplaceAllStringFunc(code, strings.NewReplacer("\nimport ", ",").Replace)
	code = signature.ReplaceAllStringFunc(code, func(def string) string { return typeInDef.ReplaceAllString(def, "") })
	code = typedVariable.ReplaceAllString(code, "$1=")
	code = lineBreak.ReplaceAllString(code, "$1")
	code = stringOrSpace.ReplaceAllStringFunc(code, func(match string) string {
		if match == " " {
			return ""
		}
		return match
	})
	return joinShortBlocks(joinStatements(code))
}

func indent(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

// joinStatements puts simple Python statements that follow one another in a block on one line.
func joinStatements(code string) string {
	lines := strings.Split(strings.TrimSuffix(code, "\n"), "\n")
	joined := lines[0]
	for n, line := range lines[1:] {
		if indent(line) == indent(lines[n]) && !strings.HasSuffix(line, ":") {
			joined += ";" + strings.TrimLeft(line, " ")
		} else {
			joined += "\n" + line
		}
	}
	return joined + "\n"
}

// joinShortBlocks moves a Python block that is one simple statement onto the line that opens it.
func joinShortBlocks(code string) string {
	lines := strings.SplitAfter(code, "\n") // the last is empty, so every statement has a line after it
	for n := 0; n+2 < len(lines); n++ {
		if strings.HasSuffix(lines[n], ":\n") && indent(lines[n+2]) <= indent(lines[n]) {
			lines[n], lines[n+1] = strings.TrimSuffix(lines[n], "\n"), strings.TrimLeft(lines[n+1], " ")
			n++
		}
	}
	return strings.Join(lines, "")
}

var (
	arithmetic = regexp.MustCompile(`\$\(\([^()]*\)\)`)
	operators  = strings.NewReplacer(
		" || ", "||", " ||\n", "||", " && ", "&&", " &&\n", "&&", " | ", "|", " |\n", "|", "() {", "(){", " \\\n", " ",
		"; then\n", ";then ", "; do\n", ";do ", " >/", ">/", " >$", ">$", " &>", "&>", " <<<", "<<<",
	)
)

func minifyShell(code string) string {
	return operators.Replace(arithmetic.ReplaceAllStringFunc(code, strings.NewReplacer(" ", "").Replace))
}

// longPythonNames are names of our own that are shipped as one or two letters each. None is a word of any string.
var longPythonNames = []string{
	"CGROUPS", "RUNNER_LOG", "STATE", "WORK", "arm_watchdog", "cpu_seconds", "disk_full", "fortify", "free_mib",
	"full_now", "last_words", "members", "notify_systemd", "number", "observe", "power_off", "publish", "refresh",
	"runner_pids", "shortages", "spawn", "terminate", "wait_until", "watch_activity", "watch_boot", "watch_job",
	"look_again", "boot_over", "was_full", "connection", "response", "advice", "draft", "confine", "channel", "moment",
	"Shortages", "secrets", "stray", "grace", "ending", "watch_usage", "say_usage", "gpu_advice", "gpu_figures", "memories", "covered",
}

var (
	longShellFunction = regexp.MustCompile(`(?m)^([a-z]+_\w+)\(\)`)
	word              = regexp.MustCompile(`\w+`)
)

// longShellNames returns the functions of a script whose names have several words, and so are no word of a message.
func longShellNames(code string) (names []string) {
	for _, definition := range longShellFunction.FindAllStringSubmatch(code, 26) {
		names = append(names, definition[1])
	}
	return names
}

// shorten replaces the first of the names with A, the second with B, the 27th with AA, and so on.
func shorten(code string, names []string) string {
	return word.ReplaceAllStringFunc(code, func(name string) string {
		if n := slices.Index(names, name); n >= 0 {
			return strings.Repeat(string(rune('A'+n%26)), 1+n/26)
		}
		return name
	})
}
