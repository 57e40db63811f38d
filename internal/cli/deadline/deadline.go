// Package deadline tells a job when its machine will end, from the variables
// and files that the machine's guard provides.
package deadline

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/runnerctl/runnerctl/internal/input"
)

// Reason is why a job should save its work and leave.
type Reason string

// The guard writes one of the first four into the stop file.
const (
	Near     Reason = "deadline"
	Spot     Reason = "spot"
	Drain    Reason = "drain"
	Shutdown Reason = "shutdown"
	// Asked stands for a stop file that is empty or holds anything else.
	Asked Reason = "asked"
)

// Explain gives the reason as a clause.
func (r Reason) Explain() string {
	switch r {
	case Near:
		return "the machine's deadline is near"
	case Spot:
		return "EC2 is taking this spot machine back"
	case Drain:
		return "the machine is being drained"
	case Shutdown:
		return "the machine is shutting down"
	}
	return "the stop file exists"
}

// Watch follows one machine's deadline and stop file. It is not safe for
// concurrent use.
type Watch struct {
	deadline     time.Time
	deadlineFile string
	stopFile     string
}

// FromEnv reads the job's variables. Away from one of our machines none is
// set, and the Watch knows no deadline and never asks for a stop.
func FromEnv(getenv func(string) string) (*Watch, error) {
	w := &Watch{deadlineFile: getenv("RUNNERCTL_DEADLINE_FILE"), stopFile: getenv("RUNNERCTL_STOP_FILE")}
	if text := line(getenv("RUNNERCTL_DEADLINE")); text != "" {
		at, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return nil, fmt.Errorf("RUNNERCTL_DEADLINE is %q, not a time like 2030-01-02T15:04:05Z: correct or unset it", text)
		}
		w.deadline = at
	} else if text := line(getenv("RUNNERCTL_DEADLINE_UNIX")); text != "" {
		seconds, err := strconv.ParseInt(text, 10, 36)
		if err != nil {
			return nil, fmt.Errorf("RUNNERCTL_DEADLINE_UNIX is %q, not a number of seconds since 1970: correct or unset it", text)
		}
		w.deadline = time.Unix(seconds, 0).UTC()
	}
	return w, nil
}

// Deadline is when the machine ends, if that is known. The file follows
// `runnerctl extend`, so it comes before the variables. While it cannot be
// read, as on a full disk, the last good value stands.
func (w *Watch) Deadline() (at time.Time, known bool) {
	if content, err := input.File(w.deadlineFile); err == nil {
		if at, err := time.Parse(time.RFC3339, line(string(content))); err == nil {
			w.deadline = at
		}
	}
	return w.deadline, !w.deadline.IsZero()
}

// Notice reports whether the stop file exists, and the reason in it.
func (w *Watch) Notice() (Reason, bool) {
	if _, err := os.Stat(w.stopFile); err != nil {
		return "", false
	}
	content, _ := input.File(w.stopFile) // Its existence is the notice.
	switch reason := Reason(line(string(content))); reason {
	case Near, Spot, Drain, Shutdown:
		return reason, true
	}
	return Asked, true
}

// StopDue reports whether a job that needs this much longer should stop now.
func (w *Watch) StopDue(now time.Time, need time.Duration) (Reason, bool) {
	if reason, ok := w.Notice(); ok {
		return reason, true
	}
	if at, known := w.Deadline(); known && at.Sub(now) < need {
		return Near, true
	}
	return "", false
}

// line trims s. What is not one plain line stays as it is, to be refused.
func line(s string) string {
	if text, err := input.Text(s); err == nil {
		return text
	}
	return s
}
