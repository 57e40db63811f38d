// Package store keeps objects that are written once and never changed, in S3 or in a folder.
package store

import (
	"context"
	"errors"
	"io"
)

// MaxBytes bounds an object. A day of 100,000 machines fits.
const MaxBytes = 128 << 20

// The answers that a caller acts on. Any other error says what failed and how to mend it.
var (
	ErrExists   = errors.New("the object exists already")
	ErrNotFound = errors.New("there is no such object")
	ErrTooLarge = errors.New("the object is too large")
)

// Store is a place for objects. Keys are paths with slashes, relative to the place.
type Store interface {
	// Create writes the whole object or none of it. It returns ErrExists if the key is taken.
	Create(ctx context.Context, key string, data []byte) error
	Read(ctx context.Context, key string) ([]byte, error)
	// List returns, in order, the keys in a folder such as "log/" that sort after one text and before another.
	// An empty text sets no bound.
	List(ctx context.Context, folder, after, before string) ([]string, error)
	// String is the place as a user would give it.
	String() string
}

func readAll(r io.Reader, size int64) ([]byte, error) {
	if size > MaxBytes {
		return nil, ErrTooLarge
	}
	if size < 0 {
		return io.ReadAll(io.LimitReader(r, MaxBytes))
	}
	data := make([]byte, size)
	_, err := io.ReadFull(r, data)
	return data, err
}
