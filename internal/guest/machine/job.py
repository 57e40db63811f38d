# Keeps a job from starving the runner, and notes what the job ran out of.
from __future__ import annotations

import os
from glob import glob

from host import STATE, number, read, say, write

CGROUPS = "/sys/fs/cgroup/"
RUNNER = CGROUPS + "runnerctl.slice/runnerctl-runner.service/"
JOB = CGROUPS + "runnerctl.slice/runnerctl-job.slice/"
WORK = "/actions-runner/_work/"
runner_pids: set[str] = set()


# job-completed.sh puts these in the job's log.
def note(text: str) -> None:
    write(STATE + "hooks/notes", text, "a")


# Steps are born in the runner's cgroup, where a cap would starve the runner
# along with them. This moves out all but the worker and its ancestors.
def confine() -> None:
    members = set(read(RUNNER + "cgroup.procs").split())
    if members == runner_pids:
        return
    # Oldest first, since a step that was only just forked may still bear the worker's name.
    for pid in sorted(members, key=int):
        if read(f"/proc/{pid}/comm") == "Runner.Worker":
            runner_pids.clear()
            while pid in members:
                runner_pids.add(pid)
                pid = str(number(f"/proc/{pid}/status", "PPid"))
            for stray in members - runner_pids:
                # The runner sets this just after a step starts, too late for the step's first child.
                write(f"/proc/{stray}/oom_score_adj", "500")
                os.makedirs(JOB + "steps", exist_ok=True)
                write(JOB + "steps/cgroup.procs", stray)
            return


def kill() -> None:
    write(JOB + "cgroup.kill", "1")


def free_mib(path: str) -> int:
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize >> 20 if disk.f_favail or not disk.f_files else 0


class Shortages:
    oom_kills = number("/proc/vmstat", "oom_kill")
    disk_full = full_now = False

    def watch(self) -> None:
        # The job must meet the full disk itself, or it would only go on to eat the ballast.
        was_full, self.full_now = self.full_now, not (free_mib("/") and free_mib(WORK))
        if self.full_now:
            if not self.disk_full:
                say("disk-full")
            if not was_full:
                advice = "Choose an instance-type with larger local disks." if free_mib("/") else "Raise disk-size."
                note("The machine ran out of disk space. " + advice)
            self.disk_full = True
        # The ballast may be on the local disks, where it is of no use to a full root disk.
        if self.full_now and not free_mib(WORK):
            for piece in glob(WORK + ".runnerctl-ballast-*")[:1]:
                os.remove(piece)
        kills = number("/proc/vmstat", "oom_kill")
        if kills > self.oom_kills:
            self.oom_kills = kills
            say(f"oom-kill oom-kills={kills}")
            note("The job ran out of memory, and the kernel killed a process. Choose a larger instance-type, or add swap.")
