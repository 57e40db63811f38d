package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/runner"
)

// target is the settings that say which GitHub scopes and AWS regions a
// command is about, and how to reach them.
type target struct {
	repos, orgs []input.Repo
	regions     []string

	token  string
	appID  int
	appKey appKey
}

// placeFlags declares the scope and the regions.
func (t *target) placeFlags(flags *pflag.FlagSet) {
	defer under(flags, "Scope and regions")()
	listOf("OWNER/NAME", each(input.RepositoryOrAll)).flag(flags, &t.repos, "repo", "", "the repository that owns the runners; reconcile, list and why also take several, and OWNER/* (default: this workflow's, or the git remote)")
	listOf("NAME", each(input.Organization)).flag(flags, &t.orgs, "org", "", "the organization that owns the runners")
	listOf("LIST", input.Regions).flag(flags, &t.regions, "region", "", `AWS regions, or "all" (default: the AWS configuration's)`)
}

// flags declares the scope, the regions and GitHub's credentials.
func (t *target) flags(flags *pflag.FlagSet) {
	t.placeFlags(flags)
	defer under(flags, "Signing in to GitHub")()
	kind[string]{name: "TOKEN", parse: input.Secret}.flag(flags, &t.token, "github-token", "", "a token that can manage runners (default: GH_TOKEN, GITHUB_TOKEN, then gh's login)")
	count(1, math.MaxInt32).flag(flags, &t.appID, "app-id", "", "act as this GitHub App in place of a token")
	kind[appKey]{name: "KEY", parse: rereadableKey}.flag(flags, &t.appKey, "app-private-key", "", "the App's private key: PEM, base64 or a file's path")
}

// appKey reads the App's key each time that it is needed, since its file may be replaced while serve runs.
type appKey = func() ([]byte, error)

// rereadableKey keeps to the first key where the file can be read only once, as a pipe can.
func rereadableKey(given string) (appKey, error) {
	first, err := input.AppKey(given)
	return func() ([]byte, error) {
		if info, err := os.Stat(strings.TrimSpace(given)); err == nil && !info.Mode().IsRegular() {
			return first, nil
		}
		if key, err := input.AppKey(given); err == nil {
			return key, nil
		}
		return first, nil
	}, err
}

// connection is a target, reached.
type connection struct {
	server  *url.URL
	scopes  []runner.Scope
	github  *runner.Client // nil from connectAWS
	cloud   *ec2.Client
	regions []string
}

// connect reaches GitHub and AWS.
func (a *app) connect(ctx context.Context, t target) (*connection, error) {
	c, err := connectAWS(ctx, t)
	if err != nil {
		return nil, err
	}
	if c.github, err = a.githubClient(ctx, t, c.server); err != nil {
		return nil, input.Mistake(err)
	}
	return c, nil
}

// connectAWS is connect for a command that needs nothing from GitHub.
func connectAWS(ctx context.Context, t target) (*connection, error) {
	c, err := t.locate(ctx)
	if err != nil {
		return nil, err
	}
	if c.cloud, err = ec2.New(ctx, ec2.Options{CacheDir: cacheDir()}); err != nil {
		return nil, input.Mistake(err)
	}
	c.regions, err = c.cloud.Regions(ctx, t.regions)
	if errors.Is(err, ec2.ErrNoRegion) {
		err = input.Mistake(err)
	}
	return c, err
}

// connectGitHub is connect for a command that takes one scope, and has yet to need AWS.
func (a *app) connectGitHub(ctx context.Context, t target) (*connection, error) {
	c, err := t.locate(ctx)
	if err == nil {
		_, err = c.scope()
	}
	if err == nil {
		c.github, err = a.githubClient(ctx, t, c.server)
	}
	return c, input.Mistake(err)
}

// locate begins a connection with its server and its scopes. It makes no call.
func (t target) locate(ctx context.Context) (c *connection, err error) {
	c = new(connection)
	if c.server, err = serverURL(); err == nil {
		c.scopes, err = t.scopes(ctx, c.server)
	}
	return c, input.Mistake(err)
}

// scope returns the scope of a command that takes only one.
func (c *connection) scope() (runner.Scope, error) {
	if len(c.scopes) > 1 || c.scopes[0].Repo == "*" {
		return runner.Scope{}, input.Mistake(errors.New("this command takes one scope: give one --repo or one --org"))
	}
	return c.scopes[0], nil
}

func serverURL() (*url.URL, error) {
	given := cmp.Or(strings.TrimSpace(os.Getenv("GITHUB_SERVER_URL")), "https://github.com")
	server, err := url.Parse(strings.TrimRight(given, "/"))
	if err != nil || server.Host == "" {
		return nil, fmt.Errorf("GITHUB_SERVER_URL: %q is not an address such as https://github.com", given)
	}
	return server, nil
}

func (t target) scopes(ctx context.Context, server *url.URL) ([]runner.Scope, error) {
	named := slices.Concat(t.repos, t.orgs)
	if len(named) == 0 {
		repo, err := currentRepository(ctx)
		if err != nil {
			return nil, err
		}
		named = append(named, repo)
	}
	var scopes []runner.Scope
	for _, n := range named {
		scope := runner.NewScope(server.Host, n.Owner, n.Name)
		// The host is never taken from a remote, or a token would go wherever one points.
		if n.Host != "" && n.Host != scope.Host && n.Host != strings.ToLower(server.Hostname()) {
			return nil, fmt.Errorf("%s is on %s, not %s: set GITHUB_SERVER_URL=https://%[2]s if that is your GitHub, or pass --repo OWNER/NAME",
				scope.Name(), n.Host, scope.Host)
		}
		scopes = append(scopes, scope)
	}
	return lo.Uniq(scopes), nil
}

func currentRepository(ctx context.Context) (input.Repo, error) {
	source, name := "GITHUB_REPOSITORY", os.Getenv("GITHUB_REPOSITORY")
	if !isSet(name) {
		source, name = "the git remote", outputOf(ctx, "git", "ls-remote", "--get-url")
	}
	if name == "" {
		return input.Repo{}, errors.New("no repository is set: pass --repo OWNER/NAME or --org NAME, or run this in a clone")
	}
	repo, err := input.Repository(name)
	if err != nil {
		return input.Repo{}, fmt.Errorf("%s: %w", source, err)
	}
	return repo, nil
}

func (a *app) githubClient(ctx context.Context, t target, server *url.URL) (*runner.Client, error) {
	if (t.appID != 0) != (t.appKey != nil) {
		return nil, errors.New("--app-id and --app-private-key go together: give both, or neither and a token")
	}
	opts := runner.Options{
		APIURL:    cmp.Or(strings.TrimSpace(os.Getenv("GITHUB_API_URL")), runner.APIURL(server)),
		ServerURL: server.String(),
		AppID:     int64(t.appID),
		AppKey:    t.appKey,
		Token:     cmp.Or(t.token, strings.TrimSpace(os.Getenv("GH_TOKEN")), strings.TrimSpace(os.Getenv("GITHUB_TOKEN"))),
	}
	if opts.AppID == 0 && opts.Token == "" {
		opts.RenewToken = func(ctx context.Context) string {
			return outputOf(ctx, "gh", "auth", "token", "--hostname", server.Host)
		}
		opts.Token = opts.RenewToken(ctx)
	}
	a.step.Mask(opts.Token)
	if t.appKey != nil {
		key, _ := t.appKey() // runner.New reports a failure
		a.step.Mask(string(key))
	}
	return runner.New(opts)
}

// outputOf asks an optional tool a question; a missing or failing one answers "".
func outputOf(ctx context.Context, name string, args ...string) string {
	out, err := exec.CommandContext(ctx, name, args...).Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(out))
}

// cacheDir prefers the runner's own folder, since workflows often set HOME to
// a path that exists only on the GPU machine.
func cacheDir() string {
	base := os.Getenv("RUNNER_TOOL_CACHE")
	if base == "" {
		var err error
		if base, err = os.UserCacheDir(); err != nil {
			return ""
		}
	}
	return filepath.Join(base, "runnerctl")
}
