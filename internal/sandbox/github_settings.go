package sandbox

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/crypto/nacl/box"
)

// settings are a scope's Actions variables and secrets.
type settings struct {
	plan            string // an organization's
	variables       map[string]string
	secrets         map[string]secret
	public, private *[32]byte
}

type secret struct {
	value        string
	Visibility   string  `json:"visibility"`
	Repositories []int64 `json:"selected_repository_ids"`
}

// SetPlan puts an organization on one of GitHub's plans. On "free", its secrets do not reach private repositories.
func (w *World) SetPlan(org, plan string) {
	defer w.lock()()
	w.scope(org).settings.plan = plan
}

// SetSecret stores a secret as a person would. An organization's reaches all its repositories.
func (w *World) SetSecret(scope, name, value string) {
	defer w.lock()()
	s := &w.scope(scope).settings
	s.secrets = lo.Assign(s.secrets, map[string]secret{name: {value: value, Visibility: "all"}})
}

// Variables returns those that a repository's workflows see.
func (w *World) Variables(repo string) map[string]string {
	defer w.lock()()
	return lo.Assign(w.scope(repo).settings.variables)
}

// Secrets returns those that a repository's workflows see, or all of an organization's.
func (w *World) Secrets(scope string) map[string]string {
	defer w.lock()()
	s, seen := w.scope(scope), map[string]string{}
	if owner, _, isRepo := strings.Cut(s.name, "/"); isRepo && (s.public || w.scope(owner).settings.plan != "free") {
		for name, secret := range w.scope(owner).settings.secrets {
			if secret.Visibility == "all" || slices.Contains(secret.Repositories, s.id) {
				seen[name] = secret.value
			}
		}
	}
	for name, secret := range s.settings.secrets {
		seen[name] = secret.value
	}
	return seen
}

type variableJSON struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (c *githubCall) listVariables() reply {
	all := c.scope.settings.variables
	return listPage(c, "variables", len(all), slices.Sorted(maps.Keys(all)), func(name string) variableJSON { return variableJSON{name, all[name]} })
}

func (c *githubCall) setVariable() reply {
	var v variableJSON
	s, creates := &c.scope.settings, c.request.Method == http.MethodPost
	switch {
	case json.Unmarshal(c.body, &v) != nil || v.Name == "" || v.Value == "":
		return githubError(http.StatusUnprocessableEntity, "Invalid request")
	case creates && s.variables[v.Name] != "":
		return githubError(http.StatusConflict, "Already exists - Variable already exists")
	case !creates && s.variables[c.Targets[0]] == "":
		return notFound()
	}
	s.variables = lo.Assign(s.variables, map[string]string{v.Name: v.Value})
	return lo.Ternary(creates, jsonReply(http.StatusCreated, struct{}{}), noContent())
}

func deleteFrom[T any](values map[string]T, name string) reply {
	if !lo.HasKey(values, name) {
		return notFound()
	}
	delete(values, name)
	return noContent()
}

func (c *githubCall) deleteVariable() reply {
	return deleteFrom(c.scope.settings.variables, c.Targets[0])
}
func (c *githubCall) deleteSecret() reply { return deleteFrom(c.scope.settings.secrets, c.Targets[0]) }

func (c *githubCall) getPublicKey() reply {
	s := &c.scope.settings
	if s.public == nil {
		s.public, s.private = lo.Must2(box.GenerateKey(rand.Reader))
	}
	return jsonReply(http.StatusOK, map[string]any{"key_id": strconv.FormatInt(c.scope.id, 10), "key": s.public[:]})
}

func (c *githubCall) getSecret() reply {
	if !lo.HasKey(c.scope.settings.secrets, c.Targets[0]) {
		return notFound()
	}
	return jsonReply(http.StatusOK, map[string]string{"name": c.Targets[0]})
}

func (c *githubCall) putSecret() reply {
	var ask struct {
		secret
		KeyID  string `json:"key_id"`
		Sealed []byte `json:"encrypted_value"`
	}
	s, isOrg := &c.scope.settings, !strings.Contains(c.Scope, "/")
	if json.Unmarshal(c.body, &ask) != nil || s.public == nil || ask.KeyID != strconv.FormatInt(c.scope.id, 10) || isOrg == (ask.Visibility == "") {
		return githubError(http.StatusUnprocessableEntity, "Invalid request")
	}
	value, opens := box.OpenAnonymous(nil, ask.Sealed, s.public, s.private)
	if !opens {
		return githubError(http.StatusUnprocessableEntity, "Bad request - validation failed due to an improperly encrypted secret")
	}
	ask.value = string(value)
	s.secrets = lo.Assign(s.secrets, map[string]secret{c.Targets[0]: ask.secret})
	return noContent()
}

func (c *githubCall) shareSecret() reply {
	shared, exists := c.scope.settings.secrets[c.Targets[0]]
	switch {
	case !exists:
		return notFound()
	case shared.Visibility != "selected":
		return githubError(http.StatusConflict, "The secret's visibility is not selected")
	}
	shared.Repositories = slices.DeleteFunc(slices.Clone(shared.Repositories), func(id int64) bool { return id == c.id(1) })
	if c.Op == "ShareSecret" {
		shared.Repositories = append(shared.Repositories, c.id(1))
	}
	c.scope.settings.secrets[c.Targets[0]] = shared
	return noContent()
}
