package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/reconcile"
)

const onePool = "pools:\n  gpu:\n    max-machines: 1\n"

// serving is a `runnerctl serve` in this process.
type serving struct {
	*testing.T
	logPath string
	sigterm func() (exitCode int)
}

// startServe runs serve until the test ends. The config is the text of a pools file.
func startServe(t *testing.T, config string, flags ...string) serving {
	t.Helper()
	ctx, signal := context.WithCancel(t.Context())
	s, exited := serving{T: t, logPath: filepath.Join(t.TempDir(), "log")}, make(chan int)
	log, err := os.Create(s.logPath)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer log.Close()
		exited <- newApp(log, log).run(ctx, append([]string{"serve", "--watch", "1s", "--config", config}, flags...))
	}()
	s.sigterm = sync.OnceValue(func() int { signal(); return <-exited })
	t.Cleanup(func() { s.sigterm() })
	return s
}

func (s serving) log() string { return contentsOf(s.T, s.logPath) }

func (s serving) until(holds func(log string) bool) {
	s.Helper()
	for began := time.Now(); !holds(s.log()); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > 2*time.Minute {
			s.Fatalf("gave up waiting. The log:\n%s", s.log())
		}
	}
}

func (s serving) untilLogged(text string) {
	s.Helper()
	s.until(func(log string) bool { return strings.Contains(log, text) })
}

// fetch needs --listen.
func (s serving) fetch(path string) string {
	s.Helper()
	resp, err := http.Get("http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(s.log()) + path)
	if err != nil {
		s.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		s.Fatalf("%s: %s, %v", path, resp.Status, err)
	}
	return string(body)
}

func queueForPool(w *sandbox.World) *sandbox.Job {
	return w.AddRun(sandbox.RunSpec{Workflow: "nightly.yml"}).AddJob(sandbox.JobSpec{Name: "train", Labels: []string{"gpu"}})
}

func hasRun(w *sandbox.World) func(string) bool {
	return func(string) bool { return len(w.Live()) > 0 && w.Live()[0].Tag("runnerctl:run") != "" }
}

func TestServeShowsItsJobsInItsLogAndMetricsAndLeavesThemOnSIGTERM(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	first, second := queueForPool(w), queueForPool(w)
	s := startServe(t, onePool, "--listen", "127.0.0.1:0", "--json")
	s.until(hasRun(w))
	s.until(func(string) bool {
		return strings.Contains(s.fetch("/metrics"), `runnerctl_pool_jobs_waiting{pool="gpu",reason="max-machines"} 1`)
	})
	mustContain(t, s.fetch("/metrics"), `runnerctl_pool_listening{pool="gpu"} 1`, `runnerctl_pool_machines{pool="gpu",state="working"} 1`,
		`runnerctl_pool_hourly_usd{pool="gpu"} 0.526`, `runnerctl_pool_job_wait_seconds_count{pool="gpu"} 1`)
	s.fetch("/healthz")

	first.Finish(sandbox.Success)
	s.until(func(string) bool { return second.Status() == sandbox.InProgress })
	if code := s.sigterm(); code != exitDone || len(w.Live()) != 1 || second.Status() != sandbox.InProgress || w.ScaleSet("gpu").State().Listener != "" {
		t.Errorf("it exited %d, and left %d machines and %+v", code, len(w.Live()), w.ScaleSet("gpu").State())
	}
	for line := range strings.Lines(s.log()) {
		if decoded[struct{ Schema int }](t, line).Schema != 1 {
			t.Errorf("no schema in %s", line)
		}
	}
	mustContain(t, s.log(), `"msg":"job ended"`, `"cost_usd":`)
	mustLack(t, s.log(), sandbox.Token, w.Runners()[0].State().JITConfig, `"ERROR"`)
}

func TestOtherCommandsUnderstandAPoolsMachinesWithoutServe(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	working := queueForPool(w)
	s := startServe(t, "pools:\n  gpu:\n    max-machines: 2\n    warm: 1\n")
	s.until(func(string) bool {
		return len(w.Live()) == 2 && !slices.ContainsFunc(w.Live(), func(m *sandbox.Instance) bool {
			return m.Tag("runnerctl:run")+m.Tag("runnerctl:claimed") == ""
		}) && working.Status() == sandbox.InProgress
	})
	s.until(func(string) bool { return w.Calls().Count(sandbox.Match{Op: "PutParameter"}) > 0 })
	s.sigterm()
	waiting := queueForPool(w)
	mustContain(t, invoke(t, exitDone, "why", waiting.Run().URL()).stdout, "(not-served): serve was stopped at")
	waiting.Run().Cancel()
	listed := strings.Join(strings.Fields(invoke(t, exitDone, "list").stdout), " ")
	mustContain(t, listed, `acme/ml, by octocat: job "train" in progress`, "pool gpu keeps it online", "label gpu", "`runnerctl status` shows")
	mustContain(t, invoke(t, exitDone, "why", working.Run().URL()).stdout, working.Runner().Name)

	setEnv(t, "GITHUB_ACTIONS=true", fmt.Sprint("GITHUB_RUN_ID=", working.Run().ID), "GITHUB_RUN_ATTEMPT=1")
	invoke(t, exitDone, "stop")
	setEnv(t, "GITHUB_ACTIONS=", "GITHUB_RUN_ID=", "GITHUB_RUN_ATTEMPT=")
	if invoke(t, exitDone, "reconcile"); len(w.Live()) != 2 {
		t.Fatalf("%d machines are left", len(w.Live()))
	}

	// With no lease, the warm machine is idle like any other.
	for range 2 {
		w.Advance(16 * time.Minute)
		invoke(t, exitDone, "reconcile")
	}
	removals := w.Calls().Where(sandbox.Match{Op: "RemoveSetRunner"})
	if len(w.Live()) != 1 || working.Status() != sandbox.InProgress || len(removals) != 1 {
		t.Errorf("%d machines are left, after %v", len(w.Live()), removals)
	}
}

func TestServeRefusesAPublicRepositoryUnlessAllowed(t *testing.T) {
	w := launchWorld(t)
	w.MakePublic("acme/ml")
	mustContain(t, invoke(t, exitBadInput, "serve", "--config", onePool).stderr, "acme/ml is public", "--allow-public")
	if w.ScaleSet("gpu") != nil {
		t.Error("a scale set was made")
	}
	startServe(t, onePool, "--allow-public").untilLogged("msg=listening")
}

func TestServeRemovesOnlyAScaleSetThatExists(t *testing.T) {
	w := launchWorld(t)
	w.AddScaleSet("gpu")
	mustContain(t, invoke(t, exitBadInput, "serve", "--remove", "gpus").stderr, "has no scale set gpus")
	if invoke(t, exitDone, "serve", "--remove", "gpu"); w.ScaleSet("gpu") != nil {
		t.Error("the set is still there")
	}
}

func TestServeLogsANoteOnceForAsLongAsItLasts(t *testing.T) {
	var out strings.Builder
	passes := passLog{log: slog.New(slog.NewTextHandler(&out, nil))}
	for _, notes := range [][]string{{"no prices"}, {"no prices", "no console"}, nil, {"no prices"}} {
		passes.add(reconcile.Report{Remarks: report.Remarks{Notes: notes}})
	}
	if strings.Count(out.String(), "no prices") != 2 || strings.Count(out.String(), "no console") != 1 {
		t.Errorf("the log is:\n%s", &out)
	}
}
