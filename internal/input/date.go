package input

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// maxLookBack bounds how far back a date can lie.
const maxLookBack = 100 * 366 * day

// Period is a date as a person means it: a month, a day or a moment, in UTC. It begins at start and is over at end.
// Words such as "yesterday" depend on now.
type Period func(now time.Time) (start, end time.Time)

var (
	lookBack   = regexp.MustCompile(`^(?:-|last |past )?(\d{1,9}) ?([a-z]+)(?: ago)?$`)
	dayOrMonth = regexp.MustCompile(`^\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}$`)
	yearFirst  = regexp.MustCompile(`^(\d{4})[/.](\d{1,2})(?:[/.](\d{1,2}))?`)
)

// dateLayouts are each with the length of what they name, in years, months and days.
var dateLayouts = []struct {
	layouts             []string
	years, months, days int
}{
	{[]string{"2006"}, 1, 0, 0},
	{[]string{"2006-1", "Jan 2006", "January 2006"}, 0, 1, 0},
	{[]string{"2006-1-2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"}, 0, 0, 1},
	{[]string{time.RFC3339, "2006-1-2T15:04Z07:00", "2006-1-2T15:04:05", "2006-1-2T15:04", "2006-1-2 15:04:05Z07:00", "2006-1-2 15:04:05", "2006-1-2 15:04"}, 0, 0, 0},
}

// Date reads "7d", "2026-11", "2026-11-03", "last month" and the like.
func Date(s string) (Period, error) {
	s, err := lower(s)
	if err != nil {
		return nil, err
	}
	s = strings.Join(strings.Fields(strings.ReplaceAll(unquoted(s), ",", " ")), " ")
	if p := namedPeriod(strings.NewReplacer("-", " ", "_", " ").Replace(s)); p != nil {
		return p, nil
	}
	if p := countedBack(s); p != nil {
		return p, nil
	}
	spelled := yearFirst.ReplaceAllStringFunc(strings.TrimSuffix(s, " utc"), strings.NewReplacer("/", "-", ".", "-").Replace)
	for _, kind := range dateLayouts {
		for _, layout := range kind.layouts {
			if t, err := time.Parse(layout, strings.ToUpper(spelled)); err == nil && t.Year() >= 1970 && t.Year() < 2200 {
				return func(time.Time) (start, end time.Time) {
					return t.UTC(), t.UTC().AddDate(kind.years, kind.months, kind.days)
				}, nil
			}
		}
	}
	switch {
	case dayOrMonth.MatchString(s):
		return nil, fmt.Errorf("%s could have its day or its month first: write the year first, like 2026-11-03", quote(s))
	case bareNumber.MatchString(s) && len(s) < 4:
		return nil, fmt.Errorf("%q has no unit: write %[1]sd for that many days ago", s)
	}
	return nil, fmt.Errorf(`%s is not a date: write it like 7d, 3mo, 2026-11, 2026-11-03 or "last month"`, quote(s))
}

// countedBack has no unit "m", which could be minutes or months.
func countedBack(s string) Period {
	m := lookBack.FindStringSubmatch(s)
	if m == nil || m[2] == "m" {
		return nil
	}
	n, unit, months := number(m[1]), timeUnit(m[2]), 0
	switch m[2] {
	case "mo", "month", "months":
		unit, months = 31*day, int(n)
	case "y", "year", "years":
		unit, months = 366*day, 12*int(n)
	}
	if unit == 0 || n*float64(unit) > float64(maxLookBack) {
		return nil
	}
	return func(now time.Time) (start, end time.Time) {
		start = now.UTC().Add(-time.Duration(n) * unit)
		if months > 0 {
			start = now.UTC().AddDate(0, -months, 0)
			if start.Day() != now.UTC().Day() {
				start = start.AddDate(0, 0, -start.Day()) // that month is too short, so take its last day
			}
		}
		return start, start
	}
}

func namedPeriod(s string) Period {
	switch s {
	case "now":
		return func(now time.Time) (start, end time.Time) { return now.UTC(), now.UTC() }
	case "today":
		s = "this day"
	case "yesterday":
		s = "last day"
	}
	which, unit, _ := strings.Cut(s, " ")
	back, known := map[string]int{"this": 0, "last": 1, "previous": 1}[which]
	if !known || unit != "day" && unit != "week" && unit != "month" && unit != "year" {
		return nil
	}
	return func(now time.Time) (start, end time.Time) {
		year, month, date := now.UTC().Date()
		var years, months, days int
		switch unit {
		case "year":
			years, month, date = 1, time.January, 1
		case "month":
			months, date = 1, 1
		case "week": // from Monday
			days, date = 7, date-int(now.UTC().Weekday()+6)%7
		default:
			days = 1
		}
		start = time.Date(year, month, date, 0, 0, 0, 0, time.UTC).AddDate(-back*years, -back*months, -back*days)
		return start, start.AddDate(years, months, days)
	}
}
