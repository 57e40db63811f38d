// Package supervise runs a command and its companions so that a cancel reaches
// every process that they start, a stop lets them save, and none is left when it returns.
//
// Run takes over the calling process's signals and reaps all of its children,
// so a process calls it once and starts nothing else meanwhile.
package supervise

import (
	"fmt"
	"syscall"
	"time"
)

// ExitResume is the exit code that asks for another attempt: EX_TEMPFAIL.
const ExitResume = 75

// Command is a program to run.
type Command struct {
	// Name is what reports call it.
	Name string
	// Args starts with the program, which is looked up in PATH.
	Args []string
}

// Options says what to run and how to stop it.
type Options struct {
	// Main alone gets standard input. All commands share standard output and error.
	Main Command
	// Companions run beside Main. One that fails ends the run; one that succeeds does not.
	Companions []Command
	// Env is the commands' environment; nil means this process's.
	Env []string

	// StopDue is asked several times a second. Once it says yes, the processes that catch
	// StopSignal, a name such as "SIGTERM", get it first, and have StopGrace to save their work.
	StopDue    func() (why string, due bool)
	StopSignal string
	StopGrace  time.Duration
	// KillGrace is how long the tree has after a cancel, or after Main or a
	// companion has ended the run.
	KillGrace time.Duration

	// Logf is told of each step taken.
	Logf func(format string, args ...any)
}

// Exit is how one command ended.
type Exit struct {
	Name string
	// Code is 128 plus the signal's number where a signal ended it, as in a shell.
	Code int
	// Signal is that signal's name.
	Signal string
}

func (e Exit) String() string {
	if e.Signal != "" {
		return fmt.Sprintf("%s was ended by %s", e.Name, e.Signal)
	}
	return fmt.Sprintf("%s exited with code %d", e.Name, e.Code)
}

// Result is how a run ended.
type Result struct {
	// First is Main's exit, or that of a companion whose failure ended the run.
	First Exit
	// Stopped means that StopDue ended the run.
	Stopped bool
	// Cancel is the first signal that asked this process to end, or 0.
	Cancel syscall.Signal
	// OutOfMemory means that First failed of its own accord, and that the kernel
	// had killed a process of this cgroup for lack of memory while it ran.
	OutOfMemory bool
	// Survivors are the ids of processes that SIGKILL did not end: another
	// user's, or ones stuck in a driver.
	Survivors []int
}

// ExitCode is First's code, but for two rules: a stop always asks for another
// attempt, and a cancel never does.
func (r Result) ExitCode() int {
	resume := r.Stopped || r.First.Code == ExitResume
	switch {
	case resume && r.Cancel != 0:
		return killedBy(r.Cancel)
	case resume:
		return ExitResume
	}
	return r.First.Code
}

func killedBy(signal syscall.Signal) int { return 128 + int(signal) }
