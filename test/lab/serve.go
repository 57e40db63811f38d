//go:build lab

package lab

import (
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// servePatience bounds every wait. It is long because the host may be busy, and nothing is timed by it.
const servePatience = 5 * time.Minute

// A Server is a running `runnerctl serve`.
type Server struct {
	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set once exited is closed

	mu  sync.Mutex
	log strings.Builder
}

// Serve starts the command, which should have the test's context. Its log is shown if the test fails.
func Serve(t testing.TB, cmd *exec.Cmd) *Server {
	t.Helper()
	s := &Server{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = s, s, time.Minute
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		s.err = cmd.Wait()
		close(s.exited)
	}()
	t.Cleanup(func() {
		if <-s.exited; t.Failed() {
			t.Logf("serve's log:\n%s", s.Log())
		}
	})
	return s
}

func (s *Server) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(text)
}

// Log returns all that serve has written so far.
func (s *Server) Log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

// WaitFor returns once done holds, and fails if serve exits first.
func (s *Server) WaitFor(what string, done func() bool) {
	s.t.Helper()
	for giveUp := time.After(servePatience); !done(); {
		select {
		case <-s.exited:
			s.t.Fatalf("serve exited (%v) while waiting for %s", s.err, what)
		case <-giveUp:
			s.t.Fatalf("gave up waiting for %s", what)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// WaitForLog returns once the log has the text.
func (s *Server) WaitForLog(text string) {
	s.t.Helper()
	s.WaitFor("the log to say "+text, func() bool { return strings.Contains(s.Log(), text) })
}

// Stop sends SIGTERM, after which serve has to exit 0.
func (s *Server) Stop() {
	s.t.Helper()
	if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		s.t.Fatal(err)
	}
	s.WaitForExit()
}

// WaitForExit fails unless serve exits 0.
func (s *Server) WaitForExit() {
	s.t.Helper()
	select {
	case <-s.exited:
	case <-time.After(servePatience):
		s.t.Fatal("serve did not exit")
	}
	if s.err != nil {
		s.t.Fatalf("serve: %v", s.err)
	}
}
