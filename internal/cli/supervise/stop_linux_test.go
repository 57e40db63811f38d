package supervise

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// train stands in for a trainer, whose save fails if its worker has died. It exits 0 once it has saved.
func train(signalName string) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SignalNum(signalName))
	worker := exec.Command("cat")
	input := must(worker.StdinPipe())
	check(worker.Start())
	go func() {
		_ = worker.Wait()
		os.Exit(1)
	}()
	fmt.Println("training")
	<-signals
	fmt.Println("saving")
	time.Sleep(3 * tick)
	fmt.Printf("saved after %d signal\n", 1+len(signals))
	runtime.KeepAlive(input) // The worker ends when this is closed.
	os.Exit(0)
}

// sweep runs a trainer from another thread than its main one, as a thread pool does, and does not catch the signal.
func sweep() {
	runtime.LockOSThread()
	signal.Ignore(unix.SIGTERM)
	go func() {
		trainer := exec.Command(os.Args[0], "train", "SIGTERM")
		trainer.Stdout = os.Stdout
		check(trainer.Run())
		fmt.Println("published")
	}()
	time.Sleep(2 * time.Minute)
}

func TestAStopLetsATrainerSaveAndItsScriptGoesNoFurther(t *testing.T) {
	const trainer = `"$SELF" train SIGTERM`
	bash := func(script string) string { return "exec bash -c '" + script + "'" }
	for name, c := range map[string]struct {
		script, signal string
		then           string // comes after the save
	}{
		"by itself":                       {script: "exec " + trainer},
		"before another command":          {script: trainer + " && echo published"},
		"under a thread pool":             {script: `exec "$SELF" sweep`},
		"in a loop":                       {script: "while :; do " + trainer + "; echo published; done"},
		"in the background":               {script: trainer + " & wait; echo published"},
		"before a slow reader":            {script: trainer + ` | { cat; sleep 0.5; echo read; }; echo published`, then: "read"},
		"after a writer that never ends":  {script: "sleep 120 | " + trainer + " | cat"},
		"with its log in a named pipe":    {script: "mkfifo log; cat log & " + trainer + " >log"},
		"with a pipe open both ways":      {script: "mkfifo log; exec 3<>log; sleep 120 & " + trainer},
		"with the script's log piped":     {script: bash(`exec > >(cat); ` + trainer + `; echo published`)},
		"under a trap on EXIT":            {script: bash(`trap "echo cleaned" EXIT; ` + trainer + `; echo published`), then: "cleaned"},
		"under traps on EXIT and TERM":    {script: bash(`trap "echo uploaded; exit" TERM; trap : EXIT; ` + trainer + ` & wait; echo published`), then: "uploaded"},
		"under a trap that waits":         {script: `trap "wait; echo uploaded; exit" TERM; ` + trainer + ` & wait`, then: "uploaded"},
		"under a shell that ignores it":   {script: `trap "" TERM; ` + trainer + "; echo published"},
		"under timeout":                   {script: "timeout 1h " + trainer + "; echo published"},
		"beside what has nothing to save": {script: "sleep 120 & " + trainer},
		"on SIGINT":                       {script: bash(`"$SELF" train SIGINT; echo published`), signal: "SIGINT"},
		"on SIGUSR1":                      {script: `"$SELF" train SIGUSR1 | cat; echo published`, signal: "SIGUSR1"},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, scenario{Main: c.script, StopSignal: c.signal})
			r.await("training")
			r.touch("stop")
			r.finish(75, "saved after 1 signal")
			r.never("published")
			if _, after, _ := strings.Cut(r.seen, "saved after"); !strings.Contains(after, c.then) {
				t.Errorf("%q does not follow the save:\n%s", c.then, r.seen)
			}
		})
	}
}

func TestWhatASaveLeavesBehindIsEndedWithoutWaitingForTheGrace(t *testing.T) {
	r := start(t, scenario{Main: `trap "(sleep 120 &); exit" TERM; echo ready` + idle})
	r.await("ready")
	r.touch("stop")
	r.finish(75)
}

func TestACancelDuringAStopReachesThoseThatWereHeldOrSpared(t *testing.T) {
	r := start(t, scenario{StopSignal: "SIGUSR1", Main: `sleep 120 | sh -c 'trap "echo saving" USR1; echo ready` + idle + `' | cat; echo published`})
	r.await("ready")
	r.touch("stop")
	r.await("saving")
	r.signal(unix.SIGTERM)
	r.finish(143)
	r.never("published")
}

func TestHeldProcessesAreKilledWhenTheGraceIsOver(t *testing.T) {
	r := start(t, scenario{StopGrace: brief, Main: `sh -c 'trap : TERM; echo ready` + idle + `'; echo published`})
	r.await("ready")
	r.touch("stop")
	if result := r.finish(75, "sending SIGKILL"); len(result.Survivors) > 0 {
		t.Errorf("got %+v", result)
	}
	r.never("published")
}
