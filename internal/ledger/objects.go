package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger/store"
)

// Record writes an object of one kind for each entry. A repeat changes nothing.
func (l *Ledger) Record(ctx context.Context, now time.Time, kind Kind, entries ...Entry) error {
	return inParallel(ctx, len(entries), func(ctx context.Context, i int) error {
		e := entries[i]
		e.Schema, e.Recorded = Schema, now.UTC().Truncate(time.Millisecond)
		if e.End == nil {
			e.Alive = cmp.Or(e.Alive, e.Stopped, now).UTC().Truncate(time.Second)
		}
		data, err := json.Marshal(e)
		if err != nil {
			return fmt.Errorf("cannot record %s in the ledger: %w", e.ID, err)
		}
		return l.create(ctx, e.key(kind), append(data, '\n'))
	})
}

// readObject decodes one object. Its error is store.ErrNotFound, a *Skipped, or a failure of the store.
func readObject[T any](ctx context.Context, l *Ledger, key string, check func(*T) error) (object T, err error) {
	data, err := l.store.Read(ctx, key)
	if errors.Is(err, store.ErrTooLarge) {
		return object, &Skipped{key, "it is too large"}
	} else if err != nil {
		return object, err
	}
	if err = json.Unmarshal(data, &object); err != nil {
		err = errors.New("it is not JSON of the ledger's format")
	} else if err = check(&object); err == nil {
		return object, nil
	}
	var head struct{ Schema int }
	if json.Unmarshal(data, &head) == nil && head.Schema > Schema {
		err = fmt.Errorf("it is in format %d, which needs a later runnerctl", head.Schema)
	}
	return object, &Skipped{key, err.Error()}
}

func (l *Ledger) readEntry(ctx context.Context, key logKey) (Entry, error) {
	return readObject(ctx, l, key.text, func(e *Entry) error {
		if err := e.check(); err != nil {
			return err
		}
		if e.ID != key.id || key.kind == Closed && e.End == nil {
			return errors.New("its contents do not fit its name")
		}
		if e.End != nil && e.End.Console != nil && len(e.End.Console.Lines) > 0 {
			e.End.Console.LinesIn = key.text
		}
		return nil
	})
}

// check refuses what would spoil a sum.
func (e *Entry) check() error {
	absurd := func(price *float64) bool { return price != nil && (*price < 0 || *price > input.MaxPrice) }
	switch {
	case e.Schema != Schema:
		return errors.New(`it lacks "schema": 1`)
	case e.ID == "" || e.Launched.Unix() <= 0:
		return errors.New("it lacks an id or a time of launch")
	case e.End != nil && e.End.At.Before(e.Launched.Add(-time.Hour)):
		return errors.New("it ends before its launch")
	case slices.ContainsFunc([]*float64{e.Hourly, e.OnDemand, e.Disk, e.Address}, absurd):
		return errors.New("it has an impossible price")
	}
	return nil
}
