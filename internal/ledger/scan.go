package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
)

// readAhead is how many roll-ups are fetched and decoded at once, which bounds a reader's memory.
const readAhead = 32

// Scan visits once each machine that ran in the range, and some that did not. A zero Since is the ledger's beginning. The visitor must not change the entry.
func (l *Ledger) Scan(ctx context.Context, within cloud.Period, visit func(*Entry)) ([]Skipped, error) {
	return l.scan(ctx, within, thorough, visit)
}

// Skim is a Scan that reads only the last word on each closed machine, and remembers what it has read for the next time.
func (l *Ledger) Skim(ctx context.Context, within cloud.Period, visit func(*Entry)) ([]Skipped, error) {
	return l.scan(ctx, within, quick, visit)
}

func (l *Ledger) scan(ctx context.Context, within cloud.Period, d depth, visit func(*Entry)) ([]Skipped, error) {
	r := l.newReader(d)
	r.visit = visit
	days, err := l.rolledUpDays(ctx)
	if err != nil {
		return nil, err
	}
	// A machine is closed after its end, which can be a whole lifetime after the range.
	first, last := dayOf(within.Since), dayOf(within.Until.Add(input.MaxDuration+abandonedAfter))
	from, _ := slices.BinarySearch(days, first)
	to, _ := slices.BinarySearch(days, last)
	base, err := r.newestUsable(ctx, days[:from])
	if err != nil {
		return nil, err
	}
	r.adopt(base)
	for batch := range slices.Chunk(days[from:max(from, to)], readAhead) {
		if err := r.readRollups(ctx, batch); err != nil {
			return nil, err
		}
	}
	if err := r.readLog(ctx, last); err != nil {
		return nil, err
	}
	for _, e := range r.openEntries() {
		visit(&e)
	}
	return r.skipped, nil
}

func (r *reader) readRollups(ctx context.Context, days []day) error {
	rollups, errs := make([]*rollup, len(days)), make([]error, len(days))
	_ = inParallel(ctx, len(days), func(ctx context.Context, i int) error {
		rollups[i], errs[i] = r.rollupOf(ctx, days[i])
		return nil
	})
	for i, up := range rollups {
		if err := r.skip(errs[i]); err != nil {
			return err
		} else if errs[i] != nil {
			continue
		}
		if up.Previous > r.day { // the roll-ups in between are damaged or missing
			if err := r.readLog(ctx, up.Previous); err != nil {
				return err
			}
		}
		// What its writer had to skip may have been mended or removed since, or be in a format that this version reads.
		var again []string
		for _, skipped := range up.Skipped {
			again = append(again, skipped.Key)
		}
		if err := r.fold(ctx, r.parse(again)); err != nil {
			return err
		}
		r.adopt(up)
	}
	return nil
}

// readLog reads the log after the reader's day, through another.
func (r *reader) readLog(ctx context.Context, through day) error {
	keys, err := r.listLog(ctx, through)
	if err != nil {
		return err
	}
	for _, ofOneDay := range byDay(keys) {
		if err := r.foldLog(ctx, ofOneDay); err != nil {
			return err
		}
	}
	r.day = through
	return nil
}

// Find returns the machines that match, oldest first, with their consoles' last lines.
func (l *Ledger) Find(ctx context.Context, now time.Time, matches func(*Entry) bool) (found []Entry, skipped []Skipped, err error) {
	skipped, err = l.Scan(ctx, cloud.Period{Until: now}, func(e *Entry) {
		if matches(e) {
			found = append(found, *e)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	slices.SortStableFunc(found, func(a, b Entry) int { return a.Launched.Compare(b.Launched) })
	_ = inParallel(ctx, len(found), func(ctx context.Context, i int) error {
		found[i] = l.withLines(ctx, found[i])
		return nil
	})
	return found, skipped, nil
}

// withLines fetches the console lines that a roll-up left out. The rest of the entry is worth having without them.
func (l *Ledger) withLines(ctx context.Context, e Entry) Entry {
	if e.End == nil || e.End.Console == nil || len(e.End.Console.Lines) > 0 {
		return e
	}
	if key, ok := parseLogKey(e.End.Console.LinesIn); ok {
		if full, err := l.readEntry(ctx, key); err == nil && full.End != nil && full.End.Console != nil {
			e.End = new(*e.End)
			e.End.Console = full.End.Console
		}
	}
	return e
}
