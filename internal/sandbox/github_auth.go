package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// A Permission is one that an App or a fine-grained token can have.
type Permission string

// The permissions that the API asks for.
const (
	Administration Permission = "administration"
	OrgRunners     Permission = "organization_self_hosted_runners"
	Actions        Permission = "actions"
	Checks         Permission = "checks"
	Contents       Permission = "contents"
	// Secrets covers variables too. No App here has it.
	Secrets Permission = "secrets"
)

var permissions = []Permission{Administration, OrgRunners, Actions, Checks, Contents}

// Access is a level of a permission.
type Access int

// The levels of access.
const (
	NoAccess Access = iota
	Read
	Write
)

func (a Access) String() string { return [...]string{"none", "read", "write"}[a] }

// Grants lowers some permissions. Those that it does not name are at Write.
type Grants map[Permission]Access

func (g Grants) level(p Permission) Access {
	if level, lowered := g[p]; lowered {
		return level
	}
	return Write
}

type credential struct {
	grants       Grants
	expires      time.Time
	installation bool
	app          *App   // of an installation token, where the App was made here
	registersIn  *scope // set for a registration token, which the REST API does not take
}

// Grant sets the most that any token may do under a permission.
func (w *World) Grant(p Permission, level Access) {
	defer w.lock()()
	w.grants[p] = level
}

// GrantReadOnly lets every token read everything and change nothing.
func (w *World) GrantReadOnly() {
	for _, p := range permissions {
		w.Grant(p, Read)
	}
}

// AddToken makes another token valid, such as a workflow's own, which cannot manage runners.
func (w *World) AddToken(token string, grants Grants) {
	defer w.lock()()
	w.tokens[token] = credential{grants: maps.Clone(grants)}
}

// RevokeToken makes a token answer 401.
func (w *World) RevokeToken(token string) {
	defer w.lock()()
	delete(w.tokens, token)
}

func (c *githubCall) authenticate() (cred credential, refusal reply) {
	cred, known := c.w.tokens[c.Caller]
	switch {
	case c.route.needs == appJWT:
		if problem := c.w.checkJWT(c.Caller); problem != "" {
			refusal = githubError(http.StatusUnauthorized, problem)
		}
	case c.Caller == "" && (c.Op == "GetRelease" || c.Op == "GetLatestRelease" || c.Op == "GetRateLimit"):
	case c.Caller == "":
		refusal = githubError(http.StatusUnauthorized, "Requires authentication")
	case !known || cred.registersIn != nil || !cred.expires.IsZero() && !c.w.now.Before(cred.expires):
		refusal = githubError(http.StatusUnauthorized, "Bad credentials")
	}
	return cred, refusal
}

// checkJWT goes by the real clock, since that is the one that the client signed by.
func (w *World) checkJWT(token string) (problem string) {
	var claims jwt.RegisteredClaims
	var err error
	parser := jwt.NewParser(jwt.WithValidMethods([]string{"RS256"}), jwt.WithoutClaimsValidation())
	app := w.appOf(token)
	switch {
	case app != nil:
		_, err = parser.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return app.keyThatSigned(token), nil })
	case w.opts.AppKey == nil:
		_, _, err = parser.ParseUnverified(token, &claims)
	default:
		_, err = parser.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return w.opts.AppKey, nil })
	}
	switch {
	case err != nil || app == nil && w.opts.AppID != 0 && claims.Issuer != strconv.FormatInt(w.opts.AppID, 10):
		return "A JSON web token could not be decoded"
	case !claims.VerifyExpiresAt(time.Now(), true):
		return "'Expiration time' claim ('exp') must be a numeric value representing the future time at which the assertion expires"
	case time.Until(claims.ExpiresAt.Time) > 10*time.Minute:
		return "'Expiration time' claim ('exp') is too far in the future"
	}
	return ""
}

func (c *githubCall) authorize(cred credential) (refusal reply) {
	p, needed := c.route.needs, Read
	if c.Write {
		needed = Write
	}
	if cred.app != nil && c.scope != nil && !cred.app.reaches(c.scope) {
		return notFound()
	}
	if min(cred.grants.level(p), c.w.grants.level(p)) >= needed {
		return reply{}
	}
	refusal = githubError(http.StatusForbidden, "Resource not accessible by personal access token")
	if cred.installation || strings.HasPrefix(c.Caller, "ghs_") {
		refusal = githubError(http.StatusForbidden, "Resource not accessible by integration")
	}
	refusal.header.Set("X-Accepted-GitHub-Permissions", fmt.Sprintf("%s=%s", p, needed))
	return refusal
}

func (w *World) appPermissions() map[Permission]string {
	granted := map[Permission]string{"metadata": "read"}
	for _, p := range permissions {
		if level := w.grants.level(p); level != NoAccess {
			granted[p] = level.String()
		}
	}
	return granted
}

type accountJSON struct {
	Login string `json:"login"`
	Type  string `json:"type"`
}

func (c *githubCall) getUser() reply {
	if c.w.tokens[c.Caller].installation {
		return githubError(http.StatusForbidden, "Resource not accessible by integration")
	}
	return jsonReply(http.StatusOK, accountJSON{"sandbox", "User"})
}

func (c *githubCall) getApp() reply {
	if app := c.w.appOf(c.Caller); app != nil {
		return jsonReply(http.StatusOK, appJSON{ID: app.ID, Slug: app.Slug})
	}
	return jsonReply(http.StatusOK, struct {
		ID          int64                 `json:"id"`
		Slug        string                `json:"slug"`
		Permissions map[Permission]string `json:"permissions"`
	}{cmp.Or(c.w.opts.AppID, 1), "sandbox", c.w.appPermissions()})
}

func (c *githubCall) getInstallation() reply {
	owner, _, _ := strings.Cut(c.Scope, "/")
	if len(c.Targets) > 0 {
		owner = strings.ToLower(c.Targets[0])
	}
	if app := c.w.appOf(c.Caller); c.w.scopes[owner] == nil || app != nil && !app.reaches(cmp.Or(c.scope, c.w.scopes[owner])) {
		return notFound()
	}
	return jsonReply(http.StatusOK, struct {
		ID          int64                 `json:"id"`
		AppID       int64                 `json:"app_id"`
		Account     accountJSON           `json:"account"`
		Permissions map[Permission]string `json:"permissions"`
	}{InstallationID, cmp.Or(c.w.opts.AppID, 1), accountJSON{owner, "Organization"}, c.w.appPermissions()})
}

type tokenJSON struct {
	Token       string                `json:"token"`
	ExpiresAt   string                `json:"expires_at"`
	Permissions map[Permission]string `json:"permissions,omitempty"`
}

func (c *githubCall) createInstallationToken() reply {
	if c.id(0) != InstallationID {
		return notFound()
	}
	token, expires := "ghs_"+c.w.randomText(36), c.w.now.Add(time.Hour)
	app := c.w.appOf(c.Caller)
	c.w.tokens[token] = credential{expires: expires, installation: true, app: app, grants: app.grants()}
	return jsonReply(http.StatusCreated, tokenJSON{token, stamp(expires), c.w.appPermissions()})
}

// stamp writes a time as GitHub and the tags do. The zero time is empty.
func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
