package costs

import (
	"fmt"
	"math"
	"time"

	"github.com/runnerctl/runnerctl/internal/ledger"
)

const (
	// maxDayColumns is how many days still have a column each on a phone. Beyond it, a column is a week.
	maxDayColumns = 100
	// maxDates fit under the chart on a phone.
	maxDates = 5
)

// chart is cost over time.
type chart struct {
	Unit    string
	Levels  []string // of the grid, from the top
	Columns []column
}

// bar has lengths in percent of the longest possible.
type bar struct{ Used, Wasted float64 }

func newBar(costUSD, wastedUSD, longest float64) bar {
	return bar{round(share(costUSD-wastedUSD, longest)), round(share(wastedUSD, longest))}
}

type column struct {
	bar
	Date  string // empty for most
	Title string
}

func newChart(s *ledger.Summary) chart {
	days := s.Rows(ledger.ByDay)
	dateOf := func(t *ledger.Totals) time.Time {
		date, _ := time.Parse(time.DateOnly, t.Key) // the ledger wrote it so
		return date
	}
	first, last := s.Since.Truncate(24*time.Hour), s.Until.Add(-time.Nanosecond)
	between := func(a, b time.Time) int { return int(b.Sub(a).Hours() / 24) }
	if between(first, last) >= maxDayColumns {
		first = dateOf(days[0]) // the range may begin long before the ledger
	}
	c, width := chart{Unit: "day"}, 1
	if between(first, last) >= maxDayColumns {
		c.Unit, width = "week", 7
	}

	count := max(between(first, last), between(first, dateOf(days[len(days)-1])))/width + 1
	costUSD, wastedUSD, dearest := make([]float64, count), make([]float64, count), 0.0
	for _, t := range days {
		i := between(first, dateOf(t)) / width
		costUSD[i], wastedUSD[i] = costUSD[i]+t.Cost.USD, wastedUSD[i]+t.Wasted.Sum()
		dearest = max(dearest, costUSD[i])
	}
	step := gridStep(dearest)
	lines := max(int(math.Ceil(dearest/step)), 1)
	for n := lines; n >= 0; n-- {
		level := english.Sprintf("$%.0f", float64(n)*step)
		if step < 1 {
			level = dollars(float64(n) * step)
		}
		c.Levels = append(c.Levels, level)
	}
	every := (count + maxDates - 1) / maxDates
	for i := range count {
		date := first.AddDate(0, 0, i*width)
		col := column{bar: newBar(costUSD[i], wastedUSD[i], float64(lines)*step)}
		col.Title = fmt.Sprintf("%s: %s, of which %s wasted", date.Format("Mon 2 Jan 2006"), dollars(costUSD[i]), dollars(wastedUSD[i]))
		if i%every == every/2 && count-i > every/3 {
			col.Date = date.Format("2 Jan")
		}
		c.Columns = append(c.Columns, col)
	}
	return c
}

// gridStep is 1, 2 or 5 times a power of ten, such that five steps at most reach the top.
func gridStep(top float64) float64 {
	for power := 0.01; ; power *= 10 {
		for _, step := range []float64{power, 2 * power, 5 * power} {
			if 5*step >= top {
				return step
			}
		}
	}
}
