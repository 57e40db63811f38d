package sandbox

import (
	"cmp"
	"path"
	"strings"
)

// A scope is a repository or an organization.
type scope struct {
	id          int64
	name        string // as first spelled
	formerNames []string
	runners     []*Runner
	byID        map[int64]*Runner
	byName      map[string]*Runner
	groups      []RunnerGroup
	public      bool
	runs        []*Run // oldest first
	workflows   []*workflow
	files       []*workflow   // those that are no workflow
	commits     [][]*workflow // the files as each commit has them

	settings settings
	apps     []*App // of an organization
}

// scope finds a scope, making it and its organization on first mention. The empty name is the default repository.
func (w *World) scope(name string) *scope {
	name = cmp.Or(name, w.opts.Repo)
	key := strings.ToLower(name)
	if s := w.scopes[key]; s != nil {
		return s
	}
	s := &scope{id: w.nextID(), name: name, byID: map[int64]*Runner{}, byName: map[string]*Runner{}}
	s.groups = []RunnerGroup{{id: 1, Name: "Default"}}
	w.scopes[key] = s
	if owner, _, ok := strings.Cut(name, "/"); ok {
		w.scope(owner)
	}
	return s
}

// AddScope makes a repository (acme/web) or an organization (acme) exist. Adding anything to one does that too.
func (w *World) AddScope(name string) {
	defer w.lock()()
	w.scope(name)
}

// MakePublic makes a repository public; they start private.
func (w *World) MakePublic(repo string) {
	defer w.lock()()
	w.scope(repo).public = true
}

// A Workflow is a file on a repository's default branch.
type Workflow struct {
	Repo    string
	Path    string // .github/workflows/gpu.yml
	Name    string // the file's, without its extension
	State   string // active; or disabled_inactivity, disabled_manually
	Content string
	Calls   []string // reusable workflows: acme/ci/.github/workflows/train.yml@v1
}

type workflow struct {
	Workflow
	id int64
}

// AddWorkflow adds a workflow, or replaces the one at its path, and returns its id.
func (w *World) AddWorkflow(spec Workflow) int64 {
	defer w.lock()()
	f := w.workflow(w.scope(spec.Repo), spec.Path)
	f.Name, f.State, f.Content = cmp.Or(spec.Name, f.Name), cmp.Or(spec.State, "active"), spec.Content
	f.Calls = spec.Calls
	return f.id
}

func (w *World) workflow(repo *scope, file string) *workflow {
	file = path.Base(cmp.Or(file, "gpu.yml"))
	for _, f := range repo.workflows {
		if path.Base(f.Path) == file {
			return f
		}
	}
	name := strings.TrimSuffix(file, path.Ext(file))
	f := &workflow{Workflow{Path: ".github/workflows/" + file, Name: name, State: "active"}, w.nextID()}
	repo.workflows = append(repo.workflows, f)
	return f
}
