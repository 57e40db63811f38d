package supervise

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const adoptsOrphans = true

// adoptOrphans makes this process the parent of any descendant whose own parent
// ends, so that a daemon cannot leave the tree. It returns this process's id
// in /proc, which is not os.Getpid where /proc is an outer PID namespace's.
func adoptOrphans() (self int, err error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("cannot become the parent of orphaned processes: %w", err)
	}
	if self, err = selfInProc(); err != nil {
		return 0, fmt.Errorf("cannot follow processes without /proc: mount it (%w)", err)
	}
	return self, nil
}

func selfInProc() (int, error) {
	link, err := os.Readlink("/proc/self")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(link)
}

// childAttributes ends the commands themselves even if this process is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

func listProcesses() ([]process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var all []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if p, err := readProcess(pid); err == nil { // Otherwise it has just ended.
			all = append(all, p)
		}
	}
	return all, nil
}

func readProcess(pid int) (process, error) {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return process{}, err
	}
	// The name is in brackets, and may itself hold brackets and spaces.
	stat := string(content)
	open, shut := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[shut+1:])
	if open < 0 || shut < open || len(fields) < 32 {
		return process{}, errors.New("short stat")
	}
	field := func(n int) uint64 { // numbered as in proc(5)
		value, _ := strconv.ParseUint(fields[n-3], 10, 64)
		return value
	}
	return process{
		identity: identity{pid: pid, started: field(22)},
		name:     stat[open+1 : shut],
		parent:   int(field(4)),
		group:    int(field(5)),
		zombie:   fields[0] == "Z" && field(20) == 1, // A main thread can end before the others.
		ignored:  field(33),
		caught:   field(34),
	}, nil
}

// rankVariable matches what torchrun, DeepSpeed and MPI give to their ranks. LOCAL_RANK would not do: Lightning's first rank
// starts the others with it, and must get the signal itself.
var rankVariable = regexp.MustCompile(`(^|\x00)(TORCHELASTIC_RUN_ID|(CROSS|PMI|OMPI_COMM_WORLD)_RANK)=`)

// traits leaves out what cannot be read, as of another user's process.
func (p process) traits() traits {
	dir := fmt.Sprintf("/proc/%d/", p.pid)
	commandLine, _ := os.ReadFile(dir + "cmdline")
	environment, _ := os.ReadFile(dir + "environ")
	// The name would be that of a script, and not of the shell that runs it.
	program, _, _ := strings.Cut(string(commandLine), "\x00")
	t := traits{program: filepath.Base(program), rank: rankVariable.Match(environment)}
	links, _ := filepath.Glob(dir + "fd/*")
	for _, link := range links {
		var opened, file unix.Stat_t
		if unix.Lstat(link, &opened) != nil || unix.Stat(link, &file) != nil || file.Mode&unix.S_IFMT != unix.S_IFIFO {
			continue
		}
		for end, permission := range [2]uint32{reading: unix.S_IRUSR, writing: unix.S_IWUSR} {
			if opened.Mode&permission != 0 {
				t.pipes[end] = append(t.pipes[end], fmt.Sprint(file.Dev, ":", file.Ino))
			}
		}
	}
	return t
}

// stopMainThread makes the calling thread the process's tracer, where the system allows that.
func (p process) stopMainThread() bool {
	self, _ := selfInProc()
	return self == os.Getpid() && unix.PtraceSeize(p.pid) == nil && unix.PtraceInterrupt(p.pid) == nil
}

// canRun reports whether any thread of p is neither suspended nor dead. One that
// waits in the kernel counts, since a fork can wait there for a lock.
func (p process) canRun() bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.pid))
	return slices.ContainsFunc(threads, func(path string) bool {
		stat, _ := os.ReadFile(path) // It is empty if the thread has just ended.
		state := bytes.TrimSpace(stat[bytes.LastIndexByte(stat, ')')+1:])
		return len(state) > 0 && !strings.ContainsRune("TtZX", rune(state[0]))
	})
}

// signal never reaches a later holder of p's id: an open /proc directory stays
// bound to one process, and the start time shows that it is the one listed.
func (p process) signal(sig syscall.Signal) error {
	dir, err := os.Open(fmt.Sprintf("/proc/%d", p.pid))
	if err != nil {
		return err
	}
	defer dir.Close()
	if now, err := readProcess(p.pid); err != nil || now.identity != p.identity {
		return unix.ESRCH
	}
	err = unix.PidfdSendSignal(int(dir.Fd()), sig, nil, 0)
	if err == nil || errors.Is(err, unix.ESRCH) {
		return err
	}
	// Kernels before 5.1 and some container sandboxes lack the call.
	if self, _ := selfInProc(); self == os.Getpid() {
		return unix.Kill(p.pid, sig)
	}
	return err
}
