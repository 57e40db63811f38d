package serve

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

const schedulerRole = "arn:aws:iam::" + sandbox.Account + ":role/runnerctl-scheduler"

var appKey = sync.OnceValues(func() ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), err
})

var errKilled = errors.New("the process is dead")

// process is one copy of serve.
type process struct {
	*controller.Controller
	w    *world
	name string

	signal context.CancelFunc
	exited chan struct{}
	err    error // once it has exited

	dead           atomic.Bool
	callsToLive    atomic.Int64 // where above zero, it is killed at that call
	callsToSIGTERM atomic.Int64 // and at this one it gets SIGTERM, while the call is on its way
	terminated     atomic.Bool
	frozenUntil    atomic.Int64 // in Unix seconds
}

// serve starts a copy, put together as the command does it.
func (w *world) serve() *process {
	p := &process{w: w, name: fmt.Sprint("serve", len(w.copies)+1), exited: make(chan struct{})}
	w.copies = append(w.copies, p)
	w.tell("%s starts", p.name)
	ctx, signal := context.WithCancel(context.Background())
	p.signal = signal

	signIn := runner.Options{APIURL: w.GitHubURL(), Token: sandbox.Token, Transport: p}
	if w.asApp {
		signIn.AppID, signIn.AppKey = 1, appKey
	}
	github := must(runner.New(signIn))
	client := must(ec2.New(ctx, ec2.Options{AWS: &aws.Config{
		Region: "us-east-1", BaseEndpoint: aws.String(w.AWSURL()), HTTPClient: &http.Client{Transport: p, Timeout: 30 * time.Second},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: w.accessKey(), SecretAccessKey: sandbox.SecretKey}, nil
		}),
	}}))
	file, book := w.poolsFile(), w.openLedger()
	opts := controller.Options{
		GitHub: github, Cloud: client, Scope: w.scope, Owner: p.name, Watch: w.watch, Pools: file, Regions: []string{"us-east-1"},
		Reload: func(context.Context) ([]controller.Pool, error) { return w.poolsFile(), nil }, ReloadEvery: reloadEvery,
		Reconciler: reconcile.New(reconcile.Options{
			GitHub: github, Cloud: client, Scopes: []runner.Scope{w.scope}, Policy: reconcile.DefaultPolicy(), SchedulerRole: schedulerRole, Interval: w.watch, Ledger: book,
		}),
		Passed:   func(reconcile.Report, time.Duration) {},
		Log:      slog.New(slog.NewTextHandler(p, nil)),
		Announce: func(headline string, details []string) { w.tell("    %s announces: %s %s", p.name, headline, details) },
	}
	if book != nil {
		opts.Allowance = budget.Allowance{USD: w.spending.usd, Book: &budget.Book{Ledger: book, Cloud: client, Scopes: []runner.Scope{w.scope}, Regions: opts.Regions}}
		go opts.Allowance.Watch(ctx)
	}
	if w.adjust != nil {
		w.adjust(&opts)
	}
	p.Controller = controller.New(opts)
	go func() {
		defer close(p.exited)
		defer signal()
		p.err = p.Run(ctx)
	}()
	return p
}

// Write takes a line of the log, without its time.
func (p *process) Write(line []byte) (int, error) {
	if _, rest, _ := strings.Cut(string(line), " "); !p.dead.Load() {
		p.w.tell("    %s: %s", p.name, strings.TrimSpace(rest))
	}
	return len(line), nil
}

// RoundTrip is the process's network. A dead process makes no call, and a frozen one neither makes one nor hears a reply.
func (p *process) RoundTrip(r *http.Request) (*http.Response, error) {
	if p.callsToLive.Add(-1) == 0 {
		p.w.tell("%s is killed before %s %s", p.name, r.Method, r.URL.Path)
		p.dead.Store(true)
		p.signal()
	}
	if p.thaw(); p.dead.Load() {
		return nil, errKilled
	}
	defer p.thaw()
	if r.Body != nil {
		body := must(io.ReadAll(r.Body))
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.HasPrefix(body, []byte("Action=RunInstances")) {
			p.w.noteLaunchCall(p)
		}
	}
	if p.callsToSIGTERM.Add(-1) == 0 {
		p.w.tell("%s gets SIGTERM inside %s %s", p.name, r.Method, r.URL.Path)
		p.terminated.Store(true)
		p.signal()
		p.landLate(r)
		return nil, context.Canceled
	}
	resp, err := p.w.Transport().RoundTrip(r)
	if err != nil && !errors.Is(err, context.Canceled) || err == nil && resp.StatusCode >= 400 && resp.StatusCode != http.StatusNotFound && resp.StatusCode != http.StatusConflict {
		p.w.truths.note("", status.Error, p.w.Now())
	}
	return resp, err
}

// landLate carries out a call whose caller has hung up.
func (p *process) landLate(r *http.Request) {
	late := r.Clone(context.Background())
	if r.Body != nil {
		late.Body = io.NopCloser(bytes.NewReader(must(io.ReadAll(r.Body))))
	}
	if r.Method != http.MethodGet {
		p.w.lateCalls.Go(func() {
			time.Sleep(lateCallLag)
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			_, _ = p.w.Transport().RoundTrip(late.WithContext(ctx))
		})
	}
}

func (p *process) thaw() { time.Sleep(time.Until(time.Unix(p.frozenUntil.Load(), 0))) }

// freeze is a laptop's lid being closed.
func (p *process) freeze(d time.Duration) {
	p.w.tell("%s is frozen for %v", p.name, d)
	p.frozenUntil.Store(time.Now().Add(d).Unix())
}

func (p *process) kill() {
	p.dead.Store(true)
	p.signal()
	<-p.exited
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// terminate is SIGTERM.
func (p *process) terminate() {
	p.w.t.Helper()
	p.w.tell("%s gets SIGTERM", p.name)
	p.terminated.Store(true)
	p.signal()
	p.w.waitFor(p.name+" has exited", 30*time.Second, p.hasExited)
	expect(p.w, "the error after SIGTERM", p.err, nil)
}

func (p *process) running() bool {
	return !p.dead.Load() && !p.terminated.Load() && !p.hasExited() && time.Now().Unix() >= p.frozenUntil.Load()
}

func (p *process) status(pool string) controller.Status {
	all := p.Status()
	return all[slices.IndexFunc(all, func(s controller.Status) bool { return s.Name == pool })]
}

func (w *world) running() []*process {
	return slices.DeleteFunc(slices.Clone(w.copies), func(p *process) bool { return !p.running() })
}
