package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Folder is a Store on a disk, which several processes can share.
type Folder struct {
	Path string
	// MustExist makes a missing folder an error. Otherwise it is an empty store, which the first write makes.
	MustExist bool
}

func (f Folder) String() string { return f.Path }

// Create implements Store.
func (f Folder) Create(ctx context.Context, key string, data []byte) error {
	_, err := unlessDone(ctx, func() (struct{}, error) { return struct{}{}, create(f.pathOf(key), data) })
	return f.explain("write to", err)
}

// create links a finished file into place, so that a writer that is killed leaves no half of an object.
func create(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	draft := filepath.Join(filepath.Dir(path), ".draft-"+rand.Text())
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if os.Link(draft, path) == nil {
		return nil
	}
	if _, err := os.Lstat(path); err == nil {
		return ErrExists
	}
	return os.Rename(draft, path) // some network and container mounts have no hard links
}

// Read implements Store.
func (f Folder) Read(ctx context.Context, key string) ([]byte, error) {
	data, err := unlessDone(ctx, func() ([]byte, error) {
		file, err := os.Open(f.pathOf(key))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, ErrNotFound
		} else if err != nil {
			return nil, err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		return readAll(file, info.Size())
	})
	return data, f.explain("read", err)
}

// List implements Store. It leaves out hidden files, such as drafts.
func (f Folder) List(ctx context.Context, folder, after, before string) ([]string, error) {
	keys, err := unlessDone(ctx, func() ([]string, error) {
		if _, err := os.Stat(f.Path); f.MustExist && errors.Is(err, fs.ErrNotExist) {
			return nil, errors.New("there is no such folder. Check the path: `start` and `reconcile` make it when they first write")
		}
		return f.walk(folder, after, before)
	})
	slices.Sort(keys)
	return keys, f.explain("list", err)
}

func (f Folder) walk(folder, after, before string) (keys []string, err error) {
	items, err := os.ReadDir(f.pathOf(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, item := range items {
		switch key := folder + item.Name(); {
		case strings.HasPrefix(item.Name(), "."), before != "" && key >= before:
		case item.IsDir() && (key+"/" > after || strings.HasPrefix(after, key+"/")):
			inner, err := f.walk(key+"/", after, before)
			if err != nil {
				return nil, err
			}
			keys = append(keys, inner...)
		case item.Type().IsRegular() && key > after:
			keys = append(keys, key)
		}
	}
	return keys, err
}

func (f Folder) pathOf(key string) string { return filepath.Join(f.Path, filepath.FromSlash(key)) }

// explain leaves out the object's name, so that one cause gives one message.
func (f Folder) explain(doing string, err error) error {
	if err == nil || errors.Is(err, ErrExists) || errors.Is(err, ErrNotFound) || errors.Is(err, ErrTooLarge) {
		return err
	}
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = onPath.Err
	}
	return fmt.Errorf("cannot %s the ledger %s: %w", doing, f.Path, err)
}

// unlessDone stops waiting when ctx ends, since a call to a network mount can hang for good.
func unlessDone[T any](ctx context.Context, call func() (T, error)) (none T, err error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
