package runner

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Scope is where runners are registered: a repository or, with no Repo, an
// organization. Its parts are in lower case, so scopes compare with ==.
type Scope struct {
	Host  string
	Owner string
	Repo  string
}

// NewScope returns the scope of a repository, or of an organization where repo is "".
func NewScope(host, owner, repo string) Scope {
	return Scope{strings.ToLower(host), strings.ToLower(owner), strings.ToLower(repo)}
}

// ParseScope reads what String returns.
func ParseScope(text string) (scope Scope, ok bool) {
	host, name, ok := strings.Cut(text, "/")
	owner, repo, _ := strings.Cut(name, "/")
	return NewScope(host, owner, repo), ok
}

// IsOrg reports whether the scope is an organization.
func (s Scope) IsOrg() bool { return s.Repo == "" }

// Org returns the scope of its owner.
func (s Scope) Org() Scope { return Scope{Host: s.Host, Owner: s.Owner} }

// Name returns "acme/ml" or "acme".
func (s Scope) Name() string {
	if s.IsOrg() {
		return s.Owner
	}
	return s.Owner + "/" + s.Repo
}

// String returns the scope as machines' tags hold it: "github.com/acme/ml".
func (s Scope) String() string { return s.Host + "/" + s.Name() }

// Contains reports whether the repository's jobs can use the scope's runners.
func (s Scope) Contains(repo Scope) bool {
	return s == repo || s.IsOrg() && s.Host == repo.Host && s.Owner == repo.Owner
}

func (s Scope) path(rest string) string {
	if s.IsOrg() {
		return "orgs/" + url.PathEscape(s.Owner) + rest
	}
	return "repos/" + url.PathEscape(s.Owner) + "/" + url.PathEscape(s.Repo) + rest
}

// RunRef names a workflow run, in all its attempts.
type RunRef struct {
	Repo Scope
	ID   int64
}

func (r RunRef) path(rest string) string {
	return r.Repo.path("/actions/runs/" + strconv.FormatInt(r.ID, 10) + rest)
}

// URL returns the address of an attempt, as machines' tags hold it. For attempt 0 it is the run's.
func (r RunRef) URL(attempt int) string {
	address := fmt.Sprintf("https://%s/actions/runs/%d", r.Repo, r.ID)
	if attempt == 0 {
		return address
	}
	return fmt.Sprintf("%s/attempts/%d", address, attempt)
}

// Compare orders runs by their ids.
func (r RunRef) Compare(other RunRef) int {
	return cmp.Or(cmp.Compare(r.ID, other.ID), cmp.Compare(r.Repo.String(), other.Repo.String()))
}

// RunAttempt names one attempt of a run or, where Attempt is 0, the run as a whole. Its ID is 0 where there is no run.
type RunAttempt struct {
	RunRef
	Attempt int
}

// String returns the address, or "" where there is no run.
func (r RunAttempt) String() string {
	if r.ID == 0 {
		return ""
	}
	return r.URL(r.Attempt)
}

var runURL = regexp.MustCompile(`^(?i:https?)://([^/]+)/([\w.-]+)/([\w.-]+)/actions/runs/(\d{1,18})(?:/attempts/(\d{1,6}))?(?:[/?#].*)?$`)

// ParseRunURL reads the address of a run, or of anything in it. It returns no run for any other text.
func ParseRunURL(text string) RunAttempt {
	m := runURL.FindStringSubmatch(text)
	if m == nil {
		return RunAttempt{}
	}
	// The pattern bounds both numbers.
	id, _ := strconv.ParseInt(m[4], 10, 64)
	attempt, _ := strconv.Atoi(m[5])
	return RunAttempt{RunRef{NewScope(m[1], m[2], m[3]), id}, attempt}
}
