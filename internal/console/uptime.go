package console

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Uptimes are moments in a machine's life by its kernel's clock. Zero is unknown.
type Uptimes struct {
	Online time.Duration
	// PowerOff is the last time on a console that shows the guard ending the machine.
	PowerOff time.Duration
}

var stamped = regexp.MustCompile(`(?m)^(?:<\d+>)?\[ *(\d{1,8}\.\d+)\](.*)`)

// ReadUptimes finds none on the console of a machine that has booted twice, whose clock began again.
func ReadUptimes(text string) (u Uptimes) {
	var last time.Duration
	ended := false
	for _, m := range stamped.FindAllStringSubmatch(text, -1) {
		seconds, _ := strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
		at := time.Duration(seconds * float64(time.Second))
		last = max(last, at)
		switch {
		case strings.Contains(m[2], "runnerctl: ended reason="+ReasonSecondBoot):
			return Uptimes{}
		case strings.Contains(m[2], "runnerctl: ended reason="):
			ended = true
		case strings.Contains(m[2], "runnerctl: stage "+StageOnline) && u.Online == 0:
			u.Online = at
		}
	}
	if ended {
		u.PowerOff = last
	}
	return u
}
