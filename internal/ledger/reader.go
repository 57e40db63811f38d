package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/runnerctl/runnerctl/internal/ledger/store"
)

// depth is how a reader trades calls for memory and detail.
type depth int

const (
	// thorough reads every object, and keeps none in memory.
	thorough depth = iota
	// quick reads only the last word on a closed machine, and remembers what it has read for the next time.
	quick
)

// reader goes through the ledger day by day, and visits each machine once.
type reader struct {
	ledger *Ledger
	depth  depth
	visit  func(*Entry)

	day     day // the last that has been read
	open    map[string]Entry
	closed  map[string]struct{}
	skipped []Skipped
}

func (l *Ledger) newReader(d depth) *reader {
	return &reader{ledger: l, depth: d, visit: func(*Entry) {}, open: map[string]Entry{}, closed: map[string]struct{}{}}
}

func (r *reader) isClosed(id string) bool {
	_, closed := r.closed[id]
	return closed
}

func (r *reader) close(e *Entry) {
	if delete(r.open, e.ID); !r.isClosed(e.ID) {
		r.closed[e.ID] = struct{}{}
		r.visit(e)
	}
}

func (r *reader) openEntries() []Entry {
	var entries []Entry
	for _, id := range slices.Sorted(maps.Keys(r.open)) {
		entries = append(entries, r.open[id])
	}
	return entries
}

// adopt takes a roll-up in place of its day's log.
func (r *reader) adopt(up *rollup) {
	for i := range up.Closed {
		r.close(&up.Closed[i])
	}
	for _, e := range up.Open {
		if !r.isClosed(e.ID) {
			r.open[e.ID] = Merge(r.open[e.ID], e)
		}
	}
	r.day = up.Day
}

// skip notes an unusable object, and returns any other failure.
func (r *reader) skip(err error) error {
	if skipped, ok := errors.AsType[*Skipped](err); ok {
		if !slices.Contains(r.skipped, *skipped) {
			r.skipped = append(r.skipped, *skipped)
		}
		return nil
	}
	if errors.Is(err, store.ErrNotFound) { // it expired, or somebody has removed it
		return nil
	}
	return err
}

func (r *reader) rollupOf(ctx context.Context, d day) (*rollup, error) {
	if r.depth == thorough {
		return r.ledger.readRollup(ctx, d)
	}
	return r.ledger.rollups.get(d.rollupKey(), func() (*rollup, error) { return r.ledger.readRollup(ctx, d) })
}

// newestUsable returns the last of these days' roll-ups that can be read, or an empty one.
func (r *reader) newestUsable(ctx context.Context, days []day) (*rollup, error) {
	for _, d := range slices.Backward(days) {
		up, err := r.rollupOf(ctx, d)
		if err == nil {
			return up, nil
		}
		if err := r.skip(err); err != nil {
			return nil, err
		}
	}
	return &rollup{}, nil
}

// listLog lists the log after the reader's day, through another. An empty day sets no bound.
func (r *reader) listLog(ctx context.Context, through day) ([]logKey, error) {
	texts, err := r.ledger.store.List(ctx, logFolder, r.day.endOfLog(), through.endOfLog())
	return r.parse(texts), err
}

func (r *reader) parse(texts []string) (keys []logKey) {
	for _, text := range texts {
		if key, ok := parseLogKey(text); ok {
			keys = append(keys, key)
		} else {
			_ = r.skip(&Skipped{text, "it is in no day's folder"})
		}
	}
	return keys
}

// foldLog merges objects of the log into what has been read.
func (r *reader) foldLog(ctx context.Context, keys []logKey) error {
	if r.depth == quick {
		lastWords := slices.DeleteFunc(slices.Clone(keys), func(k logKey) bool { return k.kind != Closed })
		if err := r.fold(ctx, lastWords); err != nil {
			return err
		}
		keys = slices.DeleteFunc(slices.Clone(keys), func(k logKey) bool { return k.kind == Closed || r.isClosed(k.id) })
	}
	return r.fold(ctx, keys)
}

func (r *reader) fold(ctx context.Context, keys []logKey) error {
	entries, errs := make([]Entry, len(keys)), make([]error, len(keys))
	err := inParallel(ctx, len(keys), func(ctx context.Context, i int) error {
		read := func() (Entry, error) { return r.ledger.readEntry(ctx, keys[i]) }
		if r.depth == quick {
			entries[i], errs[i] = r.ledger.entries.get(keys[i].text, read)
		} else {
			entries[i], errs[i] = read()
		}
		if _, skipped := errors.AsType[*Skipped](errs[i]); skipped || errors.Is(errs[i], store.ErrNotFound) {
			return nil
		}
		return errs[i]
	})
	if err != nil {
		return err
	}
	var finished []string
	for i, key := range keys {
		_ = r.skip(errs[i])
		if errs[i] != nil || r.isClosed(key.id) {
			continue
		}
		r.open[key.id] = Merge(r.open[key.id], entries[i])
		if key.kind == Closed {
			finished = append(finished, key.id)
		}
	}
	for _, id := range finished {
		if e, open := r.open[id]; open {
			r.close(&e)
		}
	}
	return nil
}
