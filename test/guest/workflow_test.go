//go:build lab

package guest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/runnerservice"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	tools "github.com/runnerctl/runnerctl/test/lab"
)

type step = runnerservice.Step

// A workflow is one run in the sandbox: a job that calls `runnerctl start`, and a job "train" for the machine. The
// machine is a guest, which downloads GitHub's real runner.
type workflow struct {
	*machine
	world    *sandbox.World
	service  *runnerservice.Service
	run      *sandbox.Run
	train    *sandbox.Job
	launched chan *sandbox.Instance
	instance *sandbox.Instance
	flags    []string // more of `runnerctl start`'s
}

func newWorkflow(m *machine, steps ...step) *workflow {
	return newWorkflowOf(m, runnerservice.Job{Steps: steps})
}

func newWorkflowOf(m *machine, train runnerservice.Job) *workflow {
	w := &workflow{machine: m, launched: make(chan *sandbox.Instance, 1)}
	archive := m.lab.realRunner()
	m.download = func(out http.ResponseWriter, _ *http.Request) { _, _ = out.Write(archive) }
	w.world = sandboxtest.Listen(m.TB, sandbox.Options{
		ServerURL: mockURL,
		Release:   sandbox.Release{Version: tools.RunnerVersion, URL: m.config.Download.URL, SHA256: fmt.Sprintf("%x", sha256.Sum256(archive))},
		Boot: func(i *sandbox.Instance) sandbox.Boot {
			w.launched <- i
			return sandbox.Boot{Never: true} // Only the real runner's own session brings it online.
		},
	})
	w.service = runnerservice.New(w.world, runnerservice.Options{SilentAfter: patience, Logf: m.Logf})
	m.github = w.service
	w.service.Define("train", train)
	w.run = w.world.AddRun(sandbox.RunSpec{})
	w.run.AddJob(sandbox.JobSpec{Name: "start", Hosted: true})
	w.train = w.run.AddJob(sandbox.JobSpec{Name: "train", Labels: []string{"gpu"}, Needs: []string{"start"}})
	m.Cleanup(func() {
		if m.Failed() {
			m.Logf("job log:\n%s", w.service.Log(w.train))
		}
	})
	return w
}

func (w *workflow) runnerctl(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.Context(), tools.Binary(w.TB), args...)
	cmd.Env = append(w.world.Env(), "HOME="+w.TempDir())
	return cmd
}

// The runner drops a job if its worker takes over 30 seconds to start, which happens under emulation.
const waitForSlowWorker = "echo GITHUB_ACTIONS_RUNNER_CHANNEL_TIMEOUT=300 >>.env"

// runStartJob has boot run the user data that `runnerctl start` sends, and returns once that has seen the runner online.
func (w *workflow) runStartJob(boot func(userData []byte), preRunnerScript ...string) {
	w.Helper()
	job := w.run.Job("start")
	start := w.runnerctl("start", "--engine", "ec2", "--label", "gpu", "--retries", "1", "--skip-gpu-check", "--boot-timeout", "30m",
		"--pre-runner-script", strings.Join(append(preRunnerScript, waitForSlowWorker), "\n"))
	start.Args = append(start.Args, w.flags...)
	start.Env = slices.Concat(start.Env, w.run.Env(), []string{"RUNNER_NAME=" + job.RunnerName()})
	var output bytes.Buffer
	start.Stdout, start.Stderr = &output, &output
	if err := start.Start(); err != nil {
		w.Fatal(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- start.Wait() }()

	select {
	case w.instance = <-w.launched:
	case err := <-exited:
		w.Fatalf("runnerctl start launched nothing: %v\n%s", err, &output)
	}
	w.secrets = append(w.secrets, w.instance.Runner().State().JITConfig)
	began := time.Now()
	boot(w.instance.Launch().UserData)
	w.waitFor("runnerctl start to exit", func() bool { return len(exited) > 0 })
	if err := <-exited; err != nil {
		w.Fatalf("runnerctl start: %v\n%s", err, &output)
	}
	w.Logf("online after %.0fs, %.0fs of that waiting for the host", time.Since(began).Seconds(), w.delayedSince(began).Seconds())
	job.Finish(sandbox.Success)
}

// reachDeadline moves the deadline to now: for the guard by the guest's clock, and for runnerctl by the host's.
func (w *workflow) reachDeadline(guestNow string) {
	w.Helper()
	now, err := time.Parse(time.RFC3339, strings.TrimSpace(guestNow))
	check(w.TB, err)
	w.tag("deadline", time.Until(now))
	w.instance.SetTag("runnerctl:deadline", time.Now().UTC().Format(time.RFC3339))
}

// report waits for the runner to tell GitHub how the job ended, and returns the annotations and the log.
func (w *workflow) report(want sandbox.Conclusion) (annotations, log string) {
	w.Helper()
	w.waitFor("the runner's report", func() bool { return w.service.Result(w.train) != nil })
	result, log := w.service.Result(w.train), w.service.Log(w.train)
	w.Logf("the runner reported %+v", result.Report)
	if result.Conclusion != want {
		w.Fatalf("the job's conclusion is %s, want %s", result.Conclusion, want)
	}
	for _, annotation := range result.Annotations {
		annotations += annotation.Message + "\n"
	}
	return annotations, log
}

// finish ends the instance as the guest's power-off would, and then the run.
func (w *workflow) finish(reason string, due time.Time) console.Log {
	w.Helper()
	log := w.ends(reason, due)
	w.instance.PowerOff(w.text())
	w.run.Complete(w.train.Conclusion())
	// EC2 shows no console for some minutes after a machine's end.
	w.world.Advance(6 * time.Minute)
	return log
}

func readJSON[T any](w *workflow, args ...string) (document T) {
	w.Helper()
	cmd := w.runnerctl(append(args, "--json")...)
	cmd.Stderr = w.Output()
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &document)
	}
	if err != nil {
		w.Fatalf("runnerctl %s: %v\n%s", args[0], err, out)
	}
	return document
}

// story is what `runnerctl reconcile` and `runnerctl why` make of a machine that has ended.
type story struct {
	retried            bool
	cause, guardReason string
	lastWords          string // a part of them
}

func (w *workflow) wantStory(want story) {
	w.Helper()
	why := readJSON[struct {
		Machines []struct {
			Cause       string
			GuardReason string   `json:"guard_reason"`
			LastWords   []string `json:"last_words"`
		}
	}](w, "why", w.instance.ID)
	if len(why.Machines) != 1 || why.Machines[0].Cause != want.cause || why.Machines[0].GuardReason != want.guardReason {
		w.Fatalf("why says %+v, want %+v", why, want)
	}
	w.wantIn("why's last words", strings.Join(why.Machines[0].LastWords, "\n"), want.lastWords)

	pass := readJSON[struct {
		Leaks int
		Runs  []struct{ Detail string }
	}](w, "reconcile")
	w.Logf("reconcile says %+v", pass)
	if retried := w.run.Attempt() > 1; retried != want.retried || pass.Leaks > 0 {
		w.Errorf("retried: %v, with %d leaks; want %v, with none", retried, pass.Leaks, want.retried)
	}
	if w.instance.Runner().Registered() {
		w.Error("the runner is still registered")
	}
}
