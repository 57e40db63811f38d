package setup

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func storeIn(b *s3.Bucket) *store {
	return newStore(&bucket{name: s3.Name, owner: s3.Owner, aws: *b.Config(), exists: true})
}

func silent(string, ...any) {}

func TestOneRunHasTheLockUntilItEndsOrFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := s3.New(s3.Options{})
		first := storeIn(b)
		held, unlock, err := first.lock(t.Context(), "first", silent)
		check(t, err)
		b.Inject(s3.Put, s3.Fault{LoseReply: true, Times: 5})
		time.Sleep(time.Hour)
		_, _, err = storeIn(b).lock(t.Context(), "second", silent)
		wantError(t, err, "first is running")
		check(t, held.Err())
		unlock()

		began, killed := time.Now(), storeIn(b)
		_, _, err = killed.lock(t.Context(), "killed", silent)
		check(t, err)
		killed.stopRenewal()
		held, unlock, err = storeIn(b).lock(t.Context(), "third", silent)
		check(t, err)
		if waited := time.Since(began); waited != abandonedAfter {
			t.Errorf("a free lock and an abandoned one took %s", waited)
		}

		b.Set(lockKey, []byte("fourth\n"))
		time.Sleep(2 * renewEvery)
		unlock()
		if !errors.Is(context.Cause(held), errLockLost) || string(b.Objects()[lockKey]) != "fourth\n" {
			t.Errorf("the run that lost the lock has %v, and the lock %q", context.Cause(held), b.Objects()[lockKey])
		}
	})
}

func TestAWriteNeedsTheObjectAsItWasSeenAndTheRightOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := s3.New(s3.Options{})
		ours, stale, misled := storeIn(b), storeIn(b), storeIn(b)
		b.Inject(s3.Put, s3.Fault{LoseReply: true, Times: 1})
		check(t, ours.put(t.Context(), recordKey, []byte("1")))
		wantError(t, stale.put(t.Context(), recordKey, []byte("blind")), errChanged.Error())
		_, err := stale.get(t.Context(), recordKey)
		check(t, err)
		check(t, ours.put(t.Context(), recordKey, []byte("2")))
		wantError(t, stale.put(t.Context(), recordKey, []byte("late")), errChanged.Error())

		misled.owner = "999999999999"
		_, err = misled.get(t.Context(), recordKey)
		wantError(t, err, "cannot read")
		wantError(t, misled.put(t.Context(), setupStateKey, []byte("state")), "cannot write")
		if objects := b.Objects(); len(objects) != 1 || string(objects[recordKey]) != "2" {
			t.Errorf("the bucket has %q", objects)
		}
	})
}

func TestTheBucketIsFoundInAnyRegion(t *testing.T) {
	b := s3.New(s3.Options{Region: "eu-west-1"})
	b.Set(recordKey, []byte("a colleague's"))
	found, absent := newStore(&bucket{name: s3.Name, owner: s3.Owner, aws: *b.Config()}), &bucket{name: "absent", owner: s3.Owner, aws: *b.Config()}
	check(t, errors.Join(found.find(t.Context()), absent.find(t.Context())))
	if data, err := found.get(t.Context(), recordKey); string(data) != "a colleague's" || absent.exists {
		t.Errorf("got %q and %v; the absent bucket exists: %t", data, err, absent.exists)
	}
}
