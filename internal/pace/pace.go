// Package pace runs calls a few at a time, and waits between them.
package pace

import (
	"context"
	"sync"
	"time"
)

// Width is how many calls run at once. GitHub allows 100 for all who share a token.
const Width = 24

// Each calls do for 0 to n-1, Width at a time, and waits for all.
func Each(n int, do func(i int)) {
	next := make(chan int)
	var workers sync.WaitGroup
	for range min(n, Width) {
		workers.Go(func() {
			for i := range next {
				do(i)
			}
		})
	}
	for i := range n {
		next <- i
	}
	close(next)
	workers.Wait()
}

// Pause waits for that long, or until ctx is done, and returns ctx's error.
func Pause(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err()
}
