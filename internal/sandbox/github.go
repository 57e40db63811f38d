package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

type githubRoute struct {
	op      string
	method  string
	under   string // repos, orgs, either, or empty for a whole path
	path    string // * is one segment and ** the rest
	needs   Permission
	handler func(*githubCall) reply
}

const either = "either"

// Marks in place of a permission: any valid token will do, only an App's JWT will, only a registration token will,
// and it is a web page, at which the browser is taken to be signed in.
const (
	anyToken          Permission = ""
	appJWT            Permission = "jwt"
	registrationToken Permission = "registration"
	browser           Permission = "browser"
)

// githubRoutes is the whole API. Under an organization, Administration stands for OrgRunners.
var githubRoutes = []githubRoute{
	{"ListRunners", "GET", either, "actions/runners", Administration, (*githubCall).listRunners},
	{"ListRunnerDownloads", "GET", either, "actions/runners/downloads", Administration, (*githubCall).listDownloads},
	{"GetRunner", "GET", either, "actions/runners/*", Administration, (*githubCall).getRunner},
	{"DeleteRunner", "DELETE", either, "actions/runners/*", Administration, (*githubCall).deleteRunner},
	{"GenerateJITConfig", "POST", either, "actions/runners/generate-jitconfig", Administration, (*githubCall).generateJITConfig},
	{"CreateRegistrationToken", "POST", either, "actions/runners/registration-token", Administration, (*githubCall).createRegistrationToken},
	{"SignInToScaleSets", "POST", "", "actions/runner-registration", registrationToken, (*githubCall).signInToScaleSets},
	{"ListRunnerGroups", "GET", "orgs", "actions/runner-groups", Administration, (*githubCall).listRunnerGroups},
	{"ListGroupRepositories", "GET", "orgs", "actions/runner-groups/*/repositories", Administration, (*githubCall).listGroupRepositories},

	{"ListRuns", "GET", "repos", "actions/runs", Actions, (*githubCall).listRuns},
	{"GetRun", "GET", "repos", "actions/runs/*", Actions, (*githubCall).getRun},
	{"GetRunAttempt", "GET", "repos", "actions/runs/*/attempts/*", Actions, (*githubCall).getRun},
	{"ListJobs", "GET", "repos", "actions/runs/*/jobs", Actions, (*githubCall).listJobs},
	{"ListAttemptJobs", "GET", "repos", "actions/runs/*/attempts/*/jobs", Actions, (*githubCall).listJobs},
	{"GetJob", "GET", "repos", "actions/jobs/*", Actions, (*githubCall).getJob},
	{"ListAnnotations", "GET", "repos", "check-runs/*/annotations", Checks, (*githubCall).listAnnotations},
	{"ListCheckRuns", "GET", "repos", "commits/*/check-runs", Checks, (*githubCall).listCheckRuns},
	{"CreateCheckRun", "POST", "repos", "check-runs", Checks, (*githubCall).createCheckRun},
	{"RerunRun", "POST", "repos", "actions/runs/*/rerun", Actions, (*githubCall).rerunRun},
	{"RerunFailedJobs", "POST", "repos", "actions/runs/*/rerun-failed-jobs", Actions, (*githubCall).rerunFailedJobs},
	{"RerunJob", "POST", "repos", "actions/jobs/*/rerun", Actions, (*githubCall).rerunJob},
	{"CancelRun", "POST", "repos", "actions/runs/*/cancel", Actions, (*githubCall).cancelRun},
	{"ForceCancelRun", "POST", "repos", "actions/runs/*/force-cancel", Actions, (*githubCall).cancelRun},

	{"GetRepository", "GET", "repos", "", anyToken, (*githubCall).getRepository},
	{"GetOrganization", "GET", "orgs", "", anyToken, (*githubCall).getOrganization},
	{"ListRepositories", "GET", "orgs", "repos", anyToken, (*githubCall).listRepositories},
	{"ListWorkflows", "GET", "repos", "actions/workflows", Actions, (*githubCall).listWorkflows},
	{"GetWorkflow", "GET", "repos", "actions/workflows/*", Actions, (*githubCall).getWorkflow},
	{"ListWorkflowRuns", "GET", "repos", "actions/workflows/*/runs", Actions, (*githubCall).listRuns},
	{"GetContents", "GET", "repos", "contents/**", Contents, (*githubCall).getContents},
	{"GetCommit", "GET", "repos", "commits/*", Contents, (*githubCall).getCommit},
	{"GetRelease", "GET", "", "repos/actions/runner/releases/tags/*", anyToken, (*githubCall).getRelease},
	{"GetLatestRelease", "GET", "", "repos/actions/runner/releases/latest", anyToken, (*githubCall).getRelease},

	{"ListVariables", "GET", "repos", "actions/variables", Secrets, (*githubCall).listVariables},
	{"CreateVariable", "POST", "repos", "actions/variables", Secrets, (*githubCall).setVariable},
	{"UpdateVariable", "PATCH", "repos", "actions/variables/*", Secrets, (*githubCall).setVariable},
	{"DeleteVariable", "DELETE", "repos", "actions/variables/*", Secrets, (*githubCall).deleteVariable},
	{"GetPublicKey", "GET", either, "actions/secrets/public-key", Secrets, (*githubCall).getPublicKey},
	{"GetSecret", "GET", either, "actions/secrets/*", Secrets, (*githubCall).getSecret},
	{"PutSecret", "PUT", either, "actions/secrets/*", Secrets, (*githubCall).putSecret},
	{"DeleteSecret", "DELETE", either, "actions/secrets/*", Secrets, (*githubCall).deleteSecret},
	{"ShareSecret", "PUT", "orgs", "actions/secrets/*/repositories/*", Secrets, (*githubCall).shareSecret},
	{"UnshareSecret", "DELETE", "orgs", "actions/secrets/*/repositories/*", Secrets, (*githubCall).shareSecret},

	{"ProposeApp", "POST", "", "organizations/*/settings/apps/new", browser, (*githubCall).proposeApp},
	{"ConfirmApp", "POST", "", "organizations/*/settings/apps", browser, (*githubCall).confirmApp},
	{"ConvertManifest", "POST", "", "app-manifests/*/conversions", anyToken, (*githubCall).convertManifest},
	{"ProposeInstallation", "GET", "", "apps/*/installations/new/permissions", browser, (*githubCall).proposeInstallation},
	{"ProposeInstallation", "GET", "", "github-apps/*/installations/new/permissions", browser, (*githubCall).proposeInstallation},
	{"InstallApp", "POST", "", "apps/*/installations", browser, (*githubCall).installApp},

	{"GetUser", "GET", "", "user", anyToken, (*githubCall).getUser},
	{"GetRateLimit", "GET", "", "rate_limit", anyToken, (*githubCall).getRateLimit},
	{"GetApp", "GET", "", "app", appJWT, (*githubCall).getApp},
	{"GetInstallation", "GET", either, "installation", appJWT, (*githubCall).getInstallation},
	{"GetUserInstallation", "GET", "", "users/*/installation", appJWT, (*githubCall).getInstallation},
	{"CreateInstallationToken", "POST", "", "app/installations/*/access_tokens", appJWT, (*githubCall).createInstallationToken},
}

type githubCall struct {
	*exchange
	w       *World
	request *http.Request
	query   url.Values
	body    []byte
	route   githubRoute
	scope   *scope
}

func (w *World) routeGitHub(r *http.Request, body []byte) *exchange {
	if x := w.routeScaleSets(r, body); x != nil {
		return x
	}
	c := &githubCall{exchange: &exchange{}, w: w, request: r, query: r.URL.Query(), body: body}
	c.answer = c.serve
	c.Service, c.URL, c.Page = GitHub, r.URL.RequestURI(), c.number("page", 1)
	_, c.Caller, _ = strings.Cut(r.Header.Get("Authorization"), " ")

	path, ok := strings.CutPrefix(r.URL.Path, w.opts.APIPrefix+"/")
	if !ok {
		return c.exchange
	}
	path = w.byName(path)
	under, scope, rest := splitScope(path)
	for _, route := range githubRoutes {
		subject := path
		switch {
		case route.method != r.Method:
			continue
		case route.under == "":
		case under != "" && (route.under == either || route.under == under):
			subject = rest
		default:
			continue
		}
		if targets, ok := matchPath(route.path, subject); ok {
			c.route, c.Op, c.Targets = route, route.op, targets
			c.Write = r.Method != http.MethodGet && route.needs != appJWT
			if route.under != "" {
				c.Scope = strings.ToLower(scope)
			}
			if under == "orgs" && route.needs == Administration {
				c.route.needs = OrgRunners
			}
			break
		}
	}
	return c.exchange
}

func splitScope(path string) (under, scope, rest string) {
	under, rest, _ = strings.Cut(path, "/")
	owner, rest, _ := strings.Cut(rest, "/")
	switch under {
	case "orgs":
		return under, owner, rest
	case "repos":
		name, rest, _ := strings.Cut(rest, "/")
		return under, owner + "/" + name, rest
	}
	return "", "", ""
}

func matchPath(pattern, path string) (wild []string, ok bool) {
	for pattern != "" && path != "" {
		if pattern == "**" {
			return append(wild, path), true
		}
		var want, got string
		want, pattern, _ = strings.Cut(pattern, "/")
		got, path, _ = strings.Cut(path, "/")
		if want == "*" {
			wild = append(wild, got)
		} else if want != got {
			return nil, false
		}
	}
	return wild, pattern == path
}

func (c *githubCall) serve() reply {
	q := c.w.quota(c.Caller)
	answer, counts := c.admit(q)
	if answer.status == 0 {
		answer = c.revalidate(c.dispatch())
		counts = answer.status != http.StatusNotModified && c.Op != "GetRateLimit" && c.route.needs != appJWT
	}
	if counts {
		q.used++
	}
	if answer.header.Get("X-RateLimit-Limit") == "" {
		q.describe(answer.header)
	}
	answer.header.Set("X-GitHub-Request-Id", fmt.Sprintf("5A4D:B0C5:%08X", c.w.nextID()))
	return answer
}

func (c *githubCall) dispatch() reply {
	if c.route.needs == registrationToken || c.route.needs == browser {
		return c.route.handler(c)
	}
	cred, refusal := c.authenticate()
	if refusal.status != 0 {
		return refusal
	}
	if c.scope = c.w.scopes[c.Scope]; c.route.handler == nil || c.Scope != "" && c.scope == nil {
		return c.unknownScope()
	}
	if refusal := c.authorize(cred); refusal.status != 0 {
		return refusal
	}
	return c.route.handler(c)
}

func (c *githubCall) revalidate(answer reply) reply {
	if c.request.Method != http.MethodGet || answer.status != http.StatusOK {
		return answer
	}
	sum := fnv.New128a()
	sum.Write(answer.body)
	etag := fmt.Sprintf(`"%x"`, sum.Sum(nil))
	answer.header.Set("ETag", "W/"+etag)
	answer.header.Set("Cache-Control", "private, max-age=60, s-maxage=60")
	if strings.Contains(c.request.Header.Get("If-None-Match"), etag) {
		answer.status, answer.body = http.StatusNotModified, nil
		answer.header.Del("Link") // Nothing promises it on a 304, so a client has to have kept it.
	}
	return answer
}

// number reads a positive query parameter.
func (c *githubCall) number(name string, otherwise int) int {
	if n, err := strconv.ParseInt(c.query.Get(name), 10, 32); err == nil && n > 0 {
		return int(n)
	}
	return otherwise
}

// id reads the path's nth wildcard; what is not a number is an id that nothing has.
func (c *githubCall) id(n int) int64 {
	id, _ := strconv.ParseInt(c.Targets[n], 10, 64)
	return id
}

func (c *githubCall) apiURL(format string, args ...any) string {
	return c.w.githubURL + c.w.opts.APIPrefix + fmt.Sprintf(format, args...)
}

// listPage answers with the page of items that was asked for. An empty key gives a bare array.
func listPage[T, J any](c *githubCall, key string, total int, items []T, render func(T) J) reply {
	size := min(c.number("per_page", 30), 100)
	from := min((c.Page-1)*size, len(items))
	page := []J{}
	for _, item := range items[from:min(from+size, len(items))] {
		page = append(page, render(item))
	}
	answer := jsonReply(http.StatusOK, page)
	if key != "" {
		answer.body = fmt.Appendf(nil, `{"total_count":%d,%q:%s}`, total, key, answer.body)
	}

	var links []string
	link := func(rel string, page int) {
		query := maps.Clone(c.query)
		query.Set("page", strconv.Itoa(page))
		links = append(links, fmt.Sprintf(`<%s%s?%s>; rel=%q`, c.w.githubURL, c.request.URL.Path, query.Encode(), rel))
	}
	if last := (len(items) + size - 1) / size; c.Page < last {
		link("next", c.Page+1)
		link("last", last)
	}
	if c.Page > 1 {
		link("prev", c.Page-1)
		link("first", 1)
	}
	if links != nil {
		answer.header.Set("Link", strings.Join(links, ", "))
	}
	return answer
}

func jsonReply[T any](status int, value T) reply {
	body, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only our own plain structs come here.
	}
	return newReply(status, "application/json; charset=utf-8", body)
}

type githubErrorJSON struct {
	Message string `json:"message"`
	Docs    string `json:"documentation_url"`
	Status  string `json:"status"`
}

func githubError(status int, message string) reply {
	return jsonReply(status, githubErrorJSON{cmp.Or(message, http.StatusText(status)), "https://docs.github.com/rest", strconv.Itoa(status)})
}

func notFound() reply { return githubError(http.StatusNotFound, "") }

// orNull makes a zero value show as null.
func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
