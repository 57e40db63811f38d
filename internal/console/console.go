// Package console reads what a machine's guard and kernel wrote to its serial
// console.
//
// A job controls its machine's console, so a Log is evidence to show to a
// person, never a ground for ending another machine. Every string that leaves
// this package is one bounded line of printable text; escaping it for Markdown
// or for workflow commands is still the caller's job.
package console

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Why a guard ended its machine, as found in [Log.Reason].
const (
	ReasonDeadline    = "deadline"
	ReasonRunnerExit  = "runner-exit"
	ReasonIdle        = "idle"
	ReasonBootFailed  = "boot-failed"
	ReasonBootTimeout = "boot-timeout"
	ReasonBadGPU      = "bad-gpu"
	ReasonSecondBoot  = "second-boot"
	ReasonStall       = "stall"
	ReasonDrain       = "drain"
	ReasonGuardKilled = "guard-killed"
	ReasonShutdown    = "shutdown"
)

// The stages of a boot, in order, as found in [Log.Stage]. A boot leaves out
// those that it has no use for.
const (
	StageGuard     = "guard"
	StageBundle    = "bundle"
	StageSystem    = "system"
	StageDownload  = "download"
	StagePackages  = "packages"
	StageScratch   = "scratch"
	StagePreRunner = "pre-runner-script"
	StageDocker    = "docker"
	StageGPU       = "gpu"
	StageRegister  = "register"
	StagePull      = "pull"
	StageRunner    = "runner"
	StageOnline    = "online"
)

const (
	// Lag is how far EC2's copy of a running machine's console can trail it.
	Lag = time.Minute
	// BlankAfterEnd is how long EC2 can show an empty console once a machine has stopped running.
	BlankAfterEnd = 6 * time.Minute
)

const (
	maxLineRunes = 400
	maxKeptLines = 40
)

// Log is what a console says about its machine. The zero Log says nothing,
// which is also what a console that has scrolled past the guard's lines gives.
type Log struct {
	Stage      string   // the last boot stage that began
	Reason     string   // why the guard ended the machine; empty if it has not
	Detail     string   // the guard's own words on Reason
	DiskFull   bool     // the disk was full at some point
	OOMKills   int      // processes that the kernel killed for want of memory
	Panic      bool     // the kernel panicked
	SpotNotice bool     // EC2 announced that it takes the machine back
	Resume     bool     // a job asked to be resumed
	Shutdown   bool     // an orderly shutdown interrupted the runner
	Notes      []string // what the boot or the guard worked around
	LastWords  []string // the last output of the runner, or of the boot if that failed
	Usage      *Usage   // of the last job that ended; nil if none is reported
}

var (
	// A login prompt or half a line of systemd's may stand before the marker.
	guardLine = regexp.MustCompile(`runnerctl: (stage|ended|state|note|last|disk-full|oom-kill|spot-notice|resume|shutdown|usage)\b ?(.*)`)
	stageText = regexp.MustCompile(`^[a-z-]{1,32}$`)
	endedText = regexp.MustCompile(`^reason=([a-z-]{1,32})(?: (?:detail=)?(.*))?$`)
	oomCount  = regexp.MustCompile(`\boom-kills=(\d{1,9})\b`)
	timestamp = regexp.MustCompile(`^(?:<\d+>)?\[ *\d+\.\d+\](?:\[ *[TC]\d+\])? ?`)
)

// Parse reads a console's text, whole or cut off at either end. Whatever it
// does not understand, it ignores.
func Parse(text string) Log {
	var log Log
	kernelKills := 0
	for _, line := range lines(text) {
		switch m := guardLine.FindStringSubmatch(line); {
		case m != nil:
			log.record(m[1], clip(m[2]))
		case strings.Contains(line, "Kernel panic - not syncing"):
			log.Panic = true
		case strings.Contains(line, "ut of memory: Killed process"): // "Out of…" or "Memory cgroup out of…"
			kernelKills++
		}
	}
	// The guard and the kernel report the same kills, and either may miss some.
	log.OOMKills = max(log.OOMKills, kernelKills)
	log.Notes = last(log.Notes, maxKeptLines)
	log.LastWords = last(log.LastWords, maxKeptLines)
	return log
}

func (l *Log) record(kind, text string) {
	switch kind {
	case "stage":
		if stageText.MatchString(text) {
			l.Stage = text
		}
	case "ended":
		// The guard has the last word, so a job's earlier imitation loses.
		if m := endedText.FindStringSubmatch(text); m != nil {
			l.Reason, l.Detail, l.LastWords = m[1], m[2], nil
		}
	case "state", "oom-kill":
		if m := oomCount.FindStringSubmatch(text); m != nil {
			n, _ := strconv.Atoi(m[1]) // nine digits always fit
			l.OOMKills = max(l.OOMKills, n)
		}
		l.DiskFull = l.DiskFull || strings.Contains(text, "disk-full=yes")
	case "disk-full":
		l.DiskFull = true
	case "spot-notice":
		l.SpotNotice = true
	case "resume":
		l.Resume = true
	case "shutdown":
		l.Shutdown = true
	case "usage":
		l.Usage = cmp.Or(parseUsage(text), l.Usage)
	case "note":
		l.Notes = append(l.Notes, text)
	case "last":
		l.LastWords = append(l.LastWords, text)
	}
}

// Tail returns the last n lines of a console that are not blank, without the
// kernel's timestamps.
func Tail(text string, n int) []string {
	tail := last(lines(text), max(n, 0))
	for i, line := range tail {
		tail[i] = clip(line)
	}
	return tail
}

// lines splits before it strips, so that an escape sequence which is never
// closed swallows its own line and no more.
func lines(text string) []string {
	var out []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.Map(printable, ansi.Strip(strings.ToValidUTF8(line, "")))
		line = strings.TrimSpace(timestamp.ReplaceAllString(line, ""))
		if line != "" {
			out = append(out, line)
		}
	}
	return out
}

func printable(r rune) rune {
	switch {
	case unicode.IsPrint(r):
		return r
	case unicode.IsSpace(r):
		return ' '
	}
	return -1
}

func clip(line string) string {
	if runes := []rune(line); len(runes) > maxLineRunes {
		return string(runes[:maxLineRunes-1]) + "…"
	}
	return line
}

func last(lines []string, n int) []string {
	return lines[max(len(lines)-n, 0):]
}
