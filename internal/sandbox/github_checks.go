package sandbox

import (
	"encoding/json"
	"net/http"
	"slices"
)

// A CheckRun is one that an App has added to a commit.
type CheckRun struct {
	Repo       string `json:"-"`
	Name       string `json:"name"`
	Commit     string `json:"head_sha"`
	Status     string `json:"status"`
	Conclusion string `json:"conclusion"`
	Output     struct{ Title, Summary string }
}

// CheckRuns returns those of every repository, oldest first.
func (w *World) CheckRuns() []CheckRun {
	defer w.lock()()
	return slices.Clone(w.checks)
}

func (c *githubCall) createCheckRun() reply {
	check := CheckRun{Repo: c.scope.name}
	switch {
	case !c.w.tokens[c.Caller].installation:
		return githubError(http.StatusForbidden, "You must authenticate via a GitHub App.")
	case json.Unmarshal(c.body, &check) != nil || check.Name == "" || check.Commit == "":
		return githubError(http.StatusUnprocessableEntity, "Validation Failed")
	}
	c.w.checks = append(c.w.checks, check)
	return jsonReply(http.StatusCreated, struct{}{})
}

func (c *githubCall) listCheckRuns() reply {
	found := slices.DeleteFunc(slices.Clone(c.w.checks), func(check CheckRun) bool {
		return check.Repo != c.scope.name || check.Commit != c.Targets[0] || !wants(c.query.Get("check_name"), check.Name)
	})
	return listPage(c, "check_runs", len(found), found, func(check CheckRun) CheckRun { return check })
}
