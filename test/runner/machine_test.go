//go:build lab && linux

package runner

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

// A machine is the real runner with our hooks, among the files that boot.sh and the guard would have made.
type machine struct {
	*scene
	instance *sandbox.Instance
	root     string // the host's name for its /
	dir      string // and for its /actions-runner
	env      []string
	process  *exec.Cmd // unshare, whose child is run.sh
	exited   chan struct{}
}

func guestFile(name string) string { return filepath.Join(lab.Root(), "internal/guest/machine", name) }

func (s *scene) newMachine(instance *sandbox.Instance) *machine {
	m := &machine{scene: s, instance: instance, root: s.TempDir(), dir: lab.Runner(s), env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.TempDir(), "AWS_EC2_METADATA_DISABLED=true",
		"http_proxy=" + s.proxyURL, "https_proxy=" + s.proxyURL,
	}}
	for line := range strings.Lines(s.read(guestFile("runnerctl-runner.service"))) {
		if variable, ok := strings.CutPrefix(strings.TrimSpace(line), "Environment="); ok {
			m.env = append(m.env, variable)
		}
	}
	for _, script := range []string{"runner.sh", "job-started.sh", "job-completed.sh", "image-hook.sh", "library-path.sh", "after-job-hold.sh", "after-job-usage.sh"} {
		s.write(m.root+"/opt/runnerctl/"+script, s.read(guestFile(script)))
	}
	s.write(m.dir+"/_diag/runner.log", "")
	s.write(m.root+"/run/runnerctl/hooks/worker", "")
	s.write(m.root+"/run/runnerctl/hooks/notes", "")
	m.tellJob("deadline", instance.Tag("runnerctl:deadline"))
	return m
}

// tellJob writes the deadline file or the stop file, as the guard does.
func (m *machine) tellJob(file, text string) { m.write(m.dir+"/_work/_runnerctl/"+file, text+"\n") }

// command runs in the machine's /actions-runner. When it exits or is killed, all that it started ends with it.
func (m *machine) command(args ...string) *exec.Cmd {
	unshare := []string{"--pid", "--kill-child", "--mount-proc"}
	if os.Geteuid() != 0 {
		unshare = append(unshare, "--map-root-user")
	}
	enter := []string{filepath.Join(lab.Root(), "test/runner/testdata/enter.sh"), m.root, m.dir}
	cmd := exec.CommandContext(m.Context(), "unshare", slices.Concat(unshare, enter, args)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = slices.Clone(m.env), m.Output(), m.Output()
	return cmd
}

func (m *machine) listenForOneJob() {
	m.listen("ACTIONS_RUNNER_INPUT_JITCONFIG=" + m.instance.Runner().State().JITConfig)
}

func (m *machine) listen(env ...string) {
	m.process, m.exited = m.command("bash", "/opt/runnerctl/runner.sh"), make(chan struct{})
	m.process.Env = append(m.process.Env, env...)
	m.check(m.process.Start())
	go func() {
		_ = m.process.Wait() // run.sh's status says nothing about the runner's.
		close(m.exited)
	}()
	m.Cleanup(func() {
		<-m.exited
		if m.Failed() {
			m.logRunnersFaults()
		}
	})
}

func (m *machine) logRunnersFaults() {
	logs, _ := filepath.Glob(m.dir + "/_diag/*.log")
	for _, log := range logs {
		for line := range strings.Lines(m.read(log)) {
			if strings.Contains(line, " ERR ") && !strings.Contains(line, "]    at ") {
				m.Log(strings.TrimSpace(line))
			}
		}
	}
}

func (m *machine) running() bool {
	select {
	case <-m.exited:
		return false
	default:
		return true
	}
}

// powerOff waits for the runner to exit, and then ends the instance as the guard does.
func (m *machine) powerOff(console ...string) {
	m.Helper()
	m.waitFor("the runner to exit", func() bool { return !m.running() })
	m.instance.PowerOff(strings.Join(append(console, "runnerctl: ended reason=runner-exited\n"), "\n"))
}

// signal sends a signal to this machine's process of that name.
func (m *machine) signal(name string, signal syscall.Signal) {
	m.Helper()
	ours, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid_for_children", m.process.Process.Pid))
	m.check(err)
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		namespace, _ := os.Readlink(dir + "/ns/pid")
		if comm, _ := os.ReadFile(dir + "/comm"); namespace == ours && string(comm) == name+"\n" {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			m.check(syscall.Kill(pid, signal))
			return
		}
	}
	m.Fatalf("the machine has no process named %s", name)
}

// announce is a line of shell after which waitForStep returns.
const announce = "touch /run/step-is-running\n"

func (m *machine) waitForStep() {
	m.Helper()
	m.waitFor("the step to run", func() bool {
		_, err := os.Stat(m.root + "/run/step-is-running")
		return err == nil
	})
}
