// Package progress reports what a launch is doing.
package progress

import (
	"context"
	"fmt"
	"sync"

	"github.com/runnerctl/runnerctl/internal/awserr"
)

// Level is how much attention an Event needs.
type Level int

// The levels.
const (
	Phase   Level = iota // what is happening now
	Note                 // something was decided or left out
	Warning              // something that its user should look at
)

// Event is a line of progress. It may quote a machine's console, so escape it.
type Event struct {
	Level Level
	Text  string
}

// A Log reports the progress of one launch. A note or a warning that is true of
// many placements or machines is given once. The zero Log drops everything.
type Log struct {
	Progress func(Event)
	Secret   func(string)

	said sync.Map
}

// Phase says what is happening now.
func (l *Log) Phase(format string, args ...any) { l.emit(Phase, fmt.Sprintf(format, args...)) }

// Note says that something was decided or left out.
func (l *Log) Note(format string, args ...any) { l.emit(Note, fmt.Sprintf(format, args...)) }

// Warn says something that the user should look at.
func (l *Log) Warn(format string, args ...any) { l.emit(Warning, fmt.Sprintf(format, args...)) }

// OptionalError notes the failure, if any, of a call that the launch can do without.
func (l *Log) OptionalError(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !awserr.NeedsCredentials(err) {
		l.Note("%v", err)
	}
}

func (l *Log) emit(level Level, text string) {
	if l.Progress != nil && (level == Phase || l.FirstTime(text)) {
		l.Progress(Event{level, text})
	}
}

// FirstTime reports whether the topic is new, and remembers it.
func (l *Log) FirstTime(topic string) bool {
	_, repeated := l.said.LoadOrStore(topic, true)
	return !repeated
}

// Hide has the secret masked from now on.
func (l *Log) Hide(secret string) {
	if l.Secret != nil && secret != "" {
		l.Secret(secret)
	}
}
