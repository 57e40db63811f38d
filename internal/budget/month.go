package budget

import (
	"fmt"
	"math"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
)

// Low is the Share from which people are told.
const Low = 0.8

// A Month is one calendar month of one budget, in US dollars.
type Month struct {
	cloud.Period
	Pool      string // empty for the budget of the whole ledger
	Budget    float64
	Spent     float64
	Committed float64 // the most that running machines can add before their deadlines
	Skipped   []ledger.Skipped
}

func (m *Month) add(c charge, now time.Time) {
	part := c.Within(m.Period)
	m.Spent += c.hourly * cloud.Between(part.Since, cloud.Earlier(part.Until, now)).Hours()
	m.Committed += c.hourly * cloud.Between(cloud.Later(part.Since, now), part.Until).Hours()
}

// room is negative once the budget has been passed.
func (m Month) room() float64 { return m.Budget - m.Spent - m.Committed }

// Left is what further launches may cost, in whole cents. It is nil for the zero Month.
func (m Month) Left() *float64 {
	if m.Since.IsZero() {
		return nil
	}
	return new(math.Floor(max(m.room(), 0)*100) / 100)
}

// Share is the part of the budget that is spent: 1 or more once all is.
func (m Month) Share() float64 {
	if m.Budget == 0 {
		return 1
	}
	return m.Spent / m.Budget
}

func (m Month) String() string {
	text := fmt.Sprintf("%s has cost %s of %s budget of %s", m.Since.Month(), report.Dollars(&m.Spent), m.whose("a"), report.Dollars(&m.Budget))
	if m.Committed > 0 {
		text += fmt.Sprintf(", and running machines can add %s", report.Dollars(&m.Committed))
	}
	return text
}

func (m Month) whose(article string) string {
	if m.Pool == "" {
		return article
	}
	return "pool " + m.Pool + "'s"
}
