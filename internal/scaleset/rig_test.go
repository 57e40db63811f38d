package scaleset_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/internal/scaleset"
)

// rig is a client that listens to scale set gpu, over HTTP.
type rig struct {
	*testing.T
	w       *sandbox.World
	client  *scaleset.Client
	set     scaleset.Set
	session *scaleset.Session
}

func newRig(t *testing.T, troubles sandbox.ScaleSetTroubles) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{T: t, w: sandboxtest.Listen(t, sandbox.Options{})}
	r.w.SetScaleSetTroubles(troubles)
	r.restart()
	return r
}

// restart is a new process, after the last one closed its session or that lapsed.
func (r *rig) restart() {
	r.Helper()
	r.client = sandboxtest.Connect(r.T, r.w).GitHub.ScaleSets(connect.Repo)
	r.listen("")
}

func (r *rig) listen(group string) {
	r.Helper()
	var err error
	r.set, err = r.client.Ensure(r.Context(), group, "gpu", nil)
	r.must(err)
	r.session, err = r.client.Open(r.Context(), r.set, "first")
	r.must(err)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) wantError(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Fatalf("got %v, want %q", err, want)
	}
}

func (r *rig) wantErrorWith(err error, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func (r *rig) queue(name string) *sandbox.Job {
	return r.w.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Name: name, Labels: []string{"gpu"}})
}

func (r *rig) register(name string) *sandbox.Runner {
	r.Helper()
	id, config, err := r.client.Register(r.Context(), r.set.ID, name)
	r.must(err)
	made := r.w.Runner(name)
	if id != made.ID || config != made.State().JITConfig {
		r.Fatalf("got runner %d with %.20q, where GitHub has %d with %.20q", id, config, made.ID, made.State().JITConfig)
	}
	return made
}

// working returns a runner with its job, of which the listener has heard nothing yet.
func (r *rig) working() (*sandbox.Runner, *sandbox.Job) {
	r.Helper()
	job, runner := r.queue("train"), r.register("one")
	r.hear(1, "1 assigned, 0 running: JobAssigned train")
	runner.Connect()
	return runner, job
}

func describe(m *scaleset.Message) string {
	if m == nil {
		return "nothing"
	}
	var events []string
	for _, j := range m.Jobs {
		events = append(events, strings.Join(strings.Fields(fmt.Sprintln(j.Event, j.Name, j.RunnerName, j.Result)), " "))
	}
	return strings.TrimSpace(fmt.Sprintf("%d assigned, %d running: %s", m.Statistics.Assigned, m.Statistics.Running, strings.Join(events, ", ")))
}

// poll leaves the message unacknowledged.
func (r *rig) poll(capacity int, want string) *scaleset.Message {
	r.Helper()
	m, err := r.session.Poll(r.Context(), capacity)
	if r.must(err); describe(m) != want {
		r.Fatalf("heard %q, want %q", describe(m), want)
	}
	return m
}

func (r *rig) hear(capacity int, want string) *scaleset.Message {
	r.Helper()
	m := r.poll(capacity, want)
	r.must(r.session.Acknowledge(r.Context(), m))
	return m
}

// wantCalls compares the calls that do makes, each as its name and status.
func (r *rig) wantCalls(do func(), want ...string) {
	r.Helper()
	r.w.ResetCalls()
	do()
	var got []string
	for _, c := range r.w.Calls() {
		got = append(got, fmt.Sprint(c.Op, " ", c.Status))
	}
	if !slices.Equal(got, want) {
		r.Errorf("the calls were %q, want %q", got, want)
	}
}
