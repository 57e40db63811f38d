package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

type runnerJSON struct {
	ID        int64       `json:"id"`
	Name      string      `json:"name"`
	OS        string      `json:"os"`
	Status    Status      `json:"status"`
	Busy      bool        `json:"busy"`
	Ephemeral bool        `json:"ephemeral"`
	Version   string      `json:"version,omitempty"`
	GroupID   int64       `json:"runner_group_id"`
	Labels    []labelJSON `json:"labels"`
}

type labelJSON struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	Type string `json:"type"`
}

func (r *Runner) render() runnerJSON {
	out := runnerJSON{
		ID: r.ID, Name: r.Name, OS: "unknown", Status: r.status, Busy: r.busy, Ephemeral: r.ephemeral, GroupID: r.group,
		Labels: make([]labelJSON, len(r.labels)),
	}
	if r.everOnline && r.set == nil { // a scale set's runners show neither an OS nor labels
		out.OS, out.Version = "Linux", r.w.opts.Release.Version
	}
	for i, label := range r.labels {
		out.Labels[i] = labelJSON{i + 1, label, "custom"}
	}
	return out
}

func (c *githubCall) listRunners() reply {
	runners := c.scope.runners
	if name := c.query.Get("name"); name != "" {
		runners = nil
		if r := c.scope.byName[name]; r != nil {
			runners = []*Runner{r}
		}
	}
	return listPage(c, "runners", len(runners), runners, (*Runner).render)
}

func (c *githubCall) getRunner() reply {
	r := c.scope.byID[c.id(0)]
	if r == nil {
		return notFound()
	}
	return jsonReply(http.StatusOK, r.render())
}

// deleteRunner goes by what GitHub shows, so a runner wrongly shown as free is deleted, and loses its job.
func (c *githubCall) deleteRunner() reply {
	r := c.scope.byID[c.id(0)]
	switch {
	case r == nil:
		return notFound()
	case r.busy:
		return githubError(http.StatusUnprocessableEntity, fmt.Sprintf("Bad request - Runner %q is still running a job", r.Name))
	}
	r.remove(Removal{ByAPI: true, Caller: c.Caller})
	return reply{status: http.StatusNoContent, header: http.Header{}}
}

func (c *githubCall) generateJITConfig() reply {
	var ask struct {
		Name       string   `json:"name"`
		GroupID    int64    `json:"runner_group_id"`
		Labels     []string `json:"labels"`
		WorkFolder string   `json:"work_folder"`
	}
	if json.Unmarshal(c.body, &ask) != nil {
		return githubError(http.StatusBadRequest, "Problems parsing JSON")
	}
	c.Targets = []string{ask.Name}
	invalid := func(why string) reply { return githubError(http.StatusUnprocessableEntity, "Invalid request.\n\n"+why) }
	switch {
	case ask.Name == "" || len(ask.Name) > 64:
		return invalid(`"name" must have 1 to 64 characters.`)
	case ask.GroupID == 0:
		return invalid(`"runner_group_id" wasn't supplied.`)
	case len(ask.Labels) < 1 || len(ask.Labels) > 100:
		return invalid(`"labels" must have 1 to 100 items.`)
	case slices.ContainsFunc(ask.Labels, func(label string) bool { return label == "" || len(label) > 256 }):
		return invalid("A label must have 1 to 256 characters.")
	case !slices.ContainsFunc(c.scope.groups, func(g RunnerGroup) bool { return g.id == ask.GroupID }):
		return notFound()
	case c.scope.byName[ask.Name] != nil:
		return githubError(http.StatusConflict, "Already exists - A runner with the name "+ask.Name+" already exists.")
	}
	r := c.w.register(c.scope, ask.Name, ask.Labels, true)
	r.group = ask.GroupID
	r.config = r.jitConfig(cmp.Or(ask.WorkFolder, "_work"))
	return jsonReply(http.StatusCreated, struct {
		Runner runnerJSON `json:"runner"`
		Config string     `json:"encoded_jit_config"`
	}{r.render(), r.config})
}

func (c *githubCall) createRegistrationToken() reply {
	token, expires := strings.ToUpper("A"+c.w.randomText(28)), c.w.now.Add(time.Hour)
	c.w.tokens[token] = credential{expires: expires, registersIn: c.scope}
	return jsonReply(http.StatusCreated, tokenJSON{Token: token, ExpiresAt: stamp(expires)})
}
