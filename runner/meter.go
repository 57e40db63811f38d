package runner

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// After this many calls in a row have had their credentials refused, only one call in each rejectionPause is sent.
	rejectionsWithoutPause = 10
	rejectionPause         = 20 * time.Second
)

// meter counts the calls that cost quota, and holds calls back while GitHub refuses the credentials.
// GitHub blocks an address that keeps sending bad ones.
type meter struct {
	next    http.RoundTripper
	charged atomic.Int64

	mu         sync.Mutex
	rejections int
	nextTry    time.Time
}

func (m *meter) RoundTrip(req *http.Request) (*http.Response, error) {
	if m.holdsBack() {
		body := io.NopCloser(strings.NewReader(`{"message": "Bad credentials"}`))
		return &http.Response{StatusCode: http.StatusUnauthorized, Header: http.Header{}, Body: body, Request: req}, nil
	}
	resp, err := m.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusNotModified {
		m.charged.Add(1)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rejections++; resp.StatusCode != http.StatusUnauthorized {
		m.rejections = 0
	}
	return resp, nil
}

func (m *meter) holdsBack() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rejections >= rejectionsWithoutPause && time.Now().Before(m.nextTry) {
		return true
	}
	m.nextTry = time.Now().Add(rejectionPause)
	return false
}

// Charged is how many of the Client's calls have cost quota so far.
func (c *Client) Charged() int { return int(c.meter.charged.Load()) }
