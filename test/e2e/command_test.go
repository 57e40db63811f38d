//go:build lab && linux

package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/test/lab"
)

// patience only turns a hang into a failure. It has room for a cold build on a busy machine.
const patience = 15 * time.Minute

// command is a program that a test has started. It writes to files, so that
// whatever it has printed can be read at any moment.
type command struct {
	s     *scene
	cmd   *exec.Cmd
	dir   string
	ended chan struct{}
}

func (s *scene) spawn(dir string, env []string, path string, args ...string) *command {
	s.t.Helper()
	c := &command{s: s, cmd: exec.Command(path, args...), dir: s.t.TempDir(), ended: make(chan struct{})}
	stdout, err := os.Create(filepath.Join(c.dir, "stdout"))
	check(s.t, err)
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(c.dir, "stderr"))
	check(s.t, err)
	defer stderr.Close()

	c.cmd.Dir, c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr = dir, env, stdout, stderr
	if s.stdin != nil {
		c.cmd.Stdin = s.stdin
	}
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	check(s.t, c.cmd.Start())
	go func() {
		_ = c.cmd.Wait() // wait reads the exit code
		close(c.ended)
	}()
	s.t.Cleanup(func() {
		if c.running() {
			_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL)
			<-c.ended
		}
	})
	return c
}

// begin starts runnerctl, away from any checkout.
func (s *scene) begin(args ...string) *command {
	s.t.Helper()
	return s.spawn(s.t.TempDir(), s.env, lab.Binary(s.t), args...)
}

// runnerctl runs a command that has to succeed.
func (s *scene) runnerctl(args ...string) *command {
	s.t.Helper()
	return s.begin(args...).finish(0)
}

func (c *command) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(c.dir, name))
	return string(text)
}

func (c *command) stdout() string { return c.read("stdout") }
func (c *command) stderr() string { return c.read("stderr") }
func (c *command) output() string { return c.stderr() + c.stdout() }

func (c *command) running() bool {
	select {
	case <-c.ended:
		return false
	default:
		return true
	}
}

func (c *command) endsWithin(d time.Duration) bool {
	select {
	case <-c.ended:
	case <-time.After(d):
	}
	return !c.running()
}

// until waits for something that the command is to bring about.
func (c *command) until(what string, holds func() bool) {
	c.s.t.Helper()
	eventually(c.s.t, what, func() bool { return !c.running() || holds() })
	if !c.running() {
		c.s.t.Fatalf("it ended before %s:\n%s", what, c.output())
	}
}

// wait returns the exit code, which is -1 after a signal.
func (c *command) wait() int {
	c.s.t.Helper()
	if !c.endsWithin(patience) {
		c.s.t.Fatalf("%s is still running:\n%s", c.cmd, c.output())
	}
	return c.cmd.ProcessState.ExitCode()
}

// maskCommand is the one place for a secret: Actions takes the line out of the log.
var maskCommand = regexp.MustCompile(`(?m)^::add-mask::.*\n`)

// finish checks runnerctl's exit code, and that it has printed no secret.
func (c *command) finish(code int) *command {
	t := c.s.t
	t.Helper()
	got, shown := c.wait(), c.output()
	if c.s.getenv("GITHUB_ACTIONS") != "" {
		shown = maskCommand.ReplaceAllString(shown, "")
	}
	t.Logf("runnerctl %s\n%s", strings.Join(c.cmd.Args[1:], " "), shown)
	if got != code {
		t.Fatalf("got %v, want exit code %d", c.cmd.ProcessState, code)
	}
	c.s.wantNoSecret("the output", shown)
	return c
}

// cancel does what Actions does to a step, and to its own process only.
func (c *command) cancel() {
	for _, step := range []struct {
		signal syscall.Signal
		grace  time.Duration
	}{{syscall.SIGINT, 7500 * time.Millisecond}, {syscall.SIGTERM, 2500 * time.Millisecond}, {syscall.SIGKILL, patience}} {
		_ = c.cmd.Process.Signal(step.signal) // it may just have ended
		if c.endsWithin(step.grace) {
			return
		}
	}
}

// report has the fields of the commands' --json that these tests read.
type report struct {
	Label    string
	Machines []struct{ ID, Zone, Action, Reason string }
	Attempts []struct{ Zone, Failure string }
	Runs     []struct {
		Job, Detail string
		Rerun       bool
	}
}

func (c *command) report() (r report) {
	c.s.t.Helper()
	check(c.s.t, json.Unmarshal([]byte(c.stdout()), &r))
	return r
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("no %q in:\n%s", text, got)
		}
	}
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

// only returns the one item that there has to be.
func only[T any](t *testing.T, items []T) T {
	t.Helper()
	if len(items) != 1 {
		t.Fatalf("got %d, want one: %+v", len(items), items)
	}
	return items[0]
}
