package runner

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyRepliesThatAreStillAskedForAreKept(t *testing.T) {
	for _, interval := range []time.Duration{time.Minute, 5 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			var cache revalidator
			cache.store("an ended run", &storedReply{})
			cache.store("the jobs", &storedReply{})
			for began := time.Now(); time.Since(began) < 10*time.Hour; {
				time.Sleep(interval)
				cache.store("the runners", &storedReply{})
				if cache.load("the jobs") == nil {
					t.Fatalf("a reply that is asked for every %v was dropped", interval)
				}
				cache.store("the jobs", &storedReply{})
			}
			if cache.load("an ended run") != nil {
				t.Errorf("with a pass every %v, a reply is kept that nobody has asked for", interval)
			}
		})
	}
}
