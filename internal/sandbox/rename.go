package sandbox

import (
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
)

// Rename renames or transfers a repository, or renames an organization with all its repositories. As on GitHub, a
// repository's old name redirects to its id, and an organization's is not found.
func (w *World) Rename(from, to string) {
	defer w.lock()()
	from = strings.ToLower(w.scope(from).name)
	for key, s := range maps.Clone(w.scopes) {
		if key != from && !strings.HasPrefix(key, from+"/") {
			continue
		}
		delete(w.scopes, key)
		s.name, s.formerNames = to+s.name[len(from):], append(s.formerNames, key)
		w.scopes[strings.ToLower(s.name)] = s
	}
	owner, _, _ := strings.Cut(to, "/")
	w.scope(owner)
}

// byName turns the path to which a redirect leads into the one that names the repository.
func (w *World) byName(path string) string {
	rest, byID := strings.CutPrefix(path, "repositories/")
	if !byID {
		return path
	}
	defer w.lock()()
	id, _, _ := strings.Cut(rest, "/")
	for key, s := range w.scopes {
		if strconv.FormatInt(s.id, 10) == id {
			return "repos/" + key + rest[len(id):]
		}
	}
	return path
}

// unknownScope answers a call whose scope does not exist under that name.
func (c *githubCall) unknownScope() reply {
	for _, s := range c.w.scopes {
		for _, former := range s.formerNames {
			if _, rest, found := strings.Cut(c.request.URL.RequestURI(), "/repos/"+former); found && former == c.Scope {
				moved := githubError(http.StatusMovedPermanently, "")
				if c.Write {
					moved.status = http.StatusTemporaryRedirect
				}
				moved.header.Set("Location", fmt.Sprint(c.apiURL("/repositories/%d", s.id), rest))
				return moved
			}
		}
	}
	return notFound()
}
