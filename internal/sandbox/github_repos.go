package sandbox

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
)

type repoJSON struct {
	ID            int64           `json:"id"`
	Name          string          `json:"name"`
	FullName      string          `json:"full_name"`
	Owner         ownerJSON       `json:"owner"`
	Private       bool            `json:"private"`
	Visibility    string          `json:"visibility"`
	DefaultBranch string          `json:"default_branch"`
	HTMLURL       string          `json:"html_url"`
	Permissions   map[string]bool `json:"permissions"`
}

type ownerJSON struct {
	accountJSON
	ID   int64             `json:"id"`
	Plan map[string]string `json:"plan,omitempty"`
}

func (c *githubCall) renderRepo(s *scope) repoJSON {
	owner, name, _ := strings.Cut(s.name, "/")
	visibility := "private"
	if s.public {
		visibility = "public"
	}
	isAdmin := min(c.w.tokens[c.Caller].grants.level(Administration), c.w.grants.level(Administration)) == Write
	return repoJSON{
		s.id, name, s.name, ownerJSON{accountJSON: accountJSON{owner, "Organization"}, ID: c.w.scope(owner).id},
		!s.public, visibility, "main", c.w.opts.ServerURL + "/" + s.name, map[string]bool{"admin": isAdmin},
	}
}

func (c *githubCall) getRepository() reply { return jsonReply(http.StatusOK, c.renderRepo(c.scope)) }

func (c *githubCall) getOrganization() reply {
	return jsonReply(http.StatusOK, ownerJSON{accountJSON{c.scope.name, "Organization"}, c.scope.id, map[string]string{"name": cmp.Or(c.scope.settings.plan, "team")}})
}

func (c *githubCall) listRepositories() reply {
	var repos []*scope
	for _, key := range slices.Sorted(maps.Keys(c.w.scopes)) {
		if strings.HasPrefix(key, c.Scope+"/") {
			repos = append(repos, c.w.scopes[key])
		}
	}
	return listPage(c, "", len(repos), repos, c.renderRepo)
}

type workflowJSON struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Path  string `json:"path"`
	State string `json:"state"`
}

func (f *workflow) render() workflowJSON { return workflowJSON{f.id, f.Name, f.Path, f.State} }

type calledJSON struct {
	Path string `json:"path"`
	SHA  string `json:"sha"`
}

// called gives a run's referenced_workflows.
func (f *workflow) called() []calledJSON {
	called := []calledJSON{}
	for _, file := range f.Calls {
		called = append(called, calledJSON{file, strings.Repeat("ca11ed00", 5)})
	}
	return called
}

func (c *githubCall) listWorkflows() reply {
	return listPage(c, "workflows", len(c.scope.workflows), c.scope.workflows, (*workflow).render)
}

// workflow finds the one that the path names, by id or by file name.
func (c *githubCall) workflow() *workflow {
	for _, f := range c.scope.workflows {
		if f.id == c.id(0) || path.Base(f.Path) == c.Targets[0] {
			return f
		}
	}
	return nil
}

func (c *githubCall) getWorkflow() reply {
	f := c.workflow()
	if f == nil {
		return notFound()
	}
	return jsonReply(http.StatusOK, f.render())
}

// AddFile commits a file to the default branch of the default repository, in place of any with that path.
func (w *World) AddFile(path, content string) {
	defer w.lock()()
	repo := w.scope("")
	repo.files = slices.DeleteFunc(slices.Clone(repo.files), func(f *workflow) bool { return f.Path == path })
	repo.files = append(repo.files, &workflow{Workflow: Workflow{Path: path, Content: content}})
	repo.commits = append(repo.commits, repo.files)
}

func commitID(number int) string { return fmt.Sprintf("%040x", number) }

func (c *githubCall) getCommit() reply {
	if c.Targets[0] != "main" {
		return notFound()
	}
	return jsonReply(http.StatusOK, map[string]string{"sha": commitID(len(c.scope.commits))})
}

func (c *githubCall) getContents() reply {
	type contentJSON struct {
		Type     string `json:"type"`
		Name     string `json:"name"`
		Path     string `json:"path"`
		Size     int    `json:"size"`
		Encoding string `json:"encoding,omitempty"`
		Content  string `json:"content,omitempty"`
	}
	var directory []contentJSON
	files := c.scope.files
	for i, committed := range c.scope.commits {
		if commitID(i+1) == c.query.Get("ref") {
			files = committed
		}
	}
	for _, f := range slices.Concat(c.scope.workflows, files) {
		entry := contentJSON{Type: "file", Name: path.Base(f.Path), Path: f.Path, Size: len(f.Content)}
		switch path.Clean(c.Targets[0]) {
		case f.Path:
			if strings.Contains(c.request.Header.Get("Accept"), ".raw") {
				return newReply(http.StatusOK, "application/vnd.github.raw", []byte(f.Content))
			}
			entry.Encoding = "base64"
			for line := range slices.Chunk([]byte(f.Content), 45) {
				entry.Content += base64.StdEncoding.EncodeToString(line) + "\n"
			}
			return jsonReply(http.StatusOK, entry)
		case path.Dir(f.Path):
			directory = append(directory, entry)
		}
	}
	if directory == nil {
		return notFound()
	}
	return jsonReply(http.StatusOK, directory)
}
