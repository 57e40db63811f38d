package cloud

import "time"

// A Period includes its beginning, and not its end.
type Period struct{ Since, Until time.Time }

// Between returns the period from one moment until another.
func Between(since, until time.Time) Period { return Period{since, until} }

// MonthOf returns the calendar month, in UTC, that holds the moment.
func MonthOf(t time.Time) Period {
	year, month, _ := t.UTC().Date()
	first := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	return Period{first, first.AddDate(0, 1, 0)}
}

// Hours is the length of the period, and 0 if it is empty.
func (p Period) Hours() float64 { return max(p.Until.Sub(p.Since), 0).Hours() }

// Within returns the part of the period that lies in another.
func (p Period) Within(other Period) Period {
	return Period{Later(p.Since, other.Since), Earlier(p.Until, other.Until)}
}

// Holds reports whether the moment is in the period.
func (p Period) Holds(t time.Time) bool { return !t.Before(p.Since) && t.Before(p.Until) }

// Later returns the later of two moments.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Earlier returns the earlier of two moments.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
