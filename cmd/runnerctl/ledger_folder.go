package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/internal/input"
)

// refuseShortLivedLedger returns an error for a folder that is lost with this job.
// Each job would find such a ledger empty, so a budget would never be reached.
func (s *ledgerSettings) refuseShortLivedLedger() error {
	if !s.hasLedger() || s.ledgerAt.Bucket != "" {
		return nil
	}
	mounts, _ := os.ReadFile("/proc/self/mounts") // other systems have none, and no folder counts as shared there
	if why := whyFolderIsLost(realPath(s.ledgerAt.Path), string(mounts)); why != "" {
		return input.Mistakef("--ledger: %q is a folder %s, so the next job would find it empty. Write s3://BUCKET/PREFIX", s.ledgerAt.Path, why)
	}
	return nil
}

// dropShortLivedLedger is for a command that ends machines. It goes on without the ledger, and returns the refusal when it is done.
func (s *ledgerSettings) dropShortLivedLedger() (refusal error) {
	if refusal = s.refuseShortLivedLedger(); refusal != nil {
		s.ledgerAt, s.budgetUSD = input.LedgerAddress{}, nil
	}
	return refusal
}

// whyFolderIsLost returns "" for a folder that may outlast the job, and outside a job.
func whyFolderIsLost(folder, mounts string) string {
	isIn := func(variable string) bool {
		return os.Getenv(variable) != "" && isInside(folder, realPath(os.Getenv(variable)))
	}
	switch {
	case os.Getenv("GITHUB_ACTIONS") != "true":
		return ""
	case isIn("RUNNER_TEMP"):
		return "in RUNNER_TEMP, which is emptied after each job"
	case isIn("GITHUB_WORKSPACE"):
		return "in the job's workspace, which each checkout cleans"
	case isOnNetwork(folder, mounts):
		return ""
	case os.Getenv("RUNNER_ENVIRONMENT") == "github-hosted":
		return "on a hosted runner, which is deleted after its job"
	case os.Getenv("RUNNERCTL_DEADLINE_FILE") != "":
		return "on a machine of runnerctl's, whose disks are deleted with it"
	}
	return ""
}

// isOnNetwork reads a table of mounts in Linux's format. FUSE is how buckets are mounted.
func isOnNetwork(folder, mounts string) bool {
	for line := range strings.Lines(mounts) {
		if fields := strings.Fields(line); len(fields) > 2 && isInside(folder, fields[1]) {
			kind, _, _ := strings.Cut(fields[2], ".")
			if slices.Contains([]string{"nfs", "nfs4", "cifs", "smb3", "lustre", "ceph", "fuse"}, kind) {
				return true
			}
		}
	}
	return false
}

func isInside(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

// realPath is absolute, and follows the links in as much of the path as exists.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}
