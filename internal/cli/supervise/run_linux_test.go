package supervise

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const brief = 200 * time.Millisecond

// worker is a shell that says when it is ready, and saves slowly on a signal.
func worker(name, signal string) string {
	return fmt.Sprintf(`sh -c 'trap "sleep 0.3; echo %[1]s saved; exit 0" %s; echo %[1]s ready%[3]s'`, name, signal, idle)
}

func TestTheExitCodeAndInputPassThroughInSilence(t *testing.T) {
	r := start(t, scenario{Main: `cat; exit 3`})
	if r.finish(3); r.seen != "input\n" {
		t.Errorf("the output is %q", r.seen)
	}
}

func TestAKillIsNotCalledOutOfMemoryWithoutTheKernelsWord(t *testing.T) {
	result := start(t, scenario{Main: `kill -9 $$`}).finish(137)
	if result.OutOfMemory || result.First.String() != "main was ended by SIGKILL" {
		t.Errorf("got %+v", result)
	}
}

func TestACancelReachesChildrenThatLeftTheGroupOrLostTheirParent(t *testing.T) {
	r := start(t, scenario{Main: `"$SELF" setsid ` + worker("session", "TERM") + ` & ("$SELF" setsid ` + worker("daemon", "TERM") + ` &); ` + worker("child", "TERM") + `; echo next`})
	r.await("session ready", "daemon ready", "child ready")
	r.signal(unix.SIGTERM)
	r.finish(143, "session saved", "daemon saved", "child saved")
	r.never("next")
}

func TestSIGINTWorksEvenIfItWasIgnoredAtStart(t *testing.T) {
	r := start(t, scenario{Prelude: `trap "" INT`, Main: "exec " + worker("main", "INT")})
	r.await("main ready")
	r.signal(unix.SIGINT)
	r.finish(0, "main saved")
}

func TestABackgroundJobThatIsDeafToSIGINTGetsSIGTERM(t *testing.T) {
	r := start(t, scenario{Main: worker("job", "TERM") + " & wait"})
	r.await("job ready")
	r.signal(unix.SIGINT)
	r.finish(130, "job saved")
}

func TestNohupStillHoldsAndUserSignalsAreNoCancel(t *testing.T) {
	r := start(t, scenario{Prelude: `trap "" HUP`, Main: `trap "exit 75" USR1; echo ready` + idle})
	r.await("ready")
	r.signal(unix.SIGHUP)
	r.signal(unix.SIGUSR1)
	r.finish(75)
}

func TestAChildForkedWhileTheCancelIsPassedOnIsNotMissed(t *testing.T) {
	start(t, scenario{Main: `kill -TERM $PPID; i=0; while [ $((i += 1)) -lt 200 ]; do sleep 120 & done; wait`}).finish(143)
}

func TestATreeThatIgnoresTheCancelAndKeepsForkingIsKilled(t *testing.T) {
	r := start(t, scenario{KillGrace: brief, Main: `trap "" TERM; echo ready; for a in 1 2 3 4 5 6 7 8 9; do for b in 1 2 3 4 5 6 7 8 9; do (sleep 120 &); sleep 0.01; done; done; sleep 120`})
	r.await("ready")
	r.signal(unix.SIGTERM)
	if result := r.finish(137, "sending SIGKILL"); len(result.Survivors) > 0 {
		t.Errorf("got %+v", result)
	}
}

func TestASuspendedProcessIsWokenToHearTheSignal(t *testing.T) {
	r := start(t, scenario{Main: `trap "exit 4" TERM; (until grep -q "^State:.T" /proc/$$/status; do sleep 0.05; done; echo suspended) & kill -STOP $$` + idle})
	r.await("suspended")
	r.signal(unix.SIGTERM)
	r.finish(4)
}

func TestWhatMainLeavesBehindIsEnded(t *testing.T) {
	r := start(t, scenario{Main: `("$SELF" setsid ` + worker("daemon", "TERM") + ` &); until [ -e go ]; do sleep 0.05; done`})
	r.await("daemon ready")
	r.touch("go")
	r.finish(0, "main exited with code 0 first", "daemon saved")
}

func TestOrphansAreReapedWhileMainRuns(t *testing.T) {
	start(t, scenario{Main: `pid=$(sh -c 'sleep 0.1 & echo $!'); while [ -e /proc/$pid ]; do sleep 0.05; done`}).finish(0)
}

func TestAProcessFromBeforeTheRunIsLeftAlone(t *testing.T) {
	r := start(t, scenario{
		Prelude: `(until [ -e result ]; do sleep 0.05; done; echo bystander lived) &`,
		Main:    `echo ready` + idle,
	})
	r.await("ready")
	r.signal(unix.SIGTERM)
	r.finish(143, "bystander lived")
}

func TestKillingTheSupervisorEndsItsCommands(t *testing.T) {
	r := start(t, scenario{Main: `echo ready` + idle})
	r.await("ready")
	r.signal(unix.SIGKILL)
	r.finish(-1)
}

func TestAClosedLogDoesNotEndTheSupervisorBeforeItsTree(t *testing.T) {
	r := start(t, scenario{Main: `exec 2>/dev/null; trap "exit 4" TERM; echo ready` + idle})
	r.await("ready")
	r.output.Close()
	r.signal(unix.SIGTERM)
	if _ = r.cmd.Wait(); r.cmd.ProcessState.ExitCode() != 4 {
		t.Errorf("the supervisor ended with %v", r.cmd.ProcessState)
	}
}

func TestCtrlCAtATerminalArrivesOnce(t *testing.T) {
	keyboard := must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	defer keyboard.Close()
	check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	terminal := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
	defer terminal.Close()

	r := start(t, scenario{Terminal: terminal, Main: `trap "echo interrupted" INT; trap "exit 0" USR1; echo ready` + idle})
	r.await("ready")
	// Held back, the supervisor cannot have its signal merge with the terminal's.
	r.signal(unix.SIGSTOP)
	must(keyboard.WriteString("\x03"))
	r.await("interrupted")
	r.signal(unix.SIGCONT)
	r.await("cancelled by SIGINT")
	r.signal(unix.SIGUSR1)
	if r.finish(0); strings.Count(r.seen, "interrupted") != 1 {
		t.Errorf("the output is:\n%s", r.seen)
	}
}

func TestAFailedCompanionEndsTheRunWithItsCode(t *testing.T) {
	r := start(t, scenario{Main: worker("main", "TERM"), With: []string{worker("other", "TERM"), `until [ -e go ]; do sleep 0.05; done; exit 9`}})
	r.await("main ready", "other ready")
	r.touch("go")
	r.finish(9, "companion 1 exited with code 9 first", "main saved", "other saved")
}

func TestACompanionThatSucceedsEndsNothingAndOneThatIsStoppedFailsNothing(t *testing.T) {
	r := start(t, scenario{Main: `until [ -s pid ]; do sleep 0.05; done; while [ -e /proc/$(cat pid) ]; do sleep 0.05; done; sleep 0.5; cat`, With: []string{`cat >/dev/null; echo $$ >pid`, `sleep 120`}})
	r.finish(0, "input", "main exited with code 0 first")
}

func TestAStopWaitsForTheCheckpointUnderAShellAndAsksToResume(t *testing.T) {
	r := start(t, scenario{StopSignal: "SIGUSR1", Main: worker("trainer", "USR1") + "; echo next"})
	r.await("trainer ready")
	r.touch("stop")
	r.finish(75, "notice: sending SIGUSR1", "trainer saved")
	r.never("next")
}

func TestAStopThatIsIgnoredEndsInAKillAndStillAsksToResume(t *testing.T) {
	start(t, scenario{StopGrace: brief, Main: `trap "" TERM; : >stop` + idle}).finish(75, "sending SIGKILL")
}

func TestACommandThatSawTheStopFileFirstIsStillResumed(t *testing.T) {
	start(t, scenario{Main: `: >stop`}).finish(75)
}

func TestNothingStartsOnceAStopIsDue(t *testing.T) {
	r := start(t, scenario{Prelude: ": >stop", Main: "echo started"})
	r.finish(75, "not starting main")
	r.never("started")
}

func TestACancelNeverAsksToResume(t *testing.T) {
	t.Run("although the command does", func(t *testing.T) {
		r := start(t, scenario{Main: `trap "exit 75" TERM; echo ready` + idle})
		r.await("ready")
		r.signal(unix.SIGTERM)
		r.finish(143)
	})
	t.Run("although a stop had begun, whose grace it cuts short", func(t *testing.T) {
		r := start(t, scenario{KillGrace: brief, Main: `trap "" TERM INT; : >stop` + idle})
		r.await("notice: sending")
		r.signal(unix.SIGINT)
		r.finish(130)
	})
}
