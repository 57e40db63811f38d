package input

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// MaxDuration is the longest that GitHub lets a workflow run last.
const MaxDuration = 35 * day

// decimal is a number with no sign or exponent.
const decimal = `(\d+(?:\.\d*)?|\.\d+)`

var (
	bareNumber   = regexp.MustCompile(`^` + decimal + `$`)
	durationTerm = regexp.MustCompile(`^` + decimal + `\s*([a-z]+)(?:[\s,]+(?:and\s+)?)?`)
)

// Duration reads a length of time such as "90m", "1h30m", "5 minutes" or "2d".
// Every number but zero needs a unit.
func Duration(s string) (time.Duration, error) {
	s, err := lower(s)
	if err != nil {
		return 0, err
	}
	if s != "" && strings.Trim(s, "0") == "" {
		return 0, nil
	}
	var nanoseconds float64
	for rest := s; ; {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil || timeUnit(term[2]) == 0 {
			return 0, notDuration(s)
		}
		nanoseconds += math.Round(number(term[1]) * float64(timeUnit(term[2])))
		if nanoseconds > float64(MaxDuration) {
			return 0, fmt.Errorf("%s is too long: the limit is %d days", quote(s), MaxDuration/day)
		}
		rest = rest[len(term[0]):]
		if rest == "" {
			return time.Duration(nanoseconds), nil
		}
	}
}

func timeUnit(name string) time.Duration {
	switch name {
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	}
	return 0
}

func notDuration(s string) error {
	switch {
	case bareNumber.MatchString(s) && len(s) < 10:
		return fmt.Errorf("%q has no unit, and tools differ on what that means: write %[1]ss for seconds or %[1]sm for minutes", s)
	case s == "never" || s == "none" || s == "forever" || s == "infinite" || s == "unlimited" || s == "-1":
		return fmt.Errorf("%q would mean no limit, and there always is one: write a long time such as 7d (at most %dd)", s, MaxDuration/day)
	case strings.HasPrefix(s, "-"):
		return fmt.Errorf("%s is negative: write a length of time such as 90m", quote(s))
	}
	return fmt.Errorf("%s is not a length of time: write it like 90s, 15m, 1h30m or 2d", quote(s))
}

// number converts text that matched decimal. The only failure left is
// overflow, which gives +Inf and so fails the caller's limit.
func number(s string) float64 {
	n, _ := strconv.ParseFloat(s, 64)
	return n
}
