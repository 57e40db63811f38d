package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/runnerctl/runnerctl/internal/input"
)

type newFile struct{ path, text string }

// writeAll writes all of the files or none. One that is there with other
// contents is replaced only by force.
func writeAll(files []newFile, force bool) error {
	var refusals []error
	undo := make([]func() error, len(files))
	for i, f := range files {
		old, err := input.File(f.path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			undo[i] = func() error { return os.Remove(f.path) }
		case err != nil:
			refusals = append(refusals, fmt.Errorf("%w: move it out of the way", err))
		case string(old) != f.text && !force:
			refusals = append(refusals, fmt.Errorf("%s exists: rename it, or pass --force to replace it", f.path))
		default:
			undo[i] = newFile{f.path, string(old)}.write
		}
	}
	if refusals != nil {
		return input.Mistake(errors.Join(append(refusals, errors.New("nothing was written"))...))
	}
	for i, f := range files {
		if err := f.write(); err != nil {
			for _, back := range undo[:i] {
				err = errors.Join(err, back())
			}
			return fmt.Errorf("cannot write %s, so the workflows are left as they were: %w", f.path, err)
		}
	}
	return nil
}

// write goes by a temporary file, so that a full disk leaves the old one whole.
func (f newFile) write() error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil {
		return err
	}
	temporary := f.path + ".new"
	out, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	_, err = out.WriteString(f.text)
	if err = errors.Join(err, out.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, f.path)
}
