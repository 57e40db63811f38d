# Decides which of a job's processes get the signal to stop, and when, so that each program can save. It changes
# nothing. internal/cli/supervise/plan.go does the same for `runnerctl exec`, and the two share their test cases.
from __future__ import annotations

from typing import NamedTuple

SHELLS = "sh", "ash", "bash", "dash", "ksh", "zsh"
# These catch the signal only to pass it on, either to too many processes or to a shell that dies of it.
WRAPPERS = "timeout", "uv", "make", "mamba", "micromamba", "runnerctl"


class Process(NamedTuple):
    parent: str
    name: str
    catches: int
    # A shell with a trap on EXIT catches every signal, so it may have no trap on ours.
    catches_all: int
    # torchrun, or another launcher, started it or one of its ancestors.
    rank: bool
    # The pipes that it reads, and those that it writes.
    pipes: list[set[str]]


# Returns the processes to signal now, and those to hold still. Call it again whenever one has ended. It adds to
# `told`, which has those that need no further signal.
def plan(processes: dict[str, Process], told: set[str], was_held: set[str]) -> tuple[set[str], set[str]]:
    savers: set[str] = set()
    held: set[str] = set()
    rest: set[str] = set()

    def children(pid: str) -> list[str]:
        return [child for child in processes if processes[child].parent == pid]

    def launches(pid: str) -> bool:
        return any(processes[child].rank > processes[pid].rank or launches(child) for child in children(pid))

    # Returns whether anything on the branch catches the signal.
    def visit(pid: str) -> int:
        process = processes[pid]
        shell = process.name in SHELLS
        catches = process.catches and process.name not in WRAPPERS
        first = pid in told and process.catches or catches and not (pid in was_held or launches(pid) or shell and process.catches_all)
        below = (shell or not first) and max([0] + [visit(child) for child in children(pid)])
        (held if below and not first else savers if first or catches else rest).add(pid)
        return first or catches or below

    # Takes the readers (0) or the writers (1) of a process's pipes out of the rest. A reader ends when its input does,
    # unless it holds the pipe open for writing too.
    def spare(pid: str, end: int) -> None:
        for other in list(rest):
            shared = processes[other].pipes[end] & processes[pid].pipes[1 - end]
            if other in rest and shared:
                rest.remove(other)
                if shared - processes[other].pipes[1]:
                    told.add(other)
                spare(other, end)

    for pid, process in processes.items():
        if process.parent not in processes:
            visit(pid)
    for pid in savers:
        spare(pid, 0)
        spare(pid, 1)
    tell = (savers | rest) - told
    told |= tell
    return tell, held
