package simulation

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/runner"
)

// network stands between the processes and the sandbox. It holds each
// request until all goroutines are at rest, and then lets one through, so the
// seed decides their order, and anything can happen between any two.
type network struct {
	pageSize  int
	processes []*process // under way
	started   int
	serving   *request

	mu      sync.Mutex
	held    []*request
	stirred chan struct{} // a request has come, or a pass has ended
}

type request struct {
	*http.Request
	process *process
	key     string // orders requests, whichever goroutine came first
	reply   chan reply

	delay time.Duration
	undo  func()
	check func(sandbox.Call) // judges the call once it has had its effect
}

type reply struct {
	response *http.Response
	err      error
	delay    time.Duration
	frozen   time.Duration // the process does not run for so long, and notices no timeout
}

type processKey struct{}

func (s *sim) connect(pageSize int) {
	s.pageSize, s.stirred = pageSize, make(chan struct{}, 1)
	s.w.Before(sandbox.Match{}, s.beforeCall)
	s.w.After(sandbox.Match{}, s.afterCall)
}

func (s *sim) newCloud() *ec2.Client {
	client, err := ec2.New(context.Background(), ec2.Options{AWS: &aws.Config{
		Region:       s.opts.Regions[0],
		BaseEndpoint: aws.String(s.w.AWSURL()),
		Credentials:  credentials.NewStaticCredentialsProvider(sandbox.AccessKeyID, sandbox.SecretKey, ""),
		HTTPClient:   &http.Client{Transport: &s.network, Timeout: 30 * time.Second},
		// The SDK's own pauses are random, and shorter than a power of two seconds. One that ended together with a timeout would race it.
		Retryer: func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) {
				o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
					return time.Second<<attempt - 7*time.Millisecond, nil
				})
			})
		},
	}})
	must(err)
	return client
}

func (s *sim) newGitHub() *runner.Client {
	github, err := runner.New(runner.Options{APIURL: s.w.GitHubURL(), Token: sandbox.Token, Transport: &s.network})
	must(err)
	return github
}

func (n *network) RoundTrip(out *http.Request) (*http.Response, error) {
	ctx := out.Context()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r := &request{Request: out.Clone(ctx), process: ctx.Value(processKey{}).(*process), reply: make(chan reply, 1)}
	// Small pages let a few runners shift as hundreds would. The newest runs are read by the page, and not walked.
	if query := r.URL.Query(); query.Has("per_page") && n.pageSize != fullPage && (query.Has("status") || !strings.HasSuffix(r.URL.Path, "/runs")) {
		query.Set("per_page", strconv.Itoa(n.pageSize))
		r.URL.RawQuery = query.Encode()
	}
	r.key = r.Method + r.URL.RequestURI()
	if out.Body != nil {
		body, err := io.ReadAll(out.Body)
		must(err)
		credential, _, _ := strings.Cut(out.Header.Get("Authorization"), ",") // which names the region
		r.Body, r.key = io.NopCloser(bytes.NewReader(body)), r.key+credential+string(body)
	}
	n.mu.Lock()
	n.held = append(n.held, r)
	n.mu.Unlock()
	n.stir()

	answer := <-r.reply
	time.Sleep(answer.frozen)
	if answer.delay > 0 {
		// Delays and timeouts are both whole seconds, and Go picks at random among timers that fire together.
		// A microsecond keeps them apart, so that a history always plays the same.
		select {
		case <-time.After(answer.delay + time.Microsecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return answer.response, answer.err
}

func (n *network) stir() {
	select {
	case n.stirred <- struct{}{}:
	default:
	}
}

// serve answers requests, in no time, until none is left.
func (s *sim) serve() {
	for {
		synctest.Wait()
		s.catchUp()
		s.reapProcesses()
		synctest.Wait() // for a command that has just begun
		s.mu.Lock()
		slices.SortFunc(s.held, func(a, b *request) int {
			return cmp.Or(cmp.Compare(a.process.number, b.process.number), cmp.Compare(a.key, b.key))
		})
		if len(s.held) == 0 {
			s.mu.Unlock()
			return
		}
		i := s.IntN(len(s.held))
		r := s.held[i]
		s.held = slices.Delete(s.held, i, i+1)
		s.mu.Unlock()

		s.serving = r
		response, err := s.w.Transport().RoundTrip(r.Request) //nolint:bodyclose // The client that asked closes it.
		if r.undo != nil {
			r.undo()
		}
		r.reply <- reply{response, err, r.delay, r.process.frozenTil.Sub(s.now())}
	}
}

func (s *sim) beforeCall(c sandbox.Call) {
	r := s.serving
	s.disturb(r, c)
	switch {
	case c.Write && r.Context().Err() == nil:
		r.check = s.judge(r.process, c)
	case c.Service == sandbox.GitHub:
		r.process.lastRead = s.now()
	case c.Op == "GetSchedule" && s.machineScheduledBy(c) != nil:
		r.process.lastSchedule, _ = s.machineScheduledBy(c).Schedule()
	}
}

func (s *sim) afterCall(c sandbox.Call) {
	r := s.serving
	s.tell("    %v: %v %s%s", r.process, c, c.URL, trouble{c.Lost, r.delay})
	s.noteSighting(r, c)
	if r.check != nil {
		r.check(c)
	}
}

type trouble struct {
	lost  bool
	delay time.Duration
}

func (t trouble) String() (text string) {
	if t.lost {
		text += ", no reply"
	}
	if t.delay > 0 {
		text += ", " + t.delay.String() + " late"
	}
	return text
}

// wait lets time go by, for the world and for the passes under way.
func (s *sim) wait(d time.Duration) {
	until := s.now().Add(d)
	for s.serve(); s.now().Before(until); s.serve() {
		s.sleep(until.Sub(s.now()))
	}
}

// finishPasses waits until no more than so many are under way. With none left, it waits for the commands too.
func (s *sim) finishPasses(leaving int) {
	for s.serve(); s.passesUnderWay() > leaving || leaving == 0 && len(s.processes) > 0; s.serve() {
		s.sleep(time.Hour)
	}
}

func (s *sim) sleep(d time.Duration) {
	if len(s.agenda) > 0 {
		d = min(d, s.agenda[0].at.Sub(s.now()))
	}
	select {
	case <-s.stirred: // by what has been served since
	default:
	}
	select {
	case <-s.stirred:
	case <-time.After(d):
	}
}
