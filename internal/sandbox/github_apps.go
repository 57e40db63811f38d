package sandbox

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"github.com/samber/lo"
)

// An App is one that was made through the manifest flow. Its pages are served beside the API, where that has no prefix.
type App struct {
	ID   int64
	Slug string
	Manifest

	owner        *scope
	keys         []*rsa.PrivateKey
	code         string // until it is used
	made         time.Time
	installed    bool
	repositories []string // ids; with none, it is installed on all
}

// A Manifest describes an App.
type Manifest struct {
	Name, URL   string
	Public      bool
	RedirectURL string                `json:"redirect_url"`
	Permissions map[Permission]string `json:"default_permissions"`
	Hook        *struct{ URL string } `json:"hook_attributes"`
}

type appJSON struct {
	ID   int64  `json:"id"`
	Slug string `json:"slug"`
	PEM  string `json:"pem,omitempty"`
}

// Apps returns an organization's Apps, oldest first.
func (w *World) Apps(org string) []App {
	defer w.lock()()
	return lo.FromSlicePtr(w.scope(org).apps)
}

// GenerateKey gives an App one more key, as its settings page does.
func (w *World) GenerateKey(slug string) string {
	defer w.lock()()
	return w.findApp(func(app *App) bool { return app.Slug == slug }).generateKey()
}

func (app *App) generateKey() string {
	key := lo.Must(rsa.GenerateKey(rand.Reader, 2048))
	app.keys = append(app.keys, key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
}

func (w *World) findApp(matches func(*App) bool) *App {
	for _, s := range w.scopes {
		if app, found := lo.Find(s.apps, matches); found {
			return app
		}
	}
	return nil
}

// appOf returns the App that a JWT claims to be from, if it was made here.
func (w *World) appOf(token string) *App {
	var claims jwt.RegisteredClaims
	_, _, _ = jwt.NewParser().ParseUnverified(token, &claims) // anything else has no issuer
	return w.findApp(func(app *App) bool { return strconv.FormatInt(app.ID, 10) == claims.Issuer })
}

// keyThatSigned returns nil, against which nothing verifies, if none of the App's did.
func (app *App) keyThatSigned(token string) any {
	last := strings.LastIndex(token, ".")
	for _, key := range app.keys {
		if jwt.SigningMethodRS256.Verify(token[:last], token[last+1:], &key.PublicKey) == nil {
			return &key.PublicKey
		}
	}
	return nil
}

func (app *App) reaches(s *scope) bool {
	isSelected := len(app.repositories) == 0 || slices.Contains(app.repositories, strconv.FormatInt(s.id, 10))
	return app.installed && (s == app.owner || strings.HasPrefix(s.name, app.owner.name+"/") && isSelected)
}

// grants are those of the App's manifest. An App that was not made here has all but Secrets.
func (app *App) grants() Grants {
	grants := Grants{Secrets: NoAccess}
	for _, p := range permissions {
		if app != nil {
			grants[p] = map[string]Access{"read": Read, "write": Write}[app.Permissions[p]]
		}
	}
	return grants
}

func webPage(status int, title, body string) reply {
	return newReply(status, "text/html; charset=utf-8", fmt.Appendf(nil, `<!doctype html><title>%s</title><link rel="icon" href="data:,"><h1>%[1]s</h1>%s`, title, body))
}

// buttonPage has a form that posts the fields.
func buttonPage(label, action string, fields url.Values) reply {
	form := fmt.Sprintf(`<form method="post" action="%s">`, html.EscapeString(action))
	for name, values := range fields {
		for _, value := range values {
			form += fmt.Sprintf(`<input type="hidden" name="%s" value="%s">`, html.EscapeString(name), html.EscapeString(value))
		}
	}
	return webPage(http.StatusOK, label, form+fmt.Sprintf(`<button value="%s">%[1]s</button></form>`, label))
}

func (c *githubCall) form() url.Values {
	form, _ := url.ParseQuery(string(c.body))
	return form
}

func (c *githubCall) proposeApp() reply {
	return buttonPage("Create GitHub App", "/organizations/"+c.Targets[0]+"/settings/apps", url.Values{"manifest": c.form()["manifest"], "state": c.query["state"]})
}

func (c *githubCall) confirmApp() reply {
	app := &App{ID: c.w.nextID(), owner: c.w.scopes[strings.ToLower(c.Targets[0])], code: c.w.randomText(40), made: c.w.now}
	err := json.Unmarshal([]byte(c.form().Get("manifest")), &app.Manifest)
	app.Slug = strings.ToLower(app.Name)
	switch {
	case app.owner == nil:
		return notFound()
	case err != nil, app.URL == "", app.RedirectURL == "", len(app.Name) > 34, app.Hook != nil && app.Hook.URL == "":
		return webPage(http.StatusUnprocessableEntity, "Invalid GitHub App configuration", "")
	case c.w.findApp(func(other *App) bool { return other.Slug == app.Slug }) != nil:
		return webPage(http.StatusUnprocessableEntity, "Name has already been taken", "")
	}
	app.owner.apps = append(app.owner.apps, app)
	moved := webPage(http.StatusFound, "", "")
	moved.header.Set("Location", app.RedirectURL+"?"+url.Values{"code": {app.code}, "state": c.form()["state"]}.Encode())
	return moved
}

func (c *githubCall) convertManifest() reply {
	app := c.w.findApp(func(app *App) bool { return app.code == c.Targets[0] && c.w.now.Sub(app.made) < time.Hour })
	if app == nil {
		return notFound()
	}
	app.code = ""
	return jsonReply(http.StatusCreated, appJSON{app.ID, app.Slug, app.generateKey()})
}

func (c *githubCall) proposeInstallation() reply {
	return buttonPage("Install", "/apps/"+c.Targets[0]+"/installations", c.query)
}

func (c *githubCall) installApp() reply {
	app := c.w.findApp(func(app *App) bool { return app.Slug == c.Targets[0] })
	if app == nil || c.form().Get("suggested_target_id") != strconv.FormatInt(app.owner.id, 10) {
		return notFound()
	}
	app.installed, app.repositories = true, append(app.repositories, c.form()["repository_ids[]"]...)
	return webPage(http.StatusOK, "Installed", `<p id="installed">The App is installed.`)
}
