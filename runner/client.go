// Package runner is runnerctl's view of GitHub: self-hosted runners, and the
// runs and jobs that use them.
package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/golang-jwt/jwt/v4"

	"github.com/runnerctl/runnerctl/internal/scaleset"
)

const (
	publicAPI = "https://api.github.com"

	// GitHub cuts a request off after 10 seconds; the rest is for the network.
	requestTimeout = 15 * time.Second
	maxRedirects   = 5
	maxIdleConns   = 32
)

// Options configures a Client. It needs a Token, or an AppID with its AppKey;
// the App wins where there are both.
type Options struct {
	// APIURL is used exactly as given. Empty means github.com's.
	APIURL string
	// ServerURL is the web address, which the scale set service asks for. Empty means https and a scope's host.
	ServerURL string
	Token     string
	AppID     int64
	AppKey    func() (pem []byte, _ error)
	// RenewToken, where set, is asked for a new Token after GitHub has refused the old. It may return "".
	RenewToken func(context.Context) string
	// Transport carries the requests. Nil means the network.
	Transport http.RoundTripper
}

// Client reaches one GitHub host. It obeys rate limits, repeats reads that
// fail in passing, and makes each repeated read conditional, which costs no
// quota. It is safe for concurrent use.
type Client struct {
	base      *url.URL
	serverURL string
	transport http.RoundTripper
	meter     *meter // around transport, for the REST API

	token *session // nil for an App
	names sync.Map // a currentName for each scope and asker

	app           *session // signs as the App itself, to find its installations
	appTransport  *ghinstallation.AppsTransport
	mu            sync.Mutex
	installations map[string]*session // by owner
	scaleSets     map[Scope]*scaleset.Client
}

// New returns a Client. It makes no call.
func New(opts Options) (*Client, error) {
	api := strings.TrimRight(cmp.Or(opts.APIURL, publicAPI), "/")
	base, err := url.Parse(api + "/")
	if err != nil || base.Host == "" || base.Scheme != "https" && base.Scheme != "http" {
		return nil, fmt.Errorf("the GitHub API's address %q is not a URL such as https://HOST/api/v3: check GITHUB_API_URL", opts.APIURL)
	}
	c := &Client{base: base, transport: opts.Transport, installations: map[string]*session{}}
	c.serverURL, c.scaleSets = strings.TrimRight(opts.ServerURL, "/"), map[Scope]*scaleset.Client{}
	if c.transport == nil {
		c.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: time.Minute}
	}
	c.meter = &meter{next: c.transport}
	switch {
	case opts.AppID != 0:
		if _, err := appSigner(opts.AppKey).Sign(jwt.RegisteredClaims{}); err != nil {
			return nil, fmt.Errorf("the GitHub App's private key is unusable (%w): generate one in the App's settings", err)
		}
		if c.appTransport, err = ghinstallation.NewAppsTransportWithOptions(c.meter, opts.AppID, ghinstallation.WithSigner(appSigner(opts.AppKey))); err != nil {
			return nil, err
		}
		c.appTransport.BaseURL = api
		c.app = c.newSession(c.appTransport)
	case opts.Token != "":
		withToken := &bearer{renew: opts.RenewToken, next: c.meter}
		withToken.token.Store(&opts.Token)
		c.token = c.newSession(withToken)
	default:
		return nil, errors.New("no GitHub credentials: pass --github-token, or --app-id with --app-private-key, " +
			"or set GH_TOKEN, or run `gh auth login`. See docs/setup.md")
	}
	return c, nil
}

func (c *Client) newSession(authenticated http.RoundTripper) *session {
	return &session{base: c.base, http: &http.Client{
		Transport: &revalidator{next: timed{authenticated}},
		// Both kinds of credentials are added to every request, whatever its host.
		CheckRedirect: func(req *http.Request, via []*http.Request) error {
			if req.URL.Host != c.base.Host || req.URL.Scheme != c.base.Scheme || len(via) > maxRedirects {
				return fmt.Errorf("refusing a redirect to %s: check GITHUB_API_URL", req.URL.Host)
			}
			return nil
		},
	}}
}

// session returns the credentials that reach the scope. An App has one
// installation for each account.
func (c *Client) session(ctx context.Context, scope Scope) (*session, error) {
	if c.token != nil {
		return c.token, nil
	}
	c.mu.Lock()
	s := c.installations[scope.Owner]
	c.mu.Unlock()
	if s != nil {
		return s, nil
	}

	found, err := c.installation(ctx, scope)
	if err != nil {
		return nil, newAppError(err.Error(), status(err), err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.installations[scope.Owner] == nil {
		c.installations[scope.Owner] = c.newSession(ghinstallation.NewFromAppsTransport(c.appTransport, found.GetID()))
	}
	return c.installations[scope.Owner], nil
}

// forget has the next call look the App's installation up again.
func (c *Client) forget(scope Scope, stale *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.installations[scope.Owner] == stale {
		delete(c.installations, scope.Owner)
	}
}

// timed reads a whole reply within the timeout. http.Client.Timeout would leak a
// timer for each error reply, because go-github v57 never closes that reply's body.
type timed struct{ next http.RoundTripper }

func (t timed) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(req.Context(), requestTimeout)
	defer cancel()
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

// APIURL returns the API's address for the server at serverURL: github.com, a
// ghe.com subdomain or a GitHub Enterprise Server.
func APIURL(serverURL *url.URL) string {
	host := strings.ToLower(serverURL.Host)
	if host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return "https://api." + host
	}
	return serverURL.Scheme + "://" + host + "/api/v3"
}
