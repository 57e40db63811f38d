package main

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pool"
	"github.com/runnerctl/runnerctl/runner"
)

// defaultBranch is where the action and --config-repo find the pools file, and the scripts that it names. A pull
// request controls any checkout, and must not choose settings that run with AWS credentials.
type defaultBranch struct {
	repo    runner.Scope
	fetch   func(file string) (string, error)
	fetched map[string]string // by path; a script in the defaults is asked for by every pool
}

// branchAt reads that commit or, with none, the latest.
func branchAt(ctx context.Context, github *runner.Client, repo runner.Scope, commit string) *defaultBranch {
	return &defaultBranch{repo: repo, fetched: map[string]string{}, fetch: func(file string) (string, error) { return github.FileText(ctx, repo, file, commit) }}
}

// fetchPools reads a file that names scripts a second time, at the latest commit, so that all come from that one.
func (f poolsFile) fetchPools(ctx context.Context, github *runner.Client, repo runner.Scope) ([]pool.Pool, error) {
	latest := branchAt(ctx, github, repo, "")
	pools, err := f.load(latest)
	if err != nil || len(latest.fetched) == 1 {
		return pools, err
	}
	commit, err := github.HeadCommit(ctx, repo)
	if err != nil {
		return nil, err
	}
	return f.load(branchAt(ctx, github, repo, commit))
}

func (b *defaultBranch) read(file string) (string, error) {
	file = path.Clean(file)
	if !fs.ValidPath(file) {
		return "", input.Mistakef("%s is read from the default branch: give its path from the top of the repository", file)
	}
	if text, known := b.fetched[file]; known {
		return text, nil
	}
	text, err := b.fetch(file)
	switch {
	case err == nil:
		b.fetched[file] = text
	case errors.Is(err, runner.ErrNotFound):
		err = input.Mistakef("the default branch has no %s: merge it first, and see that %s exists and the token has Contents: read there", file, b.repo.Name())
	case runner.IsDenied(err):
		err = input.Mistake(err)
	}
	return text, err
}

// inlineScript replaces the path of a pool's script with the script, so that its flag reads nothing from the disk.
func (b *defaultBranch) inlineScript(p pool.Pool) error {
	namedFile := func(script string) string {
		trimmed, _ := input.Script(script) // the flag reports what is no script
		return relativeScript.FindString(trimmed)
	}
	i := slices.IndexFunc(p.Settings, func(s pool.Setting) bool { return s.Key == "pre-runner-script" })
	if i < 0 || namedFile(p.Settings[i].Value) == "" {
		return nil
	}
	s := &p.Settings[i]
	script, err := b.read(namedFile(s.Value))
	if namedFile(script) != "" {
		err = input.Mistakef("%s only names another file: name that one here", s.Value)
	}
	if err != nil {
		return s.Errorf("%s: %w", s.Key, err)
	}
	s.Value = script
	return nil
}

// namesCheckoutFile reports whether a setting would have Terraform, or its override, come from the working directory.
func namesCheckoutFile(s pool.Setting) bool {
	file := strings.TrimSpace(s.Value)
	return !filepath.IsAbs(file) && (s.Key == "terraform-override" || s.Key == "terraform" && strings.ContainsAny(file, `/\`))
}
