package supervise

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"
)

// Run takes over a whole process, so each test starts this binary again to be
// the supervisor. Scripts can also start it as `"$SELF" setsid COMMAND`,
// `"$SELF" train SIGNAL` and `"$SELF" fork-slowly`.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 2 && os.Args[1] == "setsid":
		must(syscall.Setsid())
		panic(syscall.Exec(must(exec.LookPath(os.Args[2])), os.Args[2:], os.Environ()))
	case len(os.Args) > 1 && os.Args[1] == "fork-slowly":
		runtime.LockOSThread() // The forks then come from a thread other than this one.
		go forkSlowly()
		time.Sleep(2 * time.Minute)
		os.Exit(1)
	case len(os.Args) > 2 && os.Args[1] == "train":
		train(os.Args[2])
	case len(os.Args) > 1 && os.Args[1] == "sweep":
		sweep()
	case len(os.Args) > 2 && os.Args[1] == "supervise":
		var s scenario
		check(json.Unmarshal([]byte(os.Args[2]), &s))
		result := must(Run(context.Background(), s.options()))
		check(os.WriteFile("result", must(json.Marshal(result)), 0o600))
		os.Exit(result.ExitCode())
	}
	os.Exit(m.Run())
}

// forkSlowly spends nearly all of its time inside fork, which SIGSTOP does not
// interrupt. Each fork has to copy 50,000 mappings, and so takes as long as
// that of a large trainer. Go's own way to start a process copies none.
func forkSlowly() {
	for range 50_000 {
		must(syscall.Mmap(-1, 0, 1, syscall.PROT_READ, syscall.MAP_SHARED|syscall.MAP_ANON))
	}
	sleep := syscall.Timespec{Sec: 120}
	fmt.Println("forking")
	for range 50 {
		if pid, _, _ := syscall.RawSyscall(syscall.SYS_CLONE, uintptr(syscall.SIGCHLD), 0, 0); pid == 0 {
			// The child has only this thread, so it must stay out of the Go runtime.
			_, _, _ = syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&sleep)), 0, 0)
			_, _, _ = syscall.RawSyscall(syscall.SYS_EXIT_GROUP, 0, 0, 0)
		}
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// scenario is a run, in shell scripts. A grace that is not given is so long
// that a test which came to rely on it would fail.
type scenario struct {
	Main                 string
	With                 []string
	StopSignal           string
	StopGrace, KillGrace time.Duration
	// Prelude is run by the shell that then becomes the supervisor.
	Prelude string
	// Terminal becomes the controlling terminal and standard input.
	Terminal *os.File `json:"-"`
}

// idle waits in a way that lets a shell run its traps, and outlives no test by long.
const idle = `; i=0; while [ $((i += 1)) -lt 1200 ]; do sleep 0.1; done`

func (s scenario) options() Options {
	opts := Options{
		Main:       Command{Name: "main", Args: []string{"sh", "-c", s.Main}},
		StopSignal: cmp.Or(s.StopSignal, "SIGTERM"),
		StopGrace:  cmp.Or(s.StopGrace, time.Hour),
		KillGrace:  cmp.Or(s.KillGrace, time.Hour),
		StopDue: func() (string, bool) {
			_, err := os.Stat("stop")
			return "notice", err == nil
		},
		Logf: func(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) },
	}
	for i, script := range s.With {
		opts.Companions = append(opts.Companions, Command{Name: fmt.Sprint("companion ", i), Args: []string{"sh", "-c", script}})
	}
	return opts
}

type run struct {
	t      *testing.T
	cmd    *exec.Cmd
	output *os.File
	lines  *bufio.Reader
	seen   string
}

func start(t *testing.T, s scenario) *run {
	t.Helper()
	t.Parallel()
	output, writer, err := os.Pipe()
	check(err)
	defer writer.Close()
	check(output.SetReadDeadline(time.Now().Add(90 * time.Second)))

	cmd := exec.Command("sh", "-c", s.Prelude+"\n"+`exec "$SELF" supervise "$0"`, string(must(json.Marshal(s))))
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "SELF="+must(os.Executable()))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("input\n"), writer, writer
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if s.Terminal != nil {
		cmd.Stdin, cmd.SysProcAttr.Setctty = s.Terminal, true
	}
	check(cmd.Start())
	t.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			_ = cmd.Wait()
		}
		output.Close()
	})
	return &run{t: t, cmd: cmd, output: output, lines: bufio.NewReader(output)}
}

// await reads the output until it has had each of texts.
func (r *run) await(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		for !strings.Contains(r.seen, text) {
			line, err := r.lines.ReadString('\n')
			if r.seen += line; err != nil {
				r.t.Fatalf("no %q in the output (%v):\n%s", text, err, r.seen)
			}
		}
	}
}

func (r *run) signal(sig syscall.Signal) { check(r.cmd.Process.Signal(sig)) }

func (r *run) touch(name string) { check(os.WriteFile(filepath.Join(r.cmd.Dir, name), nil, 0o600)) }

// finish checks the exit code and the output. Every process of the tree holds
// the output open, so reaching its end shows that none is left.
func (r *run) finish(code int, texts ...string) Result {
	r.t.Helper()
	rest, err := io.ReadAll(r.lines)
	if r.seen += string(rest); err != nil {
		r.t.Fatalf("a process is still running (%v):\n%s", err, r.seen)
	}
	_ = r.cmd.Wait()
	if got := r.cmd.ProcessState.ExitCode(); got != code {
		r.t.Fatalf("the exit code is %d, not %d:\n%s", got, code, r.seen)
	}
	r.await(texts...)
	var result Result
	if code >= 0 {
		check(json.Unmarshal(must(os.ReadFile(filepath.Join(r.cmd.Dir, "result"))), &result))
	}
	return result
}

func (r *run) never(text string) {
	r.t.Helper()
	if strings.Contains(r.seen, text) {
		r.t.Errorf("the output has %q:\n%s", text, r.seen)
	}
}
