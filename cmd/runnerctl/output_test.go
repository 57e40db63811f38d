package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// fullPipe takes nothing until the test is over.
func fullPipe(t *testing.T) io.Writer {
	reader, writer := io.Pipe()
	t.Cleanup(func() { reader.Close() })
	return writer
}

func closedPipe() io.Writer {
	reader, writer := io.Pipe()
	reader.CloseWithError(errors.New("broken pipe"))
	return writer
}

func wantRolledBack(t *testing.T, w *sandbox.World, code int) {
	t.Helper()
	if code != exitFailed || len(w.Instances()) != 1 || len(w.Live())+len(w.Runners()) > 0 {
		t.Errorf("exit code %d; of %d machines, %d are left, and %d runners", code, len(w.Instances()), len(w.Live()), len(w.Runners()))
	}
}

func TestAStartThatCannotWriteItsOutputsIsRolledBack(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	inActions(t)
	t.Setenv("GITHUB_OUTPUT", t.TempDir())
	out := invoke(t, exitFailed, "start", "--json")
	wantRolledBack(t, w, out.code)
	mustContain(t, strings.Join(decoded[startDocument](t, out.stdout).Errors, "\n"), "cannot write to GITHUB_OUTPUT")
}

func TestAStartThatCannotWriteItsSummaryKeepsItsMachine(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	inActions(t)
	t.Setenv("GITHUB_STEP_SUMMARY", t.TempDir())
	if invoke(t, exitDone, "start"); len(w.Live()) != 1 {
		t.Error("the machine was ended")
	}
}

func TestAStartThatCannotPrintItsResultIsRolledBack(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, stderr := launchWorld(t), new(bytes.Buffer)
	wantRolledBack(t, w, newApp(closedPipe(), stderr).run(t.Context(), []string{"start"}))
	mustContain(t, stderr.String(), "cannot write the result: broken pipe")
}

func TestACancelledStartRollsBackThoughNobodyReadsItsOutput(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	for _, op := range []string{"RunInstances", "ListRunners"} { // the second is the last call of a launch that succeeds
		t.Run(op, func(t *testing.T) {
			w := launchWorld(t)
			inActions(t)
			ctx, cancel := context.WithCancel(t.Context())
			w.AfterNext(sandbox.Match{Op: op}, func(sandbox.Call) { cancel() })
			wantRolledBack(t, w, newApp(fullPipe(t), fullPipe(t)).run(ctx, []string{"start"}))
		})
	}
}

func TestWatchGoesOnThoughNobodyReadsItsLog(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := newWorld(t, sandbox.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	var m *sandbox.Instance
	w.AfterNext(sandbox.Match{Op: "ListRunners"}, func(sandbox.Call) { m = w.AddMachine(sandbox.MachineSpec{Deadline: -1}) })
	w.After(sandbox.Match{Op: "TerminateInstances"}, func(sandbox.Call) { cancel() })
	if code := newApp(fullPipe(t), fullPipe(t)).run(ctx, []string{"reconcile", "--watch", "1s"}); code != exitDone || !m.Ended() {
		t.Errorf("exit code %d, and the second pass ended the machine: %t", code, m.Ended())
	}
}

func TestExecActsThoughNobodyReadsItsLog(t *testing.T) {
	// The trainer fills the pipe behind its standard error, and then asks for the stop.
	step := func(ask string) string {
		return `mkfifo log; exec 3<>log; runnerctl exec -- sh -c 'trap "echo saved; exit 0" TERM; ` +
			`timeout 1 yes >&2; ` + ask + `; sleep 100 & wait' 2>log`
	}
	t.Run("the stop file", stepCase{script: step("touch stop"), code: 75, has: "saved"}.run)
	t.Run("a cancel", stepCase{script: step("kill -TERM $PPID"), code: 0, has: "saved"}.run)
}

func TestInputPastALimitIsRefusedWithoutReadingIt(t *testing.T) {
	w := launchWorld(t)
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("huge.sh", nil, 0o600), os.Truncate("huge.sh", 20<<30)); err != nil { // sparse, so it takes no room
		t.Fatal(err)
	}
	labels := func(n int) (args []string) {
		for i := range n {
			args = append(args, "--extra-labels", fmt.Sprint("label-", i))
		}
		return args
	}
	for says, args := range map[string][]string{
		"huge.sh is too large: the limit is 1048576 bytes": {"--pre-runner-script", "./huge.sh"},
		"is refused: huge.sh is too large":                 {"--engine", "terraform", "--terraform-override", "huge.sh"},
		"it is given 10000 times: the limit is 1000":       labels(10_000),
		"there are 91 --extra-labels: the limit is 90":     labels(91),
	} {
		mustContain(t, invoke(t, exitBadInput, append([]string{"start"}, args...)...).stderr, says)
	}
	if invoke(t, exitDone, append([]string{"start"}, labels(90)...)...); len(w.Instances()) != 1 {
		t.Errorf("%d machines were launched, want only the last", len(w.Instances()))
	}
}
