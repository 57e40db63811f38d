package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"time"
)

// Listen serves GitHub and AWS on two loopback ports until Close.
func (w *World) Listen() error {
	defer w.lock()()
	github, err := w.listen(w.routeGitHub)
	if err != nil {
		return err
	}
	aws, err := w.listen(w.routeAWS)
	if err != nil {
		return err
	}
	w.githubURL, w.awsURL = github, aws
	return nil
}

func (w *World) listen(route router) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("cannot serve the sandbox on loopback: %w", err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		reply, err := w.serve(r, route, false)
		if err != nil {
			panic(http.ErrAbortHandler) // net/http's way to drop a connection
		}
		maps.Copy(out.Header(), reply.header)
		out.WriteHeader(reply.status)
		_, _ = out.Write(reply.body)
	})}
	w.servers = append(w.servers, server)
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	return "http://" + listener.Addr().String(), nil
}

// Close stops the servers. The world can still be read.
func (w *World) Close() {
	unlock := w.lock()
	servers := w.servers
	w.servers = nil
	unlock()
	for _, server := range servers {
		_ = server.Close()
	}
}

// GitHubURL is the API's base URL, with no final slash. Before Listen, only Transport reaches it.
func (w *World) GitHubURL() string {
	defer w.lock()()
	return w.githubURL + w.opts.APIPrefix
}

// AWSURL is the endpoint of every AWS service. Before Listen, only Transport reaches it.
func (w *World) AWSURL() string {
	defer w.lock()()
	return w.awsURL
}

// Env is the environment, as KEY=VALUE, in which a program reaches this world.
func (w *World) Env() []string {
	return append(w.GitHubEnv(),
		"AWS_ENDPOINT_URL="+w.AWSURL(),
		"AWS_ACCESS_KEY_ID="+AccessKeyID,
		"AWS_SECRET_ACCESS_KEY="+SecretKey,
		"AWS_SESSION_TOKEN=",
		"AWS_REGION="+w.opts.Regions[0],
		"AWS_EC2_METADATA_DISABLED=true",
		"CHECKPOINT_DISABLE=1",
	)
}

// GitHubEnv is the part of Env that reaches GitHub, for use beside another AWS.
func (w *World) GitHubEnv() []string {
	return []string{
		"GITHUB_API_URL=" + w.GitHubURL(),
		"GITHUB_SERVER_URL=" + w.opts.ServerURL,
		"GITHUB_REPOSITORY=" + w.opts.Repo,
		"GH_TOKEN=" + Token,
	}
}

// Transport answers requests on the caller's goroutine, with no sockets, so it works under testing/synctest.
// Whatever the host, a request signed for AWS goes to AWS and any other to GitHub.
func (w *World) Transport() http.RoundTripper { return transport{w, false} }

// Onlooker is Transport for a test's own reading of the world. Its calls take no time, meet no fault and are not logged.
func (w *World) Onlooker() http.RoundTripper { return transport{w, true} }

type transport struct {
	w          *World
	isOnlooker bool
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	route := t.w.routeGitHub
	if strings.HasPrefix(r.Header.Get("Authorization"), "AWS4-") {
		route = t.w.routeAWS
	}
	reply, err := t.w.serve(r, route, t.isOnlooker)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", reply.status, http.StatusText(reply.status)),
		StatusCode:    reply.status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        reply.header,
		Body:          io.NopCloser(bytes.NewReader(reply.body)),
		ContentLength: int64(len(reply.body)),
		Request:       r,
	}, nil
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

func newReply(status int, contentType string, body []byte) reply {
	return reply{status, http.Header{"Content-Type": {contentType}}, body}
}

// A router names a request, without touching the world.
type router func(r *http.Request, body []byte) *exchange

// An exchange is one request on its way through the world.
type exchange struct {
	Call
	answer func() reply // runs under the lock
	// heldUntil is set for a long poll. It runs under the lock, and returns a past time once the poll is to be answered.
	heldUntil func() time.Time
	fault     *fault // the one that struck, if any
	launched  []*Instance
}

var errDropped = &net.OpError{Op: "read", Net: "tcp", Err: errors.New("connection reset by peer")}

func (w *World) serve(r *http.Request, route router, isOnlooker bool) (reply, error) {
	var body []byte
	if r.Body != nil {
		defer r.Body.Close()
		var err error
		if body, err = io.ReadAll(r.Body); err != nil {
			return reply{}, err
		}
	}
	ctx := r.Context()
	x := route(r, body)
	if isOnlooker {
		defer w.lock()()
		return x.answer(), nil
	}
	if err := sleep(ctx, w.opts.Latency/2); err != nil {
		return reply{}, err
	}
	w.runHooks(beforeCall, x.Call)
	if err := w.hold(ctx, x); err != nil {
		return reply{}, err
	}

	answer, fault := w.perform(x)
	if fault.Hang {
		<-ctx.Done()
		return reply{}, ctx.Err()
	}
	w.boot(x.launched)
	w.runHooks(afterCall, x.Call)

	if err := sleep(ctx, w.opts.Latency/2+fault.Delay); err != nil {
		return reply{}, err
	}
	if fault.Drop || fault.LoseReply {
		return reply{}, errDropped
	}
	return answer, nil
}

// hold keeps a long poll waiting. Nothing else runs in the background, so it also wakes for the next event that is due.
func (w *World) hold(ctx context.Context, x *exchange) error {
	for x.heldUntil != nil && ctx.Err() == nil {
		unlock := w.lock()
		left := x.heldUntil().Sub(w.now)
		if len(w.agenda) > 0 && left > 0 {
			left = min(left, max(w.agenda[0].at.Sub(w.now), time.Nanosecond))
		}
		if w.changed == nil {
			w.changed = make(chan struct{})
		}
		changed := w.changed
		if unlock(); left <= 0 {
			break
		}
		select {
		case <-changed:
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (w *World) perform(x *exchange) (answer reply, fault Fault) {
	defer w.lock()()
	if x.fault = w.strike(x.Call); x.fault != nil {
		fault = x.fault.Fault
	}
	if !fault.Drop && !fault.Hang {
		answer = x.answer()
		answer.header.Set("Date", w.now.Format(http.TimeFormat))
	}
	x.Time, x.Status, x.Lost = w.now, answer.status, fault.Drop || fault.Hang || fault.LoseReply
	w.calls = append(w.calls, x.Call)
	return answer, fault
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
