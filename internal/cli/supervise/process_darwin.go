package supervise

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// macOS gives every orphan to launchd. The tree is listed at each tick
// instead, and loses a process that is born and orphaned between two.
const adoptsOrphans = false

const suspended, zombie = 4, 5 // SSTOP and SZOMB in sys/proc.h

func adoptOrphans() (self int, err error) { return os.Getpid(), nil }

func childAttributes() *syscall.SysProcAttr { return nil }

func listProcesses() ([]process, error) {
	infos, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return nil, err
	}
	all := make([]process, len(infos))
	for i := range infos {
		all[i] = fromKernel(&infos[i])
	}
	return all, nil
}

func fromKernel(info *unix.KinfoProc) process {
	return process{
		identity: identity{pid: int(info.Proc.P_pid), started: uint64(info.Proc.P_starttime.Nano())},
		name:     unix.ByteSliceToString(info.Proc.P_comm[:]),
		parent:   int(info.Eproc.Ppid),
		group:    int(info.Eproc.Pgid),
		zombie:   info.Proc.P_stat == zombie,
		ignored:  uint64(info.Proc.P_sigignore),
		caught:   uint64(info.Proc.P_sigcatch),
	}
}

// traits has no pipes or ranks, which macOS shows only through its C library.
func (p process) traits() traits { return traits{program: p.name} }

func (process) stopMainThread() bool { return false }

// canRun reports whether p is neither suspended nor dead.
func (p process) canRun() bool {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", p.pid)
	return err == nil && info.Proc.P_stat != suspended && info.Proc.P_stat != zombie
}

// signal first checks that p's id has not passed to another process.
func (p process) signal(sig syscall.Signal) error {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", p.pid)
	if err != nil || fromKernel(info).identity != p.identity {
		return unix.ESRCH
	}
	return unix.Kill(p.pid, sig)
}
