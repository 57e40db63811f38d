package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	smallType, largeType = "g5.xlarge", "g5.12xlarge"
	// poolsTimeout is far longer than the few seconds that Pools takes.
	poolsTimeout = 2 * time.Minute
)

// Pools runs serve's controller while jobs arrive at two pools, and writes its log with a few words on each step.
// It then calls showStatus, while a job still waits.
func Pools(ctx context.Context, out io.Writer, showStatus func(status.Question) error) error {
	w := sandbox.New(sandbox.Options{Seed: 2, Boot: sandbox.BootAfter(BootTime)})
	if err := w.Listen(); err != nil {
		return fmt.Errorf("cannot serve the sandbox on loopback: %w", err)
	}
	defer w.Close()
	w.Refuse(sandbox.Refusal{Type: largeType})
	lines := log.New(out, "", 0) // it keeps the controller's lines and ours apart
	clients, err := connect.Loopback(w)
	if err != nil {
		return err
	}
	served := newController(clients, slog.New(slog.NewTextHandler(lineWriter{lines}, &slog.HandlerOptions{ReplaceAttr: shorten})))

	ctx, stop := context.WithTimeout(ctx, poolsTimeout)
	lines.Print("# Pool gpu keeps one machine warm, and pool big none.")
	exited := make(chan error)
	go func() { exited <- served.Run(ctx) }()
	err = sendJobs(ctx, w, served, lines)
	if err == nil {
		lines.SetOutput(io.Discard)
		question := status.Question{GitHub: clients.GitHub, Cloud: clients.Cloud, Scope: connect.Repo, Regions: []string{connect.Region}}
		w.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Name: "lint", Labels: []string{"self-hosted", "gpu"}})
		for err == nil && !slices.ContainsFunc(status.Read(ctx, question).Waiting, func(job status.WaitingJob) bool { return job.Reason == status.NoCapacity }) {
			err = pace.Pause(ctx, 200*time.Millisecond)
		}
		err = cmp.Or(err, showStatus(question))
	}
	stop()
	return errors.Join(err, <-exited)
}

func newController(clients connect.Clients, logger *slog.Logger) *controller.Controller {
	regions := []string{connect.Region}
	pool := func(name, instanceType string, limits controller.Limits) controller.Pool {
		spec := cloud.Spec{Scope: connect.Repo, Regions: regions, Label: name, Engine: cloud.EC2, InstanceTypes: []string{instanceType}}
		return controller.Pool{Name: name, Limits: limits, Spec: spec.Resolved()}
	}
	return controller.New(controller.Options{
		GitHub: clients.GitHub, Cloud: clients.Cloud, Scope: connect.Repo, Owner: "the demo", Watch: poolsTimeout, Log: logger,
		Pools: []controller.Pool{pool("gpu", smallType, controller.Limits{MaxMachines: 2, Warm: 1}), pool("big", largeType, controller.Limits{MaxMachines: 1})},
		Reconciler: reconcile.New(reconcile.Options{
			GitHub: clients.GitHub, Cloud: clients.Cloud, Scopes: []runner.Scope{connect.Repo}, Regions: regions, Policy: reconcile.DefaultPolicy(),
			Interval: poolsTimeout,
		}),
		Passed: func(reconcile.Report, time.Duration) {},
	})
}

func sendJobs(ctx context.Context, w *sandbox.World, served *controller.Controller, lines *log.Logger) error {
	var jobs []*sandbox.Job
	queue := func(name, pool string) func() {
		return func() {
			jobs = append(jobs, w.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Name: name, Labels: []string{pool}}))
		}
	}
	gpuHas := func(count int, state controller.State) func() bool {
		return func() bool { return served.Status()[0].Machines[state] == count }
	}
	wait := func(until func() bool) (err error) {
		for err == nil && !until() {
			err = pace.Pause(ctx, 20*time.Millisecond)
		}
		return err
	}
	if err := wait(gpuHas(1, controller.Idle)); err != nil {
		return fmt.Errorf("the demo's warm machine did not come online: %w", err)
	}
	for _, step := range []struct {
		says  string
		do    func()
		until func() bool
	}{
		{"Two jobs have runs-on: gpu. One takes the warm machine, and the other waits for a boot.",
			func() { queue("test", "gpu")(); queue("eval", "gpu")() }, gpuHas(2, controller.Working)},
		{"A job has runs-on: big, but EC2 has no " + largeType + ". It stays queued, and serve keeps trying.",
			queue("train", "big"), func() bool { return served.Status()[1].Waiting[status.NoCapacity] == 1 }},
		{"The first job finishes. Its machine ends, and a new one is kept warm.",
			func() { jobs[0].Finish(sandbox.Success) }, gpuHas(1, controller.Idle)},
	} {
		lines.Print("# ", step.says)
		step.do()
		if err := wait(step.until); err != nil {
			return fmt.Errorf("the demo stopped at %q: %w", step.says, err)
		}
	}
	return nil
}

// lineWriter drops the notes and the refusals in full, which the demo's start has already shown.
type lineWriter struct{ lines *log.Logger }

func (w lineWriter) Write(line []byte) (int, error) {
	if text := string(line); !strings.HasPrefix(text, "msg=note") && !strings.HasPrefix(text, `msg="launch failed"`) {
		w.lines.Print(text)
	}
	return len(line), nil
}

// shorten leaves out of the log what would not fit on a terminal's line.
func shorten(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindTime || slices.Contains([]string{slog.LevelKey, "run", "runner", "scale_set", "market", "ec2_reason", "detail"}, attr.Key) {
		return slog.Attr{}
	}
	return attr
}
