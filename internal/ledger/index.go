package ledger

import (
	"context"
	"maps"
	"slices"
)

// Index tells a pass what is recorded already. It takes two lists and one object, however many machines there are.
// It is not safe for concurrent use.
type Index struct {
	ledger       *Ledger
	base         *rollup  // the newest that can be read
	newestRollup day      // readable or not
	keys         []logKey // of the log after base
	machines     map[string]*indexed

	// Skipped are the unusable objects that have been met so far.
	Skipped []Skipped
}

type indexed struct {
	rolledUp Entry // zero unless it was open in the base
	closed   bool
	keys     []logKey
}

// Index reads the newest roll-up, and the names of the objects that came after it.
func (l *Ledger) Index(ctx context.Context) (*Index, error) {
	days, err := l.rolledUpDays(ctx)
	if err != nil {
		return nil, err
	}
	x, r := &Index{ledger: l, machines: map[string]*indexed{}}, l.newReader(quick)
	if x.base, err = r.newestUsable(ctx, days); err != nil {
		return nil, err
	}
	r.day = x.base.Day
	if len(days) > 0 {
		x.newestRollup = days[len(days)-1]
	}
	if x.keys, err = r.listLog(ctx, ""); err != nil {
		return nil, err
	}
	for i := range x.base.Closed {
		x.machines[x.base.Closed[i].ID] = &indexed{closed: true}
	}
	for _, e := range x.base.Open {
		x.machines[e.ID] = &indexed{rolledUp: e}
	}
	for _, key := range x.keys {
		if x.machines[key.id] == nil {
			x.machines[key.id] = new(indexed)
		}
		m := x.machines[key.id]
		m.keys, m.closed = append(m.keys, key), m.closed || key.kind == Closed
	}
	x.Skipped = r.skipped
	return x, nil
}

// IsClosed reports whether the machine has had its last word.
func (x *Index) IsClosed(id string) bool { return x.machines[id] != nil && x.machines[id].closed }

// IsCurrent reports whether a running machine is recorded as it is now.
func (x *Index) IsCurrent(e Entry) bool {
	m := x.machines[e.ID]
	if m == nil {
		return false
	}
	digests := []string{e.digest()}
	if e.Hourly == nil { // a record with a price is as good
		e.Hourly = new(0.0)
		digests = append(digests, e.digest())
	}
	return m.closed || m.rolledUp.ID != "" && slices.Contains(digests, m.rolledUp.digest()) ||
		slices.ContainsFunc(m.keys, func(k logKey) bool { return slices.Contains(digests, k.digest) })
}

// Unclosed reads, by id, the entries that are not closed, except those that the caller has no use for.
func (x *Index) Unclosed(ctx context.Context, except func(id string) bool) (map[string]Entry, error) {
	r := x.ledger.newReader(quick)
	r.skipped = x.Skipped
	var keys []logKey
	for _, id := range slices.Sorted(maps.Keys(x.machines)) {
		m := x.machines[id]
		if m.closed || except(id) {
			continue
		}
		keys = append(keys, m.keys...)
		if m.rolledUp.ID != "" {
			r.open[id] = m.rolledUp
		}
	}
	err := r.fold(ctx, keys)
	x.Skipped = r.skipped
	return r.open, err
}
