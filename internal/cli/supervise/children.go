//go:build linux || darwin

package supervise

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"

	"golang.org/x/sys/unix"
)

// startAll stops at the first command that cannot start, which ends the run
// with the code that a shell would give.
func (s *supervisor) startAll() {
	s.running = map[int]Command{}
	for i, c := range slices.Concat([]Command{s.Main}, s.Companions) {
		cmd := exec.Command(c.Args[0], c.Args[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = s.Env, os.Stdout, os.Stderr, childAttributes()
		if i == 0 {
			cmd.Stdin = os.Stdin
		}
		if err := cmd.Start(); err != nil {
			s.ended, s.result.First = true, Exit{Name: c.Name, Code: 126}
			if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
				s.result.First.Code = 127
			}
			s.Logf("cannot start %s: %v: see that it is installed, executable and on PATH", c.Name, errors.Unwrap(err))
			return
		}
		if i == 0 {
			s.mainPID = cmd.Process.Pid
		}
		s.running[cmd.Process.Pid] = c
		_ = cmd.Process.Release() // reap waits for it, along with adopted orphans.
	}
}

// reap collects every child that has ended.
func (s *supervisor) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if pid <= 0 {
			return
		}
		c, ours := s.running[pid]
		if !ours || status.Stopped() { // A tracer hears of stops too.
			continue
		}
		delete(s.running, pid) // An orphan may be given the same id later.
		exit := Exit{Name: c.Name, Code: status.ExitStatus()}
		if status.Signaled() {
			exit.Code, exit.Signal = killedBy(status.Signal()), unix.SignalName(status.Signal())
		}
		s.settle(exit, pid == s.mainPID)
	}
}

// settle decides whether exit is the one that the run is judged by. Once the
// tree has been asked to end, a companion's failure is expected, and is ignored.
func (s *supervisor) settle(exit Exit, isMain bool) {
	failed := exit.Code != 0 && s.sent == 0
	if s.ended || !isMain && !failed {
		return
	}
	s.ended, s.result.First = true, exit
	s.result.OutOfMemory = failed && exit.Code != ExitResume && oomKills(os.DirFS("/")) > s.oomKillsBefore
}
