package doctor

import (
	"context"
	"errors"

	"github.com/runnerctl/runnerctl/runner"
)

const (
	runnersCheck      = "runners: write"
	actionsReadCheck  = "Actions: read"
	actionsWriteCheck = "Actions: write"
	checksReadCheck   = "Checks: read"
	groupCheck        = "runner group"
)

// runners gives a first check that is OK only if the scope's runners can be managed.
func (o Options) runners(ctx context.Context) []Check {
	var missing []Check
	if o.ScopeErr != nil {
		missing = append(missing, Failed.of("repository", "%v", o.ScopeErr))
	}
	if o.GitHubErr != nil {
		missing = append(missing, Failed.of("GitHub access", "%v", o.GitHubErr))
	}
	if missing != nil {
		return append(missing, notReached("access to GitHub", runnersCheck)...)
	}
	// The one write that changes nothing: the token is dropped here, and expires in an hour.
	if _, err := o.GitHub.RegistrationToken(ctx, o.Scope); err != nil {
		return []Check{Failed.of(runnersCheck, "%v", err)}
	}
	return append([]Check{OK.of(runnersCheck, "can register runners in %s", o.Scope)}, o.group(ctx)...)
}

// group checks that the organization's runner group admits the current
// repository. In a workflow, start's own checks do that for the run.
func (o Options) group(ctx context.Context) []Check {
	switch {
	case !o.Scope.IsOrg() || o.Scope.Contains(o.Workflow.Run.Repo):
		return nil
	case o.Repo == runner.Scope{}:
		return notReached("a repository of "+o.Scope.Name()+": run this in a clone of one", groupCheck)
	}
	group, admission, err := o.GitHub.GroupFor(ctx, o.Scope, o.RunnerGroup, runner.RunRef{Repo: o.Repo})
	switch _, unknown := errors.AsType[*runner.UnknownGroupError](err); {
	case unknown:
		return []Check{Failed.of(groupCheck, "%v", err)}
	case err != nil:
		return []Check{Unchecked.of(groupCheck, "%v", err)}
	case admission.Excluded != "" && o.Label == "" && len(o.ExtraLabels) == 0:
		return []Check{Failed.of(groupCheck, "%s", admission.Excluded)}
	case admission.Excluded != "": // the machine may be meant for another repository
		return []Check{Warning.of(groupCheck, "%s", admission.Excluded)}
	case admission.Unknown != "":
		return []Check{Unchecked.of(groupCheck, "%s", admission.Unknown)}
	}
	return []Check{OK.of(groupCheck, "%q takes the jobs of %s", group.Name, o.Repo.Name())}
}

// repository checks what is needed of the repository that has the workflows.
func (o Options) repository(ctx context.Context) (permissions, cleanup []Check) {
	unreached := func(need string) ([]Check, []Check) {
		return notReached(need, actionsReadCheck, actionsWriteCheck, checksReadCheck), notReached(need, cleanupCheck)
	}
	switch {
	case o.ScopeErr != nil || o.GitHubErr != nil:
		return unreached("access to GitHub")
	case o.Repo == runner.Scope{}:
		return unreached("a repository of " + o.Scope.Name() + ": run this in a clone of one")
	}
	workflows, err := o.GitHub.Workflows(ctx, o.Repo)
	if err != nil {
		permissions, cleanup = unreached(actionsReadCheck)
		permissions[0] = Failed.of(actionsReadCheck, "clean-up cannot see jobs, and so ends only overdue machines: %v", err)
		return permissions, cleanup
	}

	// No run or job has the id 0. GitHub checks the permission first, and the
	// repository is known to be readable, so a 404 means that the token has the permission.
	cancelErr := o.GitHub.Cancel(ctx, runner.RunRef{Repo: o.Repo})
	_, causeErr := o.GitHub.Annotations(ctx, o.Repo, runner.Job{})
	return []Check{
		OK.of(actionsReadCheck, "can see the runs and jobs of %s", o.Repo.Name()),
		optional(actionsWriteCheck, cancelErr, o.Retries > 0, "--retries and --rescue", `Give the token or App "Actions: write".`),
		optional(checksReadCheck, causeErr, false, "--retries and --on-oom, which ask why a job failed", runner.WithoutAnnotations),
	}, o.cleanup(ctx, workflows)
}

func optional(name string, probe error, needed bool, purpose, fix string) Check {
	switch {
	case probe == nil || errors.Is(probe, runner.ErrNotFound):
		return OK.of(name, "optional, for %s", purpose)
	case !runner.IsDenied(probe):
		return Unchecked.of(name, "%v", probe)
	case needed:
		return Failed.of(name, "missing, and these settings need it for %s. %s", purpose, fix)
	}
	return Warning.of(name, "missing, but needed only for %s. %s", purpose, fix)
}
