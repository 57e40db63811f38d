package scaleset

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	callTimeout  = 15 * time.Second
	maxTries     = 3
	longestRetry = 30 * time.Second // a longer Retry-After is the caller's to wait out
	maxReply     = 8 << 20
)

// The refusals that callers act on.
var (
	ErrSetGone      = errors.New("the scale set does not exist")
	ErrSessionTaken = errors.New("another listener has the scale set's session")
	ErrSessionGone  = errors.New("the session has ended")
	ErrNoRunner     = errors.New("the runner does not exist")
	ErrRunnerBusy   = errors.New("the runner has a job")

	errSetExists    = errors.New("the scale set exists")
	errRunnerExists = errors.New("the runner exists")
)

// exceptions are parts of the .NET type names by which the service tells its refusals apart.
var exceptions = map[error]string{
	ErrSetGone:      "RunnerScaleSetNotFoundException",
	ErrSessionTaken: "RunnerScaleSetSessionConflictException",
	ErrSessionGone:  "RunnerScaleSetSessionExpiredException",
	ErrNoRunner:     "AgentNotFoundException",
	ErrRunnerBusy:   "JobStillRunningException",
	errSetExists:    "RunnerScaleSetExistsException",
	errRunnerExists: "AgentExistsException",
}

// refusal is an error status from the service.
type refusal struct {
	TypeName, Message string

	status     int
	requestIDs string
}

func (r *refusal) Is(target error) bool {
	name, known := exceptions[target]
	return known && strings.Contains(r.TypeName, name)
}

// HTTPStatusCode lets a launch tell an outage from a refusal.
func (r *refusal) HTTPStatusCode() int { return r.status }

func (r *refusal) Error() string {
	return fmt.Sprintf("GitHub answered %d (%.300s); request %s", r.status, cmp.Or(r.Message, http.StatusText(r.status)), cmp.Or(r.requestIDs, "unknown"))
}

func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

type request struct {
	method        string
	url           *url.URL
	authorization string
	header        http.Header
	body          []byte
	timeout       time.Duration
	retryDenial   bool // a new registration token can be refused for a moment
}

// send returns the reply's body. Every request of the protocol can be repeated.
func (c *Client) send(ctx context.Context, r request) ([]byte, error) {
	return backoff.Retry(ctx, func() ([]byte, error) {
		body, wait, err := c.sendOnce(ctx, r)
		status := statusOf(err)
		denied := status == http.StatusUnauthorized || status == http.StatusForbidden
		switch {
		case err == nil:
			return body, nil
		case wait > 0:
			return nil, fmt.Errorf("%w: %w", err, backoff.RetryAfter(wait))
		case status == 0, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError, denied && r.retryDenial:
			return nil, err
		}
		return nil, backoff.Permanent(err)
	}, backoff.WithMaxTries(maxTries), backoff.WithMaxElapsedTime(longestRetry))
}

func (c *Client) sendOnce(ctx context.Context, r request) (body []byte, retryAfter int, err error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.timeout, callTimeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, r.method, r.url.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, 0, err
	}
	req.Header = http.Header{"Authorization": {r.authorization}, "Content-Type": {"application/json"}, "User-Agent": {"runnerctl"}}
	maps.Copy(req.Header, r.header)
	resp, err := c.http.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok { // the queue's address may hold a secret
		return nil, 0, fmt.Errorf("%s: %w", r.url.Host, withURL.Err)
	}
	if err != nil {
		return nil, 0, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, maxReply))
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if err != nil || resp.StatusCode < http.StatusMultipleChoices {
		if err == nil && resp.StatusCode == http.StatusOK && len(body) == 0 {
			err = errors.New("GitHub's reply was empty")
		}
		return body, 0, err
	}
	refused := &refusal{status: resp.StatusCode, requestIDs: strings.TrimSpace(resp.Header.Get("ActivityId") + " " + resp.Header.Get("X-GitHub-Request-Id"))}
	if json.Unmarshal(body, refused) != nil {
		refused.Message = strings.TrimSpace(string(body))
	}
	retryAfter, _ = strconv.Atoi(resp.Header.Get("Retry-After")) // 0 where there is none
	return nil, retryAfter, refused
}

func encode[T any](value T) []byte {
	data, _ := json.Marshal(value) // only plain structs come here
	return data
}

// decode gives the zero value for the empty body of a 202 or a 204.
func decode[T any](body []byte, err error) (value T, _ error) {
	if err != nil || len(body) == 0 {
		return value, err
	}
	err = json.Unmarshal(body, &value)
	return value, err
}

type list[T any] struct{ Value []T }

func failed(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s: %w", fmt.Sprintf(format, args...), err)
}
