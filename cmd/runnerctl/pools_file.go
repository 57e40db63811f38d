package main

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pool"
)

const defaultPoolsFile = ".github/runnerctl.yml"

// poolsFile is the setting that says where the pools are.
type poolsFile struct {
	path string
	text string // in place of a path, for a container that has no file
}

func (f *poolsFile) flags(flags *pflag.FlagSet) {
	kind[poolsFile]{name: "PATH", parse: pathOrText}.flag(flags, f, "config", defaultPoolsFile, "the pools file, or its text; the action reads it from the default branch")
}

// pathOrText leaves text untrimmed, since its first line's indentation counts.
func pathOrText(s string) (poolsFile, error) {
	trimmed, err := input.Script(s)
	if strings.Contains(trimmed, "\n") || strings.HasPrefix(trimmed, "pools:") || strings.HasPrefix(trimmed, "{") {
		return poolsFile{text: s}, err
	}
	return poolsFile{path: trimmed}, err
}

// read returns the file, and its name for errors.
func (f poolsFile) read(branch *defaultBranch) (name string, data []byte, err error) {
	switch {
	case f.text != "":
		return "--config", []byte(f.text), nil
	case branch != nil:
		text, err := branch.read(f.path)
		return f.path, []byte(text), err
	}
	data, err = input.File(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no pools file %s: run this at the top of the repository, pass --config, or write one with `runnerctl init --serve`", f.path)
	}
	if err != nil {
		return "", nil, input.Mistake(err)
	}
	return f.path, data, nil
}

// load reads and checks every pool, so that a mistake in one is found whichever is used. With no branch, it reads from the disk.
func (f poolsFile) load(branch *defaultBranch) ([]pool.Pool, error) {
	name, data, err := f.read(branch)
	if err != nil {
		return nil, err
	}
	pools, err := pool.Parse(name, data, poolKeys())
	mistakes := []error{err}
	for _, p := range pools {
		if branch != nil {
			if err := branch.inlineScript(p); err != nil {
				return nil, err
			}
		}
		_, more := readPool(p)
		mistakes = append(mistakes, more...)
	}
	if err := pool.Join(mistakes); err != nil {
		return nil, input.Mistake(err)
	}
	return pools, nil
}
