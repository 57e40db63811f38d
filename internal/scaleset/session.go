package scaleset

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// pollTimeout is well above the 50 seconds for which GitHub holds a poll.
const pollTimeout = 90 * time.Second

// A Session is the right to read a set's messages. A set has one at most. It is for one goroutine.
type Session struct {
	// Statistics are those of the set when the session was opened or last refreshed.
	Statistics Statistics

	client      *Client
	set         Set
	id          string
	queue       *url.URL
	token       string
	lastMessage int64
}

type sessionJSON struct {
	SessionID               string
	MessageQueueURL         string
	MessageQueueAccessToken string
	Statistics              Statistics
}

// Open opens the set's session, or returns ErrSessionTaken. The owner is free text.
func (c *Client) Open(ctx context.Context, set Set, owner string) (*Session, error) {
	type ask struct {
		Owner string `json:"ownerName"`
	}
	s := &Session{client: c, set: set}
	err := s.update(decode[sessionJSON](c.call(ctx, http.MethodPost, setPath(set.ID, "/sessions"), nil, encode(ask{owner}))))
	if err == nil {
		return s, nil
	}
	if s.id != "" { // it came without a queue, and would block the next try
		err = errors.Join(err, s.Close(ctx))
	}
	return nil, failed(err, "listen to scale set %s", set.Name)
}

func (s *Session) update(reply sessionJSON, err error) error {
	if err != nil {
		return err
	}
	s.id = reply.SessionID
	queue, err := s.client.parseAddress(reply.MessageQueueURL)
	if err == nil {
		s.queue, s.token, s.Statistics = queue, reply.MessageQueueAccessToken, reply.Statistics
	}
	return err
}

func (s *Session) path() string { return setPath(s.set.ID, "/sessions/"+url.PathEscape(s.id)) }

// Refresh renews the queue's token. Polls can outlive a lost session, so only this shows that it is still ours.
func (s *Session) Refresh(ctx context.Context) error {
	err := s.update(decode[sessionJSON](s.client.call(ctx, http.MethodPatch, s.path(), nil, nil)))
	if statusOf(err) == http.StatusNotFound && !errors.Is(err, ErrSetGone) {
		err = fmt.Errorf("%w: %w", ErrSessionGone, err)
	}
	return failed(err, "refresh the session of scale set %s", s.set.Name)
}

// Close lets another listener take over at once.
func (s *Session) Close(ctx context.Context) error {
	_, err := s.client.call(ctx, http.MethodDelete, s.path(), nil, nil)
	if statusOf(err) == http.StatusNotFound || errors.Is(err, ErrSessionGone) {
		return nil
	}
	return failed(err, "close the session of scale set %s", s.set.Name)
}

// withQueueToken sends a request, which it builds anew after a refresh.
func (s *Session) withQueueToken(ctx context.Context, build func() request) ([]byte, error) {
	for refreshed := false; ; refreshed = true {
		r := build()
		r.authorization = "Bearer " + s.token
		body, err := s.client.send(ctx, r)
		if refreshed || statusOf(err) != http.StatusUnauthorized {
			return body, err
		}
		if err := s.Refresh(ctx); err != nil {
			return nil, err
		}
	}
}

// Poll waits for the next message, and returns nil if none comes within about 50 seconds.
// GitHub assigns jobs up to the capacity, which is a total and includes those that run.
func (s *Session) Poll(ctx context.Context, capacity int) (*Message, error) {
	query := url.Values{}
	if s.lastMessage > 0 {
		query.Set("lastMessageId", strconv.FormatInt(s.lastMessage, 10))
	}
	header := http.Header{"Accept": {"application/json; api-version=" + apiVersion}}
	header.Set("X-ScaleSetMaxCapacity", strconv.Itoa(capacity))
	reply, err := decode[*messageJSON](s.withQueueToken(ctx, func() request {
		return request{method: http.MethodGet, url: withQuery(s.queue, query), header: header, timeout: pollTimeout}
	}))
	if err != nil || reply == nil {
		return nil, failed(err, "poll scale set %s", s.set.Name)
	}
	return reply.message(), nil
}

// Acknowledge takes a message off the queue. Until then GitHub gives it again, to a later session too.
func (s *Session) Acknowledge(ctx context.Context, m *Message) error {
	_, err := s.withQueueToken(ctx, func() request {
		return request{method: http.MethodDelete, url: s.queue.JoinPath(strconv.FormatInt(m.ID, 10))}
	})
	if err != nil && statusOf(err) != http.StatusNotFound {
		return failed(err, "acknowledge a message of scale set %s", s.set.Name)
	}
	s.lastMessage = m.ID
	return nil
}

// Acquire takes jobs that are on offer. GitHub Enterprise Server assigns nothing until then.
func (s *Session) Acquire(ctx context.Context, offers []Job) error {
	var ids []int64
	for _, job := range offers {
		ids = append(ids, job.RequestID)
	}
	if len(ids) == 0 {
		return nil
	}
	a, err := s.client.signIn(ctx, "")
	if err == nil {
		_, err = s.withQueueToken(ctx, func() request {
			return request{method: http.MethodPost, url: a.address(setPath(s.set.ID, "/acquirejobs"), nil), body: encode(ids)}
		})
	}
	if statusOf(err) == http.StatusNotFound { // github.com assigns unasked, and has no such call
		return nil
	}
	return failed(err, "acquire jobs for scale set %s", s.set.Name)
}

// Offers lists the jobs on offer, whether or not a message has announced them.
func (s *Session) Offers(ctx context.Context) ([]Job, error) {
	offers, err := decode[list[Job]](s.client.call(ctx, http.MethodGet, setPath(s.set.ID, "/acquirablejobs"), nil, nil))
	return offers.Value, failed(err, "list the jobs on offer to scale set %s", s.set.Name)
}
