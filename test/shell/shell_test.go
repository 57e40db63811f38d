//go:build lab && linux

package shell

import (
	"bytes"
	"context"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/test/lab"
)

// runnerUser is one that every Debian has.
const runnerUser = "daemon"

// patience bounds every wait. It is long because the host may be busy, and nothing is timed by it.
const patience = 2 * time.Minute

var pluginDir = filepath.Join(lab.Root(), "bin", "lab", "plugin")

var buildPlugin = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-C", "plugin", "-o", filepath.Join(pluginDir, "session-manager-plugin"),
		"github.com/aws/session-manager-plugin/src/sessionmanagerplugin-main").CombinedOutput()
})

// A machine is an instance whose agent is online, and the folders that its sessions see.
type machine struct {
	*testing.T
	world           *sandbox.World
	instance        *sandbox.Instance
	root, runnerDir string
}

// newMachine has had a job of each repository, in that order.
func newMachine(t *testing.T, repositories ...string) *machine {
	t.Parallel()
	if out, err := buildPlugin(); err != nil {
		t.Fatalf("cannot build the plugin: %v\n%s", err, out)
	}
	m := &machine{T: t, world: sandboxtest.Listen(t, sandbox.Options{}), root: t.TempDir(), runnerDir: t.TempDir()}
	m.instance = m.world.AddMachine(sandbox.MachineSpec{})
	m.instance.SetAgent(true)
	agent := httptest.NewServer(m)
	t.Cleanup(agent.Close)
	m.world.SetStreamURL(strings.Replace(agent.URL, "http", "ws", 1))

	owner, err := user.Lookup(runnerUser)
	m.check(err)
	uid, _ := strconv.Atoi(owner.Uid)
	worker := m.root + "/run/runnerctl/hooks/worker"
	m.check(os.MkdirAll(filepath.Dir(worker), 0o755))
	m.check(os.WriteFile(worker, nil, 0o644))
	m.check(os.Chown(worker, uid, -1))
	m.check(os.MkdirAll(m.runnerDir+"/_work/_actions/actions", 0o755))
	for i, name := range repositories {
		folder := filepath.Join(m.runnerDir, "_work", name, name)
		m.check(os.MkdirAll(folder, 0o755))
		m.check(os.Chtimes(folder, time.Time{}, time.Now().Add(time.Duration(i-len(repositories))*time.Hour)))
	}
	return m
}

func (m *machine) check(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *machine) shell(args ...string) *exec.Cmd {
	binary := lab.Binary(m)
	ctx, cancel := context.WithTimeout(m.Context(), patience)
	m.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, append([]string{"shell", m.instance.ID}, args...)...)
	cmd.Env = append(m.world.Env(), "HOME="+m.TempDir(), "PATH="+pluginDir+":"+os.Getenv("PATH"))
	cmd.WaitDelay = time.Second
	return cmd
}

func (m *machine) wantOutput(want string, status int, command ...string) {
	m.Helper()
	cmd := m.shell(append([]string{"--"}, command...)...)
	cmd.Stderr = m.Output()
	if got, _ := cmd.Output(); string(got) != want || cmd.ProcessState.ExitCode() != status {
		m.Errorf("%q printed %.200q and exited %d, want %.200q and %d", command, got, cmd.ProcessState.ExitCode(), want, status)
	}
}

// screen is the user's terminal.
type screen struct {
	*machine
	keyboard *os.File

	mu   sync.Mutex
	text bytes.Buffer
}

func (m *machine) onTerminal(cmd *exec.Cmd) *screen {
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 97})
	m.check(err)
	m.Cleanup(func() { terminal.Close() })
	s := &screen{machine: m, keyboard: terminal}
	go func() { _, _ = io.Copy(s, terminal) }()
	return s
}

func (s *screen) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(text)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// after waits for the text, and then presses the keys.
func (s *screen) after(text, keys string) {
	s.Helper()
	for giveUp := time.Now().Add(patience); !strings.Contains(s.String(), text); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(giveUp) {
			s.Fatalf("%q never came:\n%s", text, s)
		}
	}
	_, err := s.keyboard.WriteString(keys)
	s.check(err)
}

func TestACommandRunsAsTheRunnersUserInTheLatestJobsFolder(t *testing.T) {
	m := newMachine(t, "old", "ml")
	m.wantOutput(runnerUser+"\n/actions-runner/_work/ml/ml\n", 0, "id -un; pwd")
	m.wantOutput("a b|$HOME|it's|{{ssm:x}}|", 0, "printf", "%s|", "a b", "$HOME", "it's", "{{ssm:x}}")
	m.wantOutput("", 0, "cat")
	m.wantOutput("\x00\xff\r\n", 75, `printf '\0\377\r\n'; exit 75`)
	m.wantOutput(strings.Repeat("y\n", 20_000), 0, "yes | head -n 20000")
}

func TestBeforeAnyJobACommandRunsInTheWorkFolder(t *testing.T) {
	newMachine(t).wantOutput("/actions-runner/_work\n", 0, "pwd")
}

func TestAShellTakesItsLinesFromAPipe(t *testing.T) {
	m := newMachine(t, ".github")
	cmd := m.shell()
	cmd.Stdin = strings.NewReader("sleep 1; echo in:$PWD")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "in:/actions-runner/_work/.github/.github") {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestCtrlCGoesToTheMachineAndTheShellGoesOn(t *testing.T) {
	m := newMachine(t, "ml")
	cmd := m.shell()
	s := m.onTerminal(cmd)
	s.after("_work/ml/ml$ ", "sh -c 'echo \"as $(id -un)\"; exec sleep 600'\n")
	s.after("as "+runnerUser, "\x03")
	s.after("^C", "echo status=$?\n")
	s.after("status=130", "")

	token := m.instance.Sessions()[0].Token
	commandLines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	var plugins int
	for _, path := range commandLines {
		if line, _ := os.ReadFile(path); bytes.HasPrefix(line, []byte(pluginDir)) {
			if plugins++; bytes.Contains(line, []byte(token)) {
				t.Errorf("the token is in %q", line)
			}
		}
	}
	s.after("", "exit\n")
	if err := cmd.Wait(); err != nil || plugins == 0 {
		t.Errorf("%v, after seeing %d plugins:\n%s", err, plugins, s)
	}
}

func TestACommandOnATerminalHasItsKeysAndItsSize(t *testing.T) {
	m := newMachine(t, "ml")
	cmd := m.shell("--", "sh", "-c", `echo "${COLUMNS}x$LINES"; read -r answer; exit "$answer"`)
	m.onTerminal(cmd).after("97x31", "42\n")
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 42 {
		t.Errorf("it ended with %v", cmd.ProcessState)
	}
}

func TestASignalClosesTheSessionAndGivesTheTerminalBack(t *testing.T) {
	m := newMachine(t, "ml")
	cmd := m.shell()
	s := m.onTerminal(cmd)
	echoes := func() bool {
		settings, err := unix.IoctlGetTermios(int(s.keyboard.Fd()), unix.TCGETS)
		m.check(err)
		return settings.Lflag&unix.ECHO != 0
	}
	// The plugin reads keys only once it has turned the echo off.
	s.after("$ ", "echo $((6 * 7))-ready\n")
	if s.after("42-ready", ""); echoes() {
		t.Fatal("the plugin has left the echo on")
	}
	m.check(cmd.Process.Signal(syscall.SIGTERM))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || !echoes() || !m.instance.Sessions()[0].Ended {
		t.Errorf("it ended with %v; echo: %t; sessions: %+v", cmd.ProcessState, echoes(), m.instance.Sessions())
	}
}
