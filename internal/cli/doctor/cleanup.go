package doctor

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/examples"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	cleanupCheck  = "cleanup workflow"
	coverageCheck = "cleanup coverage"

	// lately allows for a daily schedule that GitHub starts late.
	lately = 26 * time.Hour
)

// cleanup finds the workflows that reconcile by reading them or, failing that,
// by the name that init gives.
func (o Options) cleanup(ctx context.Context, workflows []runner.Workflow) []Check {
	workflows = slices.DeleteFunc(workflows, func(w runner.Workflow) bool { return path.Dir(w.Path) != ".github/workflows" })
	texts, errs := make([]string, len(workflows)), make([]error, len(workflows))
	pace.Each(len(workflows), func(i int) { texts[i], errs[i] = o.GitHub.FileText(ctx, o.Repo, workflows[i].Path, "") })

	var (
		checks []Check
		passes []pass
		unread error
	)
	for i, w := range workflows {
		if errors.Is(errs[i], runner.ErrNotFound) {
			continue // it is not on the default branch, the only one whose schedules run
		}
		unread = cmp.Or(unread, errs[i])
		file := readWorkflow(texts[i])
		if found := file.passes(); len(found) > 0 {
			checks, passes = append(checks, o.liveness(ctx, w, file.scheduled())), append(passes, found...)
		} else if errs[i] != nil && path.Base(w.Path) == examples.CleanupFile {
			checks = append(checks, o.liveness(ctx, w, true))
		}
	}
	switch {
	case checks == nil && unread != nil:
		return []Check{Unchecked.of(cleanupCheck, "none is named %s, and the others are unread: %v", examples.CleanupFile, unread)}
	case checks == nil:
		return []Check{Warning.of(cleanupCheck, "no workflow of %s runs reconcile. Unless something else does, a hung machine is not ended early: "+
			"run `runnerctl init`, and push the result to the default branch", o.Repo.Name())}
	}
	coverage := o.coverage(passes)
	if unread != nil && coverage.Status != OK {
		coverage = Unchecked.of(coverageCheck, "%v", unread)
	}
	return append(checks, coverage)
}

func (o Options) liveness(ctx context.Context, w runner.Workflow, scheduled bool) Check {
	name := path.Base(w.Path)
	gh := func(verb string) string {
		return "`gh workflow " + verb + " " + name + " --repo " + o.Repo.Name() + "`"
	}
	switch w.State {
	case "active":
	case "disabled_inactivity":
		return Failed.of(cleanupCheck, "GitHub turned %s off after 60 days without activity in the repository: run %s", name, gh("enable"))
	default:
		return Failed.of(cleanupCheck, "%s is turned off (%s): run %s", name, w.State, gh("enable"))
	}
	if !scheduled {
		return Warning.of(cleanupCheck, "%s has no schedule: add one under `on`, as `runnerctl init` does", name)
	}
	last, err := o.GitHub.LastRun(ctx, o.Repo, w)
	switch age := time.Since(last.Updated); {
	case err != nil:
		return Unchecked.of(cleanupCheck, "%s is enabled, but: %v", name, err)
	case last.Updated.IsZero():
		return Warning.of(cleanupCheck, "%s is enabled, but has not run yet: try it with %s", name, gh("run"))
	case age > lately:
		return Failed.of(cleanupCheck, "%s last ran %s ago: check its schedule, and try it with %s", name, report.Span(age), gh("run"))
	case last.Conclusion != runner.Success:
		return Warning.of(cleanupCheck, "the last run of %s ended as %s: see %s", name, last.Conclusion, last.URL)
	default:
		return OK.of(cleanupCheck, "%s is enabled, and passed %s ago", name, report.Span(age))
	}
}

// coverage checks that some pass looks where this launch puts its machines.
func (o Options) coverage(passes []pass) Check {
	if len(o.Regions) == 0 {
		return notReached("a region", coverageCheck)[0]
	}
	missed := slices.DeleteFunc(slices.Clone(o.Regions), func(region string) bool {
		return slices.ContainsFunc(passes, func(p pass) bool { return p.covers(o.Scope, o.Repo, region) })
	})
	switch {
	case len(missed) == 0:
		return OK.of(coverageCheck, "it looks after %s in %s", o.Scope.Name(), strings.Join(o.Regions, ", "))
	case slices.ContainsFunc(passes, func(p pass) bool { return p.opaque }):
		return Unchecked.of(coverageCheck, "its settings come from a script, an expression or the environment: see that they cover %s in %s",
			o.Scope.Name(), strings.Join(missed, ", "))
	}
	input := "repo"
	if o.Scope.IsOrg() {
		input = "org"
	}
	return Failed.of(coverageCheck, "nothing looks after %s in %s: give the reconcile step `%s: %[1]s` and `region: %[4]s`",
		o.Scope.Name(), strings.Join(missed, ", "), input, strings.Join(o.Regions, ","))
}
