package main

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
)

// A release build sets these with -X. repository is the one that built it, as OWNER/NAME.
var version, commit, repository string

// releasedAction returns this release's action, or "" in a build from source. A prerelease does not move its major tag.
func releasedAction() string {
	major, _, _ := strings.Cut(version, ".")
	if repository == "" || version == "" {
		return ""
	}
	return repository + "@" + lo.Ternary(strings.Contains(version, "-"), version, major)
}

var releaseTag = regexp.MustCompile(`^v\d+(\.\d+\.\d+(-[\w.-]+)?)?$`)

// imageOf returns the image that was released with an action, or "" for a branch or a commit.
func imageOf(action string) string {
	repo, ref, _ := strings.Cut(action, "@")
	if action != "" && action == releasedAction() {
		ref = version
	}
	return lo.Ternary(releaseTag.MatchString(ref), "ghcr.io/"+strings.ToLower(repo)+":"+ref, "")
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Fprintln(a.stdout, "runnerctl", versionText()) },
	}
}

// versionText is "VERSION (COMMIT)". The action's installer reads it to see
// whether a binary matches the ref that the workflow asked for.
func versionText() string {
	var built, revision string
	if info, ok := debug.ReadBuildInfo(); ok {
		if info.Main.Version != "(devel)" {
			built = info.Main.Version
		}
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				revision = s.Value
			}
		}
	}
	return fmt.Sprintf("%s (%s)", cmp.Or(version, built, "devel"), cmp.Or(commit, revision, "unknown"))
}
