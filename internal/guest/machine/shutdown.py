# Lets a job save when the system shuts down.
from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from glob import glob

import host
from host import libc, number, publish, read, write
from job import JOB, runner_pids
from stop import Process, plan


# Stops only the main thread, with PTRACE_SEIZE and PTRACE_INTERRUPT. Another thread of torchrun's serves its ranks.
def hold(pid: str) -> None:
    libc.ptrace(0x4206, int(pid), None, None)
    libc.ptrace(0x4207, int(pid), None, None)


def stop_job(grace: float) -> None:
    until = time.monotonic() + grace
    # The worker would cancel the job, which leaves it ten seconds, or go on to the next step.
    host.signal("Runner.Worker", 19)
    publish("job/stop", "shutdown")
    write(JOB + "cgroup.freeze", "1")
    processes, told = {}, set()
    held: set[str] = set()
    for group in glob(JOB + "*/cgroup.procs"):
        for pid in read(group).split():
            with suppress(Exception):
                status, environ = read(f"/proc/{pid}/status"), read(f"/proc/{pid}/environ")
                caught = int(status.split("SigCgt:")[1].split()[0], 16)
                process = Process(
                    str(number(f"/proc/{pid}/status", "PPid")), os.path.basename(read(f"/proc/{pid}/cmdline").split("\0")[0]),
                    caught >> 14 & 1, caught >> 25 & 1,
                    bool(re.search("TORCHELASTIC_RUN_ID|(CROSS|PMI|WORLD)_RANK", environ)),
                    [{os.readlink(fd) for fd in glob(f"/proc/{pid}/fd/*") if os.lstat(fd).st_mode & mode and os.stat(fd).st_mode >> 12 == 1} for mode in (0o400, 0o200)],
                )
                # A container lives only as long as its first process.
                if re.search(r"NSpid:.*\t1\n", status) and not process.catches:
                    hold(pid)
                    continue
                processes[pid] = process
                # exec sees the stop file, and Docker's client would give its container a second signal.
                if process.name == "docker" or process.name == "runnerctl" and "RUNNERCTL_STOP_FILE" in environ:
                    told.add(pid)
                # While a step's output stays open, the worker waits, and so learns of the shutdown before a step that
                # saved and exited 0 can count as a success.
                if process.parent in runner_pids:
                    os.open(f"/proc/{pid}/fd/1", os.O_WRONLY | os.O_NONBLOCK)
    while processes and time.monotonic() < until:
        write(JOB + "cgroup.freeze", "1")
        tell, held = plan(processes, told, held)
        for pid in held:
            hold(pid)
            # Unless it is a launcher, its other threads must not go on to their next commands either.
            if not any(process.rank and process.parent == pid for process in processes.values()):
                libc.kill(int(pid), 19)
        for pid in tell:
            # PTRACE_DETACH succeeds for one that was held. If that ignores the signal, it must still not go on.
            libc.kill(int(pid), 15 if libc.ptrace(17, int(pid), None, None) or processes[pid].catches else 9)
            libc.kill(int(pid), 18)
        write(JOB + "cgroup.freeze", "0")
        time.sleep(0.2)
        # One that has ended has no memory, even before its parent has noticed.
        processes = {pid: processes[pid] for pid in processes if number(f"/proc/{pid}/status", "VmSize")}
