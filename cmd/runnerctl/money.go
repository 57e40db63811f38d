package main

import (
	"fmt"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/report"
)

func atLeast(t cloud.Total) string {
	if t.Unknown > 0 {
		return "at least " + report.Dollars(&t.USD)
	}
	return report.Dollars(&t.USD)
}

// costTotals sums up a group of machines.
type costTotals struct {
	machines              int
	hourly, soFar, wasted cloud.Total
}

func (l *costTotals) add(m *cloud.Machine, c cloud.Cost) {
	l.machines++
	if m.Billing() {
		l.hourly.Add(c.Hourly)
	}
	l.soFar.Add(c.SoFar)
	l.wasted.Add(c.Wasted)
}

// burning is "3 machines burning $3.02 an hour".
func (l costTotals) burning() string {
	if l.soFar.Known == 0 {
		return report.Count(l.machines, "machine") + " of unknown price"
	}
	return fmt.Sprintf("%s burning %s an hour", report.Count(l.machines, "machine"), atLeast(l.hourly))
}

// spending is ": $9.66 so far, $8.10 of it wasted", as far as that is known.
func (l costTotals) spending() string {
	switch {
	case l.soFar.Known == 0:
		return ""
	case l.wasted.Known == 0:
		return fmt.Sprintf(": %s so far", atLeast(l.soFar))
	}
	return fmt.Sprintf(": %s so far, %s of it wasted", atLeast(l.soFar), atLeast(l.wasted))
}
