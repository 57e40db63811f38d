package provision

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/google/go-cmp/cmp"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/runner"
	"github.com/runnerctl/runnerctl/terraform"
)

const (
	bootTime = 40 * time.Second
	otherVPC = "vpc-0123456789abcdef0"
)

var runInstances = sandbox.Match{Op: "RunInstances"}

// rig is a sandbox and the options for a launch in it, with the real clients.
type rig struct {
	*sandbox.World
	t    testing.TB
	opts StartOptions
	// engine, where set, stands in for the one that the options name.
	engine ec2.Backend

	mu      sync.Mutex
	boots   []sandbox.Boot // for the next machines; later ones come online after bootTime
	events  []progress.Event
	secrets []string
}

// inSandbox runs a test on a simulated clock, so that the real timeouts and
// polling intervals cost nothing and elapsed times are exact.
func inSandbox(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	inWorld(t, sandbox.Options{PendingFor: 5 * time.Second}, test)
}

func inWorld(t *testing.T, world sandbox.Options, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		world.Boot = r.nextBoot
		r.World = sandbox.New(world)
		r.connect(r.Transport())
		test(t, r)
	})
}

func (r *rig) connect(transport http.RoundTripper) {
	github, err := runner.New(runner.Options{APIURL: r.GitHubURL(), Token: sandbox.Token, Transport: transport})
	if err != nil {
		r.t.Fatal(err)
	}
	r.opts = StartOptions{
		GitHub: github, Cloud: r.cloudClient(transport, credentials.NewStaticCredentialsProvider(sandbox.AccessKeyID, sandbox.SecretKey, "")),
		Progress: func(e progress.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, e)
		},
		Secret: func(secret string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.secrets = append(r.secrets, secret)
		},
		Spec: cloud.Spec{
			Scope: runner.NewScope("github.com", "acme", "ml"), Regions: []string{"us-east-1"}, Engine: cloud.EC2,
		},
	}
}

func (r *rig) cloudClient(transport http.RoundTripper, keys aws.CredentialsProvider) *ec2.Client {
	client, err := ec2.New(r.t.Context(), ec2.Options{AWS: &aws.Config{
		BaseEndpoint: aws.String(r.AWSURL()), Credentials: keys, HTTPClient: &http.Client{Transport: transport},
	}})
	if err != nil {
		r.t.Fatal(err)
	}
	return client
}

func (r *rig) nextBoot(*sandbox.Instance) sandbox.Boot {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.boots) == 0 {
		return sandbox.Boot{After: bootTime}
	}
	boot := r.boots[0]
	r.boots = r.boots[1:]
	return boot
}

// inRun makes the launch part of a new job of the run, and returns that job.
func (r *rig) inRun(run *sandbox.Run, name string) *sandbox.Job {
	job := run.Job(name)
	if job == nil {
		job = run.AddJob(sandbox.JobSpec{Name: name})
	}
	host := r.AddRunner(sandbox.RunnerSpec{Scope: "acme"})
	if !job.Start(host) {
		r.t.Fatalf("job %s cannot start", name)
	}
	r.opts.Workflow = launch.Workflow{Run: runner.RunRef{Repo: runner.NewScope("github.com", "acme", "ml"), ID: run.ID}, Attempt: run.Attempt(), RunnerName: host.Name}
	return job
}

func (r *rig) startWith(ctx context.Context) (launch.Result, error) {
	if r.engine == nil {
		return Start(ctx, r.opts)
	}
	opts := r.opts
	opts.Engine = cloud.Terraform
	return start(ctx, opts, func(terraform.Options) func(context.Context) (ec2.Backend, error) {
		return func(context.Context) (ec2.Backend, error) { return r.engine, nil }
	})
}

// launch returns the first machine of a launch that must succeed.
func (r *rig) launch() *sandbox.Instance {
	r.t.Helper()
	return r.Instance(r.succeed().Machines[0].ID)
}

func (r *rig) succeed() launch.Result {
	r.t.Helper()
	result, err := r.startWith(r.t.Context())
	if err != nil {
		r.t.Fatalf("Start: %v\n%s", err, r.log())
	}
	return result
}

// fail expects a launch to fail with those words, and to leave nothing behind.
func (r *rig) fail(words ...string) (launch.Result, error) {
	r.t.Helper()
	machines, runners := r.Live(), r.Runners()
	result, err := r.startWith(r.t.Context())
	r.wantError(err, words...)
	r.wantOnly(machines, runners)
	return result, err
}

// refuse expects one problem, the caller's to fix, before anything is made.
func (r *rig) refuse(words ...string) {
	r.t.Helper()
	r.ResetCalls()
	_, err := r.fail(words...)
	if ok := input.IsMistake(err); !ok || strings.Contains(err.Error(), "\n") {
		r.t.Errorf("want one mistake, got %v", err)
	}
	if writes := r.Calls().Writes(); len(writes) > 0 {
		r.t.Errorf("a refused launch made these calls: %v", writes.Ops())
	}
}

func (r *rig) wantError(err error, words ...string) {
	r.t.Helper()
	if err == nil {
		r.t.Fatalf("Start succeeded\n%s", r.log())
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			r.t.Errorf("the error lacks %q: %v", word, err)
		}
	}
}

// wantOnly expects nothing to exist but these.
func (r *rig) wantOnly(machines []*sandbox.Instance, runners []*sandbox.Runner) {
	r.t.Helper()
	for _, m := range r.Live() {
		if !slices.Contains(machines, m) {
			r.t.Errorf("%s is left running\n%s", m, r.log())
		}
	}
	for _, registration := range r.Runners() {
		if !slices.Contains(runners, registration) {
			r.t.Errorf("runner %s is left registered\n%s", registration.Name, r.log())
		}
	}
}

func (r *rig) wantJust(m *sandbox.Instance) {
	r.t.Helper()
	r.wantOnly([]*sandbox.Instance{m}, []*sandbox.Runner{m.Runner()})
}

func (r *rig) said(level progress.Level, words string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.events, func(e progress.Event) bool { return e.Level == level && strings.Contains(e.Text, words) })
}

func (r *rig) wantSaid(level progress.Level, words string) {
	r.t.Helper()
	if !r.said(level, words) {
		r.t.Errorf("nothing of level %d says %q:\n%s", level, words, r.log())
	}
}

func (r *rig) log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var b strings.Builder
	for _, e := range r.events {
		b.WriteString(e.Text + "\n")
	}
	return b.String()
}

func wantSame[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func placesTried(result launch.Result) (places []string) {
	for _, attempt := range result.Attempts {
		places = append(places, attempt.String())
	}
	return places
}
