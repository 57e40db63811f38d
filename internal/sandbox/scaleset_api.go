package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

const (
	// The service's and the queue's addresses both have a path and a query that a client must keep.
	servicePath, queuePath, tenantQuery = "/scale-set-service/rest/", "/scale-set-queue/", "tenant=sandbox"

	setsPath, agentsPath = "_apis/runtime/runnerscalesets", "_apis/distributedtask/pools/0/agents"

	// An admin token dies well before the expiry that it states.
	adminTokenSays, adminTokenLasts = 20 * time.Minute, 15 * time.Minute
	queueTokenLasts                 = 50 * time.Minute
)

type setRoute struct {
	op, method, path string
	handler          func(*setCall) reply
}

var setRoutes = []setRoute{
	{"FindRunnerGroup", "GET", servicePath + "_apis/runtime/runnergroups", (*setCall).findGroup},
	{"FindScaleSet", "GET", servicePath + setsPath, (*setCall).findSet},
	{"CreateScaleSet", "POST", servicePath + setsPath, (*setCall).createSet},
	{"UpdateScaleSet", "PATCH", servicePath + setsPath + "/*", (*setCall).updateSet},
	{"DeleteScaleSet", "DELETE", servicePath + setsPath + "/*", (*setCall).deleteSet},
	{"OpenSession", "POST", servicePath + setsPath + "/*/sessions", (*setCall).openSession},
	{"RefreshSession", "PATCH", servicePath + setsPath + "/*/sessions/*", (*setCall).refreshSession},
	{"CloseSession", "DELETE", servicePath + setsPath + "/*/sessions/*", (*setCall).closeSession},
	{"AcquireJobs", "POST", servicePath + setsPath + "/*/acquirejobs", (*setCall).acquireJobs},
	{"ListOffers", "GET", servicePath + setsPath + "/*/acquirablejobs", (*setCall).listOffers},
	{"AddSetRunner", "POST", servicePath + setsPath + "/*/generatejitconfig", (*setCall).addRunner},
	{"FindSetRunner", "GET", servicePath + agentsPath, (*setCall).findRunner},
	{"RemoveSetRunner", "DELETE", servicePath + agentsPath + "/*", (*setCall).removeRunner},
	{"PollMessages", "GET", queuePath + "*", (*setCall).poll},
	{"AcknowledgeMessage", "DELETE", queuePath + "*/*", (*setCall).acknowledge},
}

// A setToken is an admin token or, with a session, a queue token.
type setToken struct {
	scope   *scope
	session *setSession
	expires time.Time
}

type setCall struct {
	*exchange
	w       *World
	request *http.Request
	body    []byte
	token   setToken
	set     *ScaleSet

	pollBegan time.Time
	lateAfter int // how many events there were when the poll began
}

// routeScaleSets returns nil for a request that is not the service's.
func (w *World) routeScaleSets(r *http.Request, body []byte) *exchange {
	for _, route := range setRoutes {
		targets, ok := matchPath(route.path[1:], strings.Trim(r.URL.Path, "/"))
		if !ok || route.method != r.Method {
			continue
		}
		c := &setCall{exchange: &exchange{}, w: w, request: r, body: body}
		c.Service, c.Op, c.URL, c.Targets, c.Write = ScaleSets, route.op, r.URL.RequestURI(), targets, r.Method != http.MethodGet
		_, c.Caller, _ = strings.Cut(r.Header.Get("Authorization"), " ")
		c.answer = func() reply {
			answer := c.refusal()
			if answer.status == 0 {
				answer = route.handler(c)
			}
			if len(answer.body) > 0 {
				answer.body = append([]byte("\ufeff"), answer.body...)
			}
			answer.header.Set("ActivityId", w.randomUUID())
			return answer
		}
		if route.op == "PollMessages" {
			c.heldUntil = c.pollHeldUntil
		}
		return c.exchange
	}
	return nil
}

func (c *setCall) refusal() reply {
	if f := c.fault; f != nil && f.refuses() {
		return newReply(cmp.Or(f.Status, http.StatusForbidden), "text/plain", []byte(f.Message))
	}
	forQueue, query := strings.HasPrefix(c.request.URL.Path, queuePath), c.request.URL.Query()
	if query.Get("tenant") == "" || !forQueue && query.Get("api-version") != "6.0-preview" {
		return newReply(http.StatusBadRequest, "text/plain", []byte("The address lacks a part of its query."))
	}
	c.token = c.w.setTokens[c.Caller]
	if !c.w.now.Before(c.token.expires) || (c.token.session != nil) != (forQueue || c.Op == "AcquireJobs") {
		return exception(http.StatusUnauthorized, "InvalidTokenException")
	}
	if len(c.Targets) > 0 && c.Op != "RemoveSetRunner" {
		if c.set = c.w.findSet(func(s *ScaleSet) bool { return s.scope == c.token.scope && fmt.Sprint(s.ID) == c.Targets[0] }); c.set == nil {
			return exception(http.StatusNotFound, "RunnerScaleSetNotFoundException")
		}
	}
	return reply{}
}

func exception(status int, name string) reply {
	return jsonReply(status, struct {
		TypeName string `json:"typeName"`
		Message  string `json:"message"`
	}{"GitHub.Actions.Runtime.WebApi." + name + ", GitHub.Actions.Runtime.WebApi", strings.TrimSuffix(name, "Exception")})
}

func noContent() reply { return reply{status: http.StatusNoContent, header: http.Header{}} }

func listReply[T any](items ...T) reply {
	return jsonReply(http.StatusOK, struct {
		Count int `json:"count"`
		Value []T `json:"value"`
	}{len(items), append([]T{}, items...)})
}

// signInToScaleSets trades a registration token for an admin token.
func (c *githubCall) signInToScaleSets() reply {
	var ask struct {
		URL   string `json:"url"`
		Event string `json:"runner_event"`
	}
	w, cred := c.w, c.w.tokens[c.Caller]
	if json.Unmarshal(c.body, &ask) != nil || cred.registersIn == nil || !w.now.Before(cred.expires) || ask.Event != "register" ||
		!strings.HasPrefix(c.request.Header.Get("Authorization"), "RemoteAuth ") || !strings.EqualFold(ask.URL, w.opts.ServerURL+"/"+cred.registersIn.name) {
		return notFound()
	}
	// The stated expiry goes by the real clock, which is the client's.
	claims := jwt.RegisteredClaims{ID: w.randomUUID(), ExpiresAt: jwt.NewNumericDate(time.Now().Add(adminTokenSays))}
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte("sandbox")) // any bytes are a key
	w.addSetToken(token, setToken{scope: cred.registersIn}, adminTokenLasts)
	return jsonReply(http.StatusOK, struct {
		URL   string `json:"url"`
		Token string `json:"token"`
	}{w.githubURL + servicePath + "?" + tenantQuery, token})
}

func (w *World) addSetToken(text string, token setToken, lasts time.Duration) {
	token.expires = w.now.Add(lasts)
	w.setTokens[text] = token
	w.after(lasts, func() { delete(w.setTokens, text) })
}

type namedJSON struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
}

func (c *setCall) findGroup() reply {
	if g := find(c.token.scope.groups, func(g RunnerGroup) bool { return g.Name == c.request.URL.Query().Get("groupName") }); g != nil {
		return listReply(namedJSON{g.id, g.Name})
	}
	return listReply[namedJSON]()
}

type setJSON struct {
	namedJSON
	GroupID    int64         `json:"runnerGroupId"`
	Labels     []labelJSON   `json:"labels"`
	Statistics setStatistics `json:"statistics"`
}

func (s *ScaleSet) render() setJSON {
	out := setJSON{namedJSON: namedJSON{s.ID, s.Name}, GroupID: s.group, Statistics: s.statistics()}
	for _, label := range s.labels {
		out.Labels = append(out.Labels, labelJSON{Name: label, Type: "System"})
	}
	return out
}

func (c *setCall) setNamed(group int64, name string) *ScaleSet {
	return c.w.findSet(func(s *ScaleSet) bool {
		return s.scope == c.token.scope && s.group == group && strings.EqualFold(s.Name, name)
	})
}

func (c *setCall) findSet() reply {
	query := c.request.URL.Query()
	group, _ := strconv.ParseInt(query.Get("runnerGroupId"), 10, 64)
	if s := c.setNamed(group, query.Get("name")); s != nil {
		return listReply(s.render())
	}
	return listReply[setJSON]()
}

func (c *setCall) createSet() reply {
	var ask setJSON
	switch {
	case json.Unmarshal(c.body, &ask) != nil, len(ask.Labels) == 0, ask.Labels[0].Name != ask.Name,
		!slices.ContainsFunc(c.token.scope.groups, func(g RunnerGroup) bool { return g.id == ask.GroupID }):
		return exception(http.StatusBadRequest, "ArgumentException")
	case c.setNamed(ask.GroupID, ask.Name) != nil:
		return exception(http.StatusBadRequest, "RunnerScaleSetExistsException")
	case c.w.troubles.DropExtraLabels:
		ask.Labels = ask.Labels[:1]
	}
	var labels []string
	for _, label := range ask.Labels {
		labels = append(labels, label.Name)
	}
	return jsonReply(http.StatusOK, c.w.addScaleSet(c.token.scope, ask.GroupID, labels).render())
}

// updateSet answers 200 to a change of labels, and makes none.
func (c *setCall) updateSet() reply {
	var ask setJSON
	if json.Unmarshal(c.body, &ask) != nil {
		return exception(http.StatusBadRequest, "ArgumentException")
	}
	group, name := cmp.Or(ask.GroupID, c.set.group), cmp.Or(ask.Name, c.set.Name)
	if other := c.setNamed(group, name); other != nil && other != c.set {
		return exception(http.StatusBadRequest, "RunnerScaleSetExistsException")
	}
	c.set.group, c.set.Name = group, name
	return jsonReply(http.StatusOK, c.set.render())
}

func (c *setCall) deleteSet() reply {
	if c.set.statistics().Running > 0 {
		return exception(http.StatusBadRequest, "JobStillRunningException")
	}
	c.set.delete()
	return noContent()
}

func (c *setCall) addRunner() reply {
	var ask struct{ Name, WorkFolder string }
	if json.Unmarshal(c.body, &ask) != nil || ask.Name == "" {
		return exception(http.StatusBadRequest, "ArgumentException")
	}
	if c.Targets = append(c.Targets, ask.Name); c.set.scope.byName[ask.Name] != nil {
		return exception(http.StatusConflict, "AgentExistsException")
	}
	r := c.set.register(ask.Name)
	r.config = r.jitConfig(cmp.Or(ask.WorkFolder, "_work"))
	return jsonReply(http.StatusOK, struct {
		Runner namedJSON `json:"runner"`
		Config string    `json:"encodedJITConfig"`
	}{namedJSON{r.ID, r.Name}, r.config})
}

func (s *ScaleSet) register(name string) *Runner {
	r := s.w.register(s.scope, name, nil, true)
	r.set, r.group, s.runners = s, s.group, append(s.runners, r)
	return r
}

func (c *setCall) findRunner() reply {
	if r := c.token.scope.byName[c.request.URL.Query().Get("agentName")]; r != nil {
		return listReply(namedJSON{r.ID, r.Name})
	}
	return listReply[namedJSON]()
}

// removeRunner goes by the job that the runner has, and not by what the REST API shows of it.
func (c *setCall) removeRunner() reply {
	id, _ := strconv.ParseInt(c.Targets[0], 10, 64)
	switch r := c.token.scope.byID[id]; {
	case r == nil:
		return exception(http.StatusNotFound, "AgentNotFoundException")
	case (r.job != nil || r.stuck) && !c.w.troubles.RemoveBusyRunners:
		return exception(http.StatusBadRequest, "JobStillRunningException")
	default:
		r.remove(Removal{ByAPI: true, Caller: c.Caller})
		return noContent()
	}
}
