package ledger

import (
	"fmt"
	"hash/fnv"
	"regexp"
	"time"
)

const (
	logFolder  = "log/"
	daysFolder = "days/"
)

// recordAgainAfter is how far the record of a warm or an overdue machine may fall behind it.
const recordAgainAfter = 10 * time.Minute

// Kind says who wrote an object of the log, and when in the machine's life. A machine can have several, or lack any.
type Kind string

// The kinds.
const (
	Launch   Kind = "launch"   // by whoever launched it
	Seen     Kind = "seen"     // by a pass that found it new or changed
	Ending   Kind = "end"      // by whoever first knew that it had ended
	Examined Kind = "examined" // by a pass that has read its console, while a retry is undecided
	Closed   Kind = "closed"   // by a pass: the last word, with all that the others hold
)

// day is a date in UTC, such as "2026-11-03". Days sort as text.
type day string

func dayOf(t time.Time) day { return day(t.UTC().Format(time.DateOnly)) }

func (d day) rollupKey() string { return daysFolder + string(d) + ".json" }

// endOfLog sorts after the day's keys and before the next day's. For no day it is empty, which bounds nothing.
func (d day) endOfLog() string {
	if d == "" {
		return ""
	}
	return logFolder + string(d) + "/~"
}

var (
	logKeyPattern    = regexp.MustCompile(`^log/(\d{4}-\d\d-\d\d)/(?:([\w-]+)\.([a-z]+)(?:-([0-9a-f]+))?\.json|(?s:.*))$`)
	rollupKeyPattern = regexp.MustCompile(`^days/(\d{4}-\d\d-\d\d)\.json$`)
)

// logKey is the name of an object of the log, taken apart. One that this version would not have written has only a day.
type logKey struct {
	text   string
	day    day
	id     string
	kind   Kind
	digest string
}

func parseLogKey(text string) (logKey, bool) {
	m := logKeyPattern.FindStringSubmatch(text)
	if m == nil {
		return logKey{text: text}, false
	}
	return logKey{text, day(m[1]), m[2], Kind(m[3]), m[4]}, true
}

func (e *Entry) key(kind Kind) string {
	name := string(kind)
	if kind == Launch || kind == Seen {
		name += "-" + e.digest()
	}
	return fmt.Sprintf("%s%s/%s.%s.json", logFolder, dayOf(e.Recorded), e.ID, name)
}

// digest stands for the facts that can change while a machine runs. With it in the keys,
// a list alone tells a pass which machines need writing.
func (e *Entry) digest() string {
	deadline, claim := e.Deadline, Owner{}
	if e.Served {
		deadline = deadline.Truncate(recordAgainAfter) // a warm machine's moves every few minutes
	}
	if e.Claim != nil {
		claim = *e.Claim
	}
	h := fnv.New32a()
	fmt.Fprintln(h, deadline.Unix(), e.HoldUntil.Unix(), e.Run, claim, e.Hourly != nil)
	switch {
	case !e.Stopped.IsZero():
		fmt.Fprintln(h, "stopped", e.Stopped.Unix())
	case !e.Deadline.IsZero() && e.Alive.After(e.Deadline): // only a new record shows that it still costs money
		fmt.Fprintln(h, "overdue", e.Alive.Truncate(recordAgainAfter).Unix())
	}
	return fmt.Sprintf("%08x", h.Sum32())
}
