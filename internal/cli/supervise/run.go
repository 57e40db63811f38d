//go:build linux || darwin

package supervise

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// tick is how often the stop file is looked for and the tree looked over.
	tick = 200 * time.Millisecond
	// killPatience covers a killed process giving back hundreds of gigabytes.
	// One that takes longer is stuck in the kernel, and may never end.
	killPatience = 30 * time.Second
)

// Run returns once every process of the tree has ended. It starts nothing if
// ctx is already done; from then on it answers to signals alone.
func Run(ctx context.Context, opts Options) (Result, error) {
	stopSignal := unix.SignalNum(opts.StopSignal)
	if stopSignal == 0 {
		return Result{}, fmt.Errorf("%s has no signal named %q", runtime.GOOS, opts.StopSignal)
	}
	s := &supervisor{Options: opts, stopSignal: stopSignal, ticker: time.NewTicker(tick)}
	defer s.ticker.Stop()
	defer s.listen()()
	if ctx.Err() != nil {
		return Result{}, fmt.Errorf("%s was not started: %w", opts.Main.Name, context.Cause(ctx))
	}
	if why, due := s.StopDue(); due {
		s.Logf("%s: not starting %s", why, s.Main.Name)
		return Result{Stopped: true}, nil
	}

	// The signal that children get on their parent's death follows the thread, and so does a trace.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var err error
	if s.tree, err = newTree(); err != nil {
		return Result{}, err
	}
	s.oomKillsBefore = oomKills(os.DirFS("/"))
	s.startAll()
	s.work()
	s.windDown()
	s.kill()
	s.takeSignals()
	return s.result, nil
}

type supervisor struct {
	Options
	stopSignal     syscall.Signal
	tree           *tree
	running        map[int]Command
	mainPID        int
	oomKillsBefore int

	signals, childEnded chan os.Signal
	ticker              *time.Ticker

	result Result
	// ended means that result.First is settled.
	ended bool
	// sent is the signal that last asked the tree to end, and killAt is when
	// SIGKILL follows. Both are zero while the commands are at work.
	sent   syscall.Signal
	killAt time.Time
	// ignoring are the processes that were ignoring sent when it came.
	ignoring []process
	// stop is set from when one is due, until a cancel takes over.
	stop *stop
}

// underNohup is read at start, since asking to hear of a signal ends its being ignored.
var underNohup = signal.Ignored(unix.SIGHUP)

// listen also undoes a SIGINT that was ignored at start, for this process and
// its children: a shell ignores it in whatever it starts in the background.
// An ignored SIGHUP is nohup's doing, and stays.
func (s *supervisor) listen() (stop func()) {
	s.signals, s.childEnded = make(chan os.Signal, 16), make(chan os.Signal, 1)
	signal.Notify(s.signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2)
	if underNohup {
		signal.Ignore(unix.SIGHUP)
	} else {
		signal.Notify(s.signals, unix.SIGHUP)
	}
	// Unheard, a SIGPIPE from a closed log would end us and abandon the tree.
	signal.Notify(s.childEnded, unix.SIGCHLD, unix.SIGPIPE)
	return func() {
		signal.Stop(s.signals)
		signal.Stop(s.childEnded)
	}
}

// work lasts until a command ends the run, a cancel comes or a stop is due.
func (s *supervisor) work() {
	for s.sent == 0 && !s.ended {
		s.wait()
		if !adoptsOrphans {
			s.tree.members()
		}
		// This is asked even if Main has just ended, since it may have seen the
		// stop file first and left with its work half done.
		if why, due := s.StopDue(); due && s.sent == 0 {
			s.result.Stopped = true
			s.Logf("%s: sending %s, and allowing %v to save work", why, s.StopSignal, s.StopGrace)
			s.sent, s.killAt, s.stop = s.stopSignal, time.Now().Add(s.StopGrace), beginStop(s.tree, s.stopSignal)
		}
	}
}

// windDown waits for the whole tree, not only for Main: that is often a shell,
// which a cancel ends at once while the trainer under it cleans up.
func (s *supervisor) windDown() {
	// A helper such as `>(tee log)` gets one tick to drain its input and leave.
	for until := time.Now().Add(tick); s.sent == 0 && len(s.tree.members()) > 0 && time.Now().Before(until); {
		s.wait()
	}
	if left := s.tree.members(); s.sent == 0 && len(left) > 0 {
		s.Logf("%v first: sending SIGTERM to %s", s.result.First, describe(left))
		s.ask(unix.SIGTERM, s.KillGrace)
	}
	for left := s.tree.members(); len(left) > 0 && time.Now().Before(s.killAt); left = s.tree.members() {
		if s.stop != nil {
			s.stop.advance(left)
			s.ignoring, s.stop.ignoring = append(s.ignoring, s.stop.ignoring...), nil
		}
		// A shell starts `trainer &` with SIGINT ignored, and then dies of it
		// with no word to the trainer.
		if s.ended && s.sent != unix.SIGTERM {
			signalAll(s.ignoring, unix.SIGTERM)
			s.ignoring = nil
		}
		s.wait()
	}
}

// kill repeats itself, since a process can fork between a listing and its signal.
func (s *supervisor) kill() {
	s.reap()
	left := s.tree.members()
	if len(left) > 0 {
		s.Logf("time is up: sending SIGKILL to %s", describe(left))
	}
	for giveUp := time.Now().Add(killPatience); time.Now().Before(giveUp) && signalAll(left, unix.SIGKILL); left = s.tree.members() {
		s.wait()
	}
	for _, p := range left {
		s.result.Survivors = append(s.result.Survivors, p.pid)
	}
	if !s.ended {
		s.result.First = Exit{Name: s.Main.Name, Code: killedBy(unix.SIGKILL), Signal: "SIGKILL"}
	}
}

// wait handles whatever happens next, or returns after a tick.
func (s *supervisor) wait() {
	select {
	case sig := <-s.signals:
		s.forward(sig.(syscall.Signal))
	case <-s.childEnded:
	case <-s.ticker.C:
	}
	// A signal to our whole process group ends Main too. It is a cancel all the same.
	s.takeSignals()
	s.reap()
}

func (s *supervisor) takeSignals() {
	for len(s.signals) > 0 {
		s.forward((<-s.signals).(syscall.Signal))
	}
}

func (s *supervisor) forward(sig syscall.Signal) {
	if sig == unix.SIGUSR1 || sig == unix.SIGUSR2 {
		signalAll(s.tree.members(), sig)
		return
	}
	if s.result.Cancel == 0 {
		s.result.Cancel = sig
		s.Logf("cancelled by %s: passing it on, and allowing %v", unix.SignalName(sig), s.KillGrace)
	}
	s.ask(sig, s.KillGrace)
}

// ask tells every process to end. A later request can only shorten the time it has.
func (s *supervisor) ask(sig syscall.Signal, grace time.Duration) {
	if at := time.Now().Add(grace); s.sent == 0 || at.Before(s.killAt) {
		s.killAt = at
	}
	members := s.tree.freeze()
	defer thaw(members)
	if s.stop != nil {
		s.stop.abandon()
		s.stop = nil
	}
	s.sent, s.ignoring = sig, ignoring(members, sig)
	if s.result.Cancel != 0 && fromKeyboard(sig) {
		signalAll(outsideOurGroup(members), sig)
	} else {
		signalAll(members, sig)
	}
}
