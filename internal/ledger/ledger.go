// Package ledger remembers what each machine cost, after EC2 has forgotten it. docs/costs.md describes the format.
//
// Every object is written once and never changed, so any number of writers can run at once or be killed anywhere:
//
//	log/2026-11-03/ID.KIND.json   all that one writer knew of one machine, under the day of writing
//	days/2026-11-03.json          the roll-up of a finished day of the log; a reader can do without it
//	notices/...                   what has been announced
//	bundles/RANDOM.gz             the part of a machine's boot that did not fit in its user data
//
// Readers merge a machine's objects by its id, so a repeat is harmless. Nothing here ends a machine.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/sync/errgroup"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger/store"
)

// Schema is the format that this version writes. Once released, every later version reads it.
const Schema = 1

// Ledger is safe for concurrent use.
type Ledger struct {
	store   store.Store
	entries cache[Entry]
	rollups cache[*rollup]
	bundle  atomic.Pointer[uploadedBundle]
}

// Options configures Open. The zero value suits a writer.
type Options struct {
	// AWS replaces the SDK's default chain of variables, files and roles.
	AWS *aws.Config
	// MustExist makes a missing folder an error, as a missing bucket always is.
	MustExist bool
}

// Open makes no call, and writes nothing.
func Open(ctx context.Context, at input.LedgerAddress, opts Options) (*Ledger, error) {
	if at.Bucket == "" {
		return New(store.Folder{Path: at.Path, MustExist: opts.MustExist}), nil
	}
	s, err := store.NewS3(ctx, opts.AWS, at.Bucket, at.Path)
	if err != nil {
		return nil, err
	}
	return New(s), nil
}

// New returns the ledger in a store.
func New(s store.Store) *Ledger { return &Ledger{store: s} }

func (l *Ledger) String() string { return l.store.String() }

// Skipped is an object that cannot be used. It never hides the others.
type Skipped struct {
	Key string `json:"key"`
	Why string `json:"why"`
}

func (s *Skipped) Error() string {
	return fmt.Sprintf("the ledger's object %s is skipped: %s", s.Key, s.Why)
}

// create treats an object that is there already as written.
func (l *Ledger) create(ctx context.Context, key string, data []byte) error {
	if err := l.store.Create(ctx, key, data); !errors.Is(err, store.ErrExists) {
		return err
	}
	return nil
}

// inParallel calls do for 0 to n-1, and begins no call after the first failure, since the rest would fail alike.
// Calls under way may finish: an abandoned write could still take effect, after its writer had returned.
func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, failure := errgroup.WithContext(context.Background())
	group.SetLimit(store.Width)
	for i := range n {
		group.Go(func() error {
			if err := failure.Err(); err != nil {
				return err // Wait gives the first failure instead
			}
			return do(ctx, i)
		})
	}
	return group.Wait()
}
