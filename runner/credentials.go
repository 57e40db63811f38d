package runner

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/golang-jwt/jwt/v4"
)

// bearer adds a token. After GitHub has refused it, it asks for a new one.
type bearer struct {
	token atomic.Pointer[string]
	renew func(context.Context) string // may be nil
	next  http.RoundTripper
}

func (b *bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+*b.token.Load())
	resp, err := b.next.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized && b.renew != nil {
		if token := b.renew(req.Context()); token != "" {
			b.token.Store(&token)
		}
	}
	return resp, err
}

// appSigner reads the App's key for each signature, of which there is about one an hour, since its file may have been replaced.
type appSigner func() ([]byte, error)

func (read appSigner) Sign(claims jwt.Claims) (string, error) {
	text, err := read()
	if err != nil {
		return "", err
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM(text)
	if err != nil {
		return "", err
	}
	return jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(key)
}
