// Package scaleset speaks GitHub's runner scale set protocol. A scale set is a named pool of
// single-job runners: GitHub assigns jobs to it, and its one listener supplies the runners.
//
// GitHub does not document the protocol. This follows the source of its own client, and users' reports.
package scaleset

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"golang.org/x/sync/semaphore"
)

const (
	apiVersion = "6.0-preview"
	// renewBefore is how long before its expiry the admin token is replaced.
	renewBefore = time.Minute
	// signInPause is the time between sign-ins, once a few in a row have failed.
	signInPause, signInsWithoutPause = time.Minute, 5
)

// Options configure a Client.
type Options struct {
	API      *url.URL // GitHub's REST API
	ScopeURL string   // the web address of the repository or organization
	// Transport must add no credential, since the service is on other hosts than the API.
	Transport http.RoundTripper
	// RegistrationToken is the only use that is made of the user's own credential.
	RegistrationToken func(context.Context) (string, error)
}

// Client reaches the scale sets of one repository or organization. It is safe for concurrent use.
type Client struct {
	opts Options
	http *http.Client

	turn  *semaphore.Weighted // guards admin, and lets a waiting caller give up
	admin admin
	// The callers share a failed sign-in, or a hundred pools would each try for themselves.
	failure  error
	failures int
	retryAt  time.Time
}

// admin is the service's address, and the token for it.
type admin struct {
	service *url.URL
	token   string
	expires time.Time
}

// New returns a Client. It makes no call.
func New(opts Options) *Client {
	return &Client{opts: opts, http: &http.Client{Transport: opts.Transport}, turn: semaphore.NewWeighted(1)}
}

// signIn returns a good admin token, and never the refused one.
func (c *Client) signIn(ctx context.Context, refused string) (admin, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return admin{}, err
	}
	defer c.turn.Release(1)
	if c.admin.token != refused && time.Until(c.admin.expires) > renewBefore {
		return c.admin, nil
	}
	if time.Now().Before(c.retryAt) {
		return admin{}, c.failure
	}
	fresh, err := c.newAdmin(ctx)
	switch {
	case err == nil:
		c.admin, c.failures = fresh, 0
	case ctx.Err() == nil:
		if c.failures++; c.failures >= signInsWithoutPause {
			c.failure, c.retryAt = err, time.Now().Add(signInPause)
		}
	}
	return fresh, err
}

func (c *Client) newAdmin(ctx context.Context) (admin, error) {
	registration, err := c.opts.RegistrationToken(ctx)
	if err != nil {
		return admin{}, err
	}
	type ask struct {
		URL   string `json:"url"`
		Event string `json:"runner_event"`
	}
	reply, err := decode[struct{ URL, Token string }](c.send(ctx, request{
		method: http.MethodPost, url: c.opts.API.JoinPath("actions/runner-registration"), authorization: "RemoteAuth " + registration,
		body: encode(ask{c.opts.ScopeURL, "register"}), retryDenial: true,
	}))
	if err != nil {
		// Not wrapped, so that this 404 cannot pass for that of a runner or a set.
		return admin{}, fmt.Errorf("cannot sign in to the scale set service for %s: %s", c.opts.ScopeURL, err.Error())
	}
	service, err := c.parseAddress(reply.URL)
	if err != nil {
		return admin{}, err
	}
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(reply.Token, &claims); err != nil || claims.ExpiresAt == nil {
		return admin{}, errors.New("the scale set service gave a token without an expiry")
	}
	return admin{service, reply.Token, claims.ExpiresAt.Time}, nil
}

// parseAddress reads an address that is about to be sent a token.
func (c *Client) parseAddress(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != c.opts.API.Scheme {
		return nil, errors.New("the scale set service gave no usable https address")
	}
	return address, nil
}

func (a admin) address(path string, query url.Values) *url.URL {
	return withQuery(withQuery(a.service.JoinPath(path), query), url.Values{"api-version": {apiVersion}})
}

// call sends a request to the service. The admin token can die before its expiry, so a 401 gets a new one.
func (c *Client) call(ctx context.Context, method, path string, query url.Values, body []byte) ([]byte, error) {
	for refused := ""; ; {
		a, err := c.signIn(ctx, refused)
		if err != nil {
			return nil, err
		}
		reply, err := c.send(ctx, request{method: method, url: a.address(path, query), authorization: "Bearer " + a.token, body: body})
		if refused != "" || statusOf(err) != http.StatusUnauthorized {
			return reply, err
		}
		refused = a.token
	}
}

// withQuery adds to the query that an address from GitHub already has.
func withQuery(address *url.URL, more url.Values) *url.URL {
	joined, query := *address, address.Query()
	for name, values := range more {
		query[name] = values
	}
	joined.RawQuery = query.Encode()
	return &joined
}
