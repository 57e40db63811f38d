package pace

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// Recent shares the answer to a question, or its failure, among all who ask within a short time. The zero Recent is ready for use.
type Recent[K comparable, V any] struct{ answers sync.Map }

type recentAnswer[V any] struct {
	turn  *semaphore.Weighted // guards the rest, and lets a waiting caller give up
	asked time.Time
	value V
	err   error
}

// Get calls ask unless its answer for the key is younger than maxAge.
func (r *Recent[K, V]) Get(ctx context.Context, key K, maxAge time.Duration, ask func() (V, error)) (value V, err error) {
	stored, _ := r.answers.LoadOrStore(key, &recentAnswer[V]{turn: semaphore.NewWeighted(1)})
	a := stored.(*recentAnswer[V])
	if err := a.turn.Acquire(ctx, 1); err != nil {
		return value, err
	}
	defer a.turn.Release(1)
	if time.Since(a.asked) < maxAge {
		return a.value, a.err
	}
	if value, err = ask(); ctx.Err() == nil { // one caller's giving up is no answer for the others
		a.asked, a.value, a.err = time.Now(), value, err
	}
	return value, err
}
