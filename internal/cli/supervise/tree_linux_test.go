package supervise

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/sys/unix"
)

func TestALaterHolderOfAProcessIDIsNotSignalled(t *testing.T) {
	// The name is one that would shift every field if it were split on spaces.
	program := filepath.Join(t.TempDir(), "a) R 1 (b")
	check(os.Symlink(must(exec.LookPath("sh")), program))
	cmd := exec.Command(program, "-c", "read line")
	cmd.Args[0] = "sh"
	defer must(cmd.StdinPipe()).Close()
	check(cmd.Start())

	now := must(readProcess(cmd.Process.Pid))
	if now.parent != os.Getpid() {
		t.Errorf("read %+v", now)
	}
	earlier := now
	earlier.started--
	if err := earlier.signal(unix.SIGKILL); !errors.Is(err, unix.ESRCH) {
		t.Errorf("signalling the earlier holder gave %v", err)
	}
	check(now.signal(unix.SIGTERM))
	if err := cmd.Wait(); err == nil || err.Error() != "signal: terminated" {
		t.Errorf("the process ended with %v", err)
	}
}

func TestAFrozenTreeIncludesTheChildOfAForkThatWasUnderWay(t *testing.T) {
	shell := exec.Command("sh", "-c", `"$0" fork-slowly; exit`, must(os.Executable()))
	shell.SysProcAttr = &unix.SysProcAttr{Setsid: true}
	output := bufio.NewReader(must(shell.StdoutPipe()))
	check(shell.Start())
	t.Cleanup(func() {
		_ = unix.Kill(-shell.Process.Pid, unix.SIGKILL)
		_ = shell.Wait()
	})
	must(output.ReadString('\n'))

	forks := &tree{self: shell.Process.Pid}
	for range 3 {
		time.Sleep(10 * time.Millisecond)
		frozen := forks.freeze()
		time.Sleep(brief)
		if later := forks.members(); len(frozen) == 0 || len(later) != len(frozen) {
			t.Fatalf("%d processes were frozen, and there are %d", len(frozen), len(later))
		}
		thaw(frozen)
	}
}

func TestAProcessOlderThanItsParentIsNotInTheTree(t *testing.T) {
	members := (&tree{self: 10}).pick([]process{
		{identity: identity{pid: 30, started: 7}, parent: 20},
		{identity: identity{pid: 31, started: 4}, parent: 20},
		{identity: identity{pid: 20, started: 5}, parent: 10},
		{identity: identity{pid: 40, started: 9}, parent: 1},
	})
	if len(members) != 2 || members[0].pid != 20 || members[1].pid != 30 {
		t.Errorf("got %+v", members)
	}
}

func TestTheOOMCounterIsFoundInEachCgroupLayout(t *testing.T) {
	for name, c := range map[string]struct {
		membership, file string
		want             int
	}{
		"version 2":                  {"0::/system.slice/job\n", "system.slice/job/memory.events", 3},
		"no controller at the leaf":  {"0::/system.slice/job\n", "system.slice/memory.events", 3},
		"a container":                {"0::/\n", "memory.events", 3},
		"version 1":                  {"4:cpu,memory:/job\n0::/\n", "memory/job/memory.oom_control", 3},
		"a container with version 1": {"4:memory:/docker/abc\n", "memory/memory.oom_control", 3},
		"another cgroup's counter":   {"0::/job\n", "other/memory.events", 0},
	} {
		root := fstest.MapFS{
			"proc/self/cgroup":        {Data: []byte(c.membership)},
			"sys/fs/cgroup/" + c.file: {Data: []byte("oom_kill_disable 0\noom 7\noom_kill 3\noom_group_kill 1\n")},
		}
		if got := oomKills(root); got != c.want {
			t.Errorf("%s: got %d", name, got)
		}
	}
}
