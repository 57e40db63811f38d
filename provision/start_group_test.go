package provision

import (
	"fmt"
	"testing"

	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	ownWorkflow    = "acme/ml/.github/workflows/gpu.yml"
	calledWorkflow = "acme/ci/.github/workflows/train.yml"
)

// inGroup makes the launch one for the organization, into that group, from a new run of acme/ml.
func (r *rig) inGroup(group sandbox.RunnerGroup, spec sandbox.RunSpec) *sandbox.Run {
	r.opts.Scope, r.opts.RunnerGroup = runner.NewScope("github.com", "acme", ""), group.Name
	if group.Name == "" {
		group.Name = "Default"
	}
	r.AddRunnerGroup("acme", group)
	run := r.AddRun(spec)
	r.inRun(run, "start")
	return run
}

func otherRepos(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("acme/other-", i))
	}
	return names
}

func TestARunnerGroupThatExcludesTheRunIsRefusedByName(t *testing.T) {
	type group = sandbox.RunnerGroup
	for name, c := range map[string]struct {
		group  group
		public bool
		says   string // empty where the job must get the machine
	}{
		"the default group, and a private repository": {},
		"the default group, and a public one":         {public: true, says: `"Default" excludes public repositories, and acme/ml is public`},
		"a group that allows public ones":             {group: group{Name: "GPU", AllowsPublic: true}, public: true},
		"a group for private ones":                    {group: group{Name: "GPU", AllowsPublic: true, PrivateOnly: true}, public: true, says: `"GPU" excludes public`},

		"other repositories":             {group: group{Name: "GPU", Repos: otherRepos(120)}, says: `"GPU" is for selected repositories, and acme/ml is not`},
		"no repository":                  {group: group{Repos: []string{}}, says: `"Default" is for selected repositories`},
		"the repository, on a late page": {group: group{Name: "GPU", Repos: append(otherRepos(120), "acme/ml")}},
		"the repository, but public":     {group: group{Name: "GPU", Repos: []string{"acme/ml"}}, public: true, says: "excludes public"},

		"another workflow":             {group: group{Name: "GPU", Workflows: []string{calledWorkflow + "@v1"}}, says: "this run is of " + ownWorkflow + "@main"},
		"no workflow":                  {group: group{Name: "GPU", Workflows: []string{}}, says: `"GPU" is only for the workflows []`},
		"the workflow, on a release":   {group: group{Name: "GPU", Workflows: []string{ownWorkflow + "@refs/heads/release"}}, says: "@refs/heads/release], and this run"},
		"the workflow":                 {group: group{Name: "GPU", Workflows: []string{calledWorkflow + "@v1", ownWorkflow + "@refs/heads/main"}}},
		"the workflow, by a short ref": {group: group{Name: "GPU", Workflows: []string{ownWorkflow + "@main"}}},
	} {
		t.Run(name, func(t *testing.T) {
			inSandbox(t, func(t *testing.T, r *rig) {
				run := r.inGroup(c.group, sandbox.RunSpec{})
				if c.public {
					r.MakePublic("acme/ml")
				}
				if c.says != "" {
					r.refuse(c.says, "--runner-group")
					return
				}
				run.AddJob(sandbox.JobSpec{Name: "train", Labels: []string{r.succeed().Label}})
				wantSame(t, "jobs started", len(r.Dispatch()), 1)
				wantSame(t, "warned", r.said(progress.Warning, "runner group"), false)
			})
		})
	}
}

func TestARunnerGroupIsNotRefusedWhereItCannotBeTold(t *testing.T) {
	fail := func(op string) func(*rig) {
		return func(r *rig) { r.Inject(sandbox.Match{Op: op}, sandbox.Fault{Status: 403}) }
	}
	otherRepo := sandbox.RunnerGroup{Name: "GPU", Repos: otherRepos(1)}
	workflow := func(entry string) sandbox.RunnerGroup {
		return sandbox.RunnerGroup{Name: "GPU", Workflows: []string{entry}}
	}
	const unknown = `cannot tell whether runner group "GPU"`
	for name, c := range map[string]struct {
		group   sandbox.RunnerGroup
		event   string
		arrange func(*rig)
		warning string
	}{
		"its repositories cannot be listed": {otherRepo, "", fail("ListGroupRepositories"), unknown},
		"the repository cannot be read":     {otherRepo, "", fail("GetRepository"), unknown},
		"the run cannot be read":            {workflow(calledWorkflow + "@v1"), "", fail("GetRun"), unknown},
		"a pull request":                    {workflow(ownWorkflow + "@refs/heads/release"), "pull_request", func(*rig) {}, unknown},
		"a pattern":                         {workflow(ownWorkflow + "@refs/heads/*"), "", func(*rig) {}, unknown},
		"a label that others may ask for":   {otherRepo, "", func(r *rig) { r.opts.Label = "gpu" }, `only other workflows can use the machine, since runner group "GPU"`},
	} {
		t.Run(name, func(t *testing.T) {
			inSandbox(t, func(_ *testing.T, r *rig) {
				r.inGroup(c.group, sandbox.RunSpec{Event: c.event})
				c.arrange(r)
				r.launch()
				r.wantSaid(progress.Warning, c.warning)
			})
		})
	}
}

func TestOutsideAWorkflowAnyRunnerGroupServes(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.inGroup(sandbox.RunnerGroup{Name: "GPU", Repos: otherRepos(1), Workflows: []string{}}, sandbox.RunSpec{})
		r.opts.Workflow = launch.Workflow{}
		r.launch()
		wantSame(t, "warned", r.said(progress.Warning, "runner group"), false)
	})
}

func TestRetriesWarnOfATokenThatCannotReadAnnotations(t *testing.T) {
	for _, c := range []struct {
		retries int
		checks  sandbox.Access
		warned  bool
	}{{2, sandbox.NoAccess, true}, {2, sandbox.Read, false}, {0, sandbox.NoAccess, false}} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.inRun(r.AddRun(sandbox.RunSpec{}), "start")
			r.Grant(sandbox.Checks, c.checks)
			r.opts.Retries = c.retries
			r.launch()
			wantSame(t, fmt.Sprint(c), r.said(progress.Warning, "cannot see a plain `exit 75`"), c.warned)
		})
	}
}

func TestARunnerGroupGoesByTheWorkflowThatARunCalls(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.AddWorkflow(sandbox.Workflow{Repo: "acme/ml", Path: ".github/workflows/gpu.yml", Calls: []string{calledWorkflow + "@v1"}})
		run := r.inGroup(sandbox.RunnerGroup{Name: "GPU", Workflows: []string{calledWorkflow + "@v1"}}, sandbox.RunSpec{})
		run.AddJob(sandbox.JobSpec{Name: "train", Labels: []string{r.succeed().Label}})
		wantSame(t, "jobs started", len(r.Dispatch()), 1)
		wantSame(t, "warned", r.said(progress.Warning, "runner group"), false)
	})
}
