package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// admissionTimeout bounds the look at a group's rules, which a launch can do without.
const admissionTimeout = 5 * time.Second

// Admission says whether a group's runners get a run's jobs. GitHub itself never
// says: the runner idles and the job stays queued. Both fields are empty for yes.
type Admission struct {
	Excluded string // why they do not, naming the group and the fix
	Unknown  string // why it cannot be told
}

// GroupFor is Group, and also holds the run against the group's rules. A run
// with no ID stands for any run of its repository.
func (c *Client) GroupFor(ctx context.Context, org Scope, name string, run RunRef) (Group, Admission, error) {
	group, err := c.group(ctx, org, name)
	if err != nil || !org.Contains(run.Repo) {
		return group.Group, Admission{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, admissionTimeout)
	defer cancel()
	var (
		reads            sync.WaitGroup
		byRepo, workflow Admission
	)
	reads.Go(func() { byRepo = c.admitsRepository(ctx, org, group, run.Repo) })
	reads.Go(func() { workflow = c.admitsWorkflow(ctx, group, run) })
	reads.Wait()

	switch {
	case byRepo.Excluded != "":
		return group.Group, byRepo, nil
	case workflow.Excluded != "", byRepo.Unknown == "":
		return group.Group, workflow, nil
	}
	return group.Group, byRepo, nil
}

func (g groupRules) excludes(what, fix string) Admission {
	return Admission{Excluded: fmt.Sprintf("runner group %q %s: %s in the organization's Settings > Actions > Runner groups, "+
		"or pass another --runner-group, or --repo", g.Name, what, fix)}
}

func (g groupRules) unknown(subject, why string) Admission {
	return Admission{Unknown: fmt.Sprintf("cannot tell whether runner group %q takes the jobs of %s: %s", g.Name, subject, why)}
}

func (c *Client) admitsRepository(ctx context.Context, org Scope, g groupRules, scope Scope) Admission {
	takesPublic := g.AllowsPublic && g.Visibility != "private"
	if takesPublic && g.Visibility != "selected" {
		return Admission{}
	}
	var (
		reads    sync.WaitGroup
		selected Listing[repository]
		listErr  error
	)
	if g.Visibility == "selected" {
		reads.Go(func() { selected, listErr = c.groupRepositories(ctx, org, g.ID) })
	}
	repo, err := c.repository(ctx, scope)
	reads.Wait()

	switch {
	case err != nil: // then the list may leave it out only because the token cannot see it
		return g.unknown(scope.Name(), err.Error())
	case !repo.Private && !takesPublic:
		return g.excludes("excludes public repositories, and "+scope.Name()+" is public", "allow them")
	case g.Visibility != "selected", slices.ContainsFunc(selected.Items, func(r repository) bool { return r.ID == repo.ID }):
		return Admission{}
	case listErr != nil:
		return g.unknown(scope.Name(), listErr.Error())
	case !selected.Whole:
		return g.unknown(scope.Name(), "its repositories changed while they were listed")
	}
	return g.excludes("is for selected repositories, and "+scope.Name()+" is not one of them", "add it")
}

// runFiles are the workflow files that define a run's jobs.
type runFiles struct {
	RunDetails
	Called []struct {
		Path string `json:"path"` // OWNER/REPO/FILE@REF
		Ref  string `json:"ref"`
		SHA  string `json:"sha"`
	} `json:"referenced_workflows"`
}

// headEvents run the workflow file of the run's own branch or tag. A pull request, for one, does not.
var headEvents = []string{"push", "schedule", "workflow_dispatch"}

// admitsWorkflow accepts any of the run's files. GitHub goes by the file that
// defines the job, and the job that will ask for the runner is not listed yet.
func (c *Client) admitsWorkflow(ctx context.Context, g groupRules, run RunRef) Admission {
	if !g.RestrictedToWorkflows {
		return Admission{}
	}
	only := "is only for the workflows [" + strings.Join(g.Workflows, ", ") + "]"
	if run.ID == 0 {
		return g.unknown(run.Repo.Name(), "it "+only)
	}
	files, err := readRun[runFiles](ctx, c, run)
	if err != nil {
		return g.unknown("this workflow", err.Error())
	}
	own := run.Repo.Name() + "/" + files.Path
	// A workflow that a ruleset requires lives in another repository, and has a path of another form.
	sure := strings.HasPrefix(files.Path, ".github/workflows/") && !strings.Contains(files.Path, "@")
	for _, entry := range g.Workflows {
		file, pin, _ := strings.Cut(entry, "@")
		sure = sure && !strings.Contains(entry, "*")
		if strings.EqualFold(file, own) {
			if pinnedTo(pin, files.Branch, files.Commit) && slices.Contains(headEvents, files.Event) {
				return Admission{}
			}
			sure = sure && slices.Contains(headEvents, files.Event)
		}
		for _, called := range files.Called {
			if calledFile, ref, _ := strings.Cut(called.Path, "@"); strings.EqualFold(file, calledFile) {
				if pinnedTo(pin, ref, called.Ref, called.SHA) {
					return Admission{}
				}
				sure = false // the two pins may be names of one commit
			}
		}
	}
	if !sure {
		return g.unknown("this workflow", "it "+only)
	}
	return g.excludes(only+", and this run is of "+own+"@"+files.Branch, "add the workflow")
}

// pinnedTo reports whether the pin is one of the refs, with or without refs/heads/ or refs/tags/.
func pinnedTo(pin string, refs ...string) bool {
	short := func(ref string) string {
		return strings.TrimPrefix(strings.TrimPrefix(ref, "refs/heads/"), "refs/tags/")
	}
	return slices.ContainsFunc(refs, func(ref string) bool { return short(ref) == short(pin) })
}
