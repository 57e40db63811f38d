package ledger

import (
	"maps"
	"sync"
	"time"
)

// cacheLife is how long an object stays in memory unused.
const cacheLife = 30 * time.Minute

// cache spares a long-lived process from reading an object twice. Objects never change, so none goes stale.
type cache[T any] struct {
	mu    sync.Mutex
	items map[string]cached[T]
	swept time.Time
}

type cached[T any] struct {
	value T
	used  time.Time
}

func (c *cache[T]) get(key string, read func() (T, error)) (T, error) {
	c.mu.Lock()
	item, found := c.items[key]
	c.mu.Unlock()
	if !found {
		var err error
		if item.value, err = read(); err != nil {
			return item.value, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	item.used = time.Now()
	if c.items == nil {
		c.items = map[string]cached[T]{}
	}
	c.items[key] = item
	if time.Since(c.swept) > cacheLife {
		maps.DeleteFunc(c.items, func(_ string, old cached[T]) bool { return time.Since(old.used) > cacheLife })
		c.swept = item.used
	}
	return item.value, nil
}
