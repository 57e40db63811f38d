package setup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	longestAppName = 34
	// browserPatience is how long GitHub lets the manifest flow take.
	browserPatience = time.Hour
	pollEvery       = 2 * time.Second
)

func (app *appRecord) name() string {
	return "the App " + cmp.Or(app.Slug, strconv.FormatInt(app.ID, 10))
}

// appPermissions has actions for re-runs, checks for saying why a job waits, and contents for the pools file.
func appPermissions(scope runner.Scope) map[string]string {
	runners := lo.Ternary(scope.IsOrg(), "organization_self_hosted_runners", "administration")
	return map[string]string{runners: "write", "actions": "write", "checks": "write", "contents": "read", "metadata": "read"}
}

func describePermissions(scope runner.Scope) string {
	permissions := appPermissions(scope)
	return strings.Join(lo.Map(slices.Sorted(maps.Keys(permissions)), func(name string, _ int) string {
		return strings.ReplaceAll(name, "_", " ") + " (" + permissions[name] + ")"
	}), ", ")
}

// appsURL is the page with the owner's Apps.
func (p *Plan) appsURL() string {
	if p.owner.IsOrg() {
		return p.Server.JoinPath("organizations", p.owner.Login, "settings", "apps").String()
	}
	return p.Server.JoinPath("settings", "apps").String()
}

func (p *Plan) installURL() string {
	query := url.Values{"suggested_target_id": {strconv.FormatInt(p.owner.ID, 10)}}
	// With no repository, GitHub suggests all. An organization's serve has to see the jobs of any that use its pools.
	if p.Serve == nil || p.Org.Owner == "" {
		query["repository_ids[]"] = lo.Map(p.repos, func(r repository, _ int) string { return strconv.FormatInt(r.ID, 10) })
	}
	apps := lo.Ternary(strings.HasPrefix(runner.APIURL(p.Server), "https://api."), "apps", "github-apps") // Enterprise Server has its own path
	return p.Server.JoinPath(apps, p.app.Slug, "installations", "new", "permissions").String() + "?" + query.Encode()
}

func (p *Plan) knowApp(app runner.App) {
	p.app.App, p.app.Proposed, p.app.Settings = app, "", p.appsURL()+"/"+url.PathEscape(app.Slug)
}

// makeApp proposes the same name until an App is known to exist. GitHub refuses a name twice, so none is made twice unawares.
func (p *Plan) makeApp(ctx context.Context) error {
	suffix := "-" + strings.ToLower(rand.Text()[:4])
	p.app.Proposed = cmp.Or(p.app.Proposed, lo.Substring("runnerctl-"+p.scope().Owner, 0, uint(longestAppName-len(suffix)))+suffix)
	if err := p.save(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, browserPatience, errors.New("the App was not confirmed within an hour"))
	defer cancel()
	flow := manifestFlow{
		port: p.Port, browse: p.Browse, action: p.appsURL() + "/new",
		manifest: manifest{Name: p.app.Proposed, URL: p.Server.JoinPath(p.scope().Name()).String(), Permissions: appPermissions(p.scope())},
	}
	return flow.run(ctx, func(code string) (next string, err error) {
		app, key, err := p.GitHub.ConvertManifest(ctx, p.scope(), code)
		if err != nil {
			return "", err
		}
		p.knowApp(app)
		p.Secret = key
		p.Progress("  Made %s: %s", p.app.name(), p.app.Settings)
		return p.installURL(), p.save(context.WithoutCancel(ctx))
	})
}

// notSeenInstalled returns where the App is needed, and no run has yet found it.
func (p *Plan) notSeenInstalled() []runner.Scope {
	if p.app == nil {
		return nil
	}
	return lo.Reject(lo.Union(p.scopes(), p.Repos), func(scope runner.Scope, _ int) bool { return slices.Contains(p.app.Installed, scope.String()) })
}

// awaitInstallation needs the key, since only the App itself can ask where it is installed.
func (p *Plan) awaitInstallation(ctx context.Context) error {
	client, err := p.SignIn(p.app.ID, p.Secret)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, browserPatience)
	defer cancel()
	for told := 0; ; {
		missing := p.notSeenInstalled()
		if len(missing) == 0 {
			return p.save(ctx)
		}
		installed, err := client.IsInstalled(ctx, missing[0])
		if installed {
			p.app.Installed = append(p.app.Installed, missing[0].String())
			continue
		}
		if err == nil && told != len(missing) {
			p.Progress("  Waiting until the App is installed on %s: %s", someOf(namesOf(missing)), p.installURL())
			told = len(missing)
		}
		if err = cmp.Or(err, pace.Pause(ctx, pollEvery)); err != nil {
			return fmt.Errorf("the App is not known to be installed on %s (%w): install it at %s", missing[0].Name(), err, p.installURL())
		}
	}
}

func namesOf(scopes []runner.Scope) []string {
	return lo.Map(scopes, func(s runner.Scope, _ int) string { return s.Name() })
}
