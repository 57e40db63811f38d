package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/ledger/store"
)

const (
	// rollupDelay is how long after midnight a write for the day before may still be under way.
	rollupDelay = 15 * time.Minute
	// abandonedAfter is how long an ended machine's entry waits for a pass of its own scope to close it.
	abandonedAfter = 7 * 24 * time.Hour
)

// rollup is one finished day of the log, merged. Days without a log have none.
type rollup struct {
	Schema int `json:"schema"`
	Day    day `json:"day"`
	// Previous is the day with a log before this one, so that a reader notices a roll-up that is missing.
	Previous day       `json:"previous,omitempty"`
	Closed   []Entry   `json:"closed"` // on this day
	Open     []Entry   `json:"open"`   // not closed by the end of this day, whenever they were launched
	Skipped  []Skipped `json:"skipped,omitempty"`
}

// rolledUpDays lists the days that have a roll-up, oldest first.
func (l *Ledger) rolledUpDays(ctx context.Context) (days []day, err error) {
	keys, err := l.store.List(ctx, daysFolder, "", "")
	for _, key := range keys {
		if m := rollupKeyPattern.FindStringSubmatch(key); m != nil {
			days = append(days, day(m[1]))
		}
	}
	return days, err
}

func (l *Ledger) readRollup(ctx context.Context, d day) (*rollup, error) {
	r, err := readObject(ctx, l, d.rollupKey(), func(r *rollup) error {
		if r.Schema != Schema || r.Day != d || r.Previous >= d || r.Closed == nil || r.Open == nil {
			return errors.New("it is not a roll-up of that day")
		}
		for _, entries := range [][]Entry{r.Closed, r.Open} {
			for i := range entries {
				if err := entries[i].check(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if errors.Is(err, store.ErrNotFound) { // it expired after it was listed
		err = &Skipped{d.rollupKey(), "it is gone"}
	}
	return &r, err
}

// RollUp writes the roll-ups of the days that have finished since the last one.
func (x *Index) RollUp(ctx context.Context, now time.Time) error {
	finished := slices.DeleteFunc(slices.Clone(x.keys), func(k logKey) bool { return k.day >= dayOf(now.Add(-rollupDelay)) })
	if len(finished) == 0 || finished[len(finished)-1].day <= x.newestRollup {
		return nil
	}
	r := x.ledger.newReader(thorough)
	r.adopt(x.base)
	for _, keys := range byDay(finished) {
		up := rollup{Schema: Schema, Day: keys[0].day, Previous: r.day, Closed: []Entry{}, Open: []Entry{}}
		r.skipped, r.visit = nil, func(e *Entry) { up.Closed = append(up.Closed, e.withoutLines()) }
		if err := r.foldLog(ctx, keys); err != nil {
			return err
		}
		for _, e := range r.openEntries() {
			if e.End != nil && now.Sub(e.End.Noticed) > abandonedAfter {
				r.close(&e)
			} else {
				up.Open = append(up.Open, e.withoutLines())
			}
		}
		up.Skipped, r.day = r.skipped, up.Day
		data, err := json.Marshal(up)
		if err != nil {
			return fmt.Errorf("cannot roll up %s: %w", up.Day, err)
		}
		if err := x.ledger.create(ctx, up.Day.rollupKey(), append(data, '\n')); err != nil {
			return err
		}
	}
	return nil
}

func (e *Entry) withoutLines() Entry {
	short := *e
	if e.End != nil && e.End.Console != nil {
		short.End = new(*e.End)
		short.End.Console = new(*e.End.Console)
		short.End.Console.Lines = nil
	}
	return short
}

// byDay splits keys that are in order.
func byDay(keys []logKey) (days [][]logKey) {
	for len(keys) > 0 {
		n := slices.IndexFunc(keys, func(k logKey) bool { return k.day != keys[0].day })
		if n < 0 {
			n = len(keys)
		}
		days, keys = append(days, keys[:n]), keys[n:]
	}
	return days
}
