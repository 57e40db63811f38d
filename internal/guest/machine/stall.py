# Notes when the job last used a CPU or a GPU, for a machine with a stall timeout.
from __future__ import annotations

import time
from collections.abc import Callable

import gpu
from host import number
from job import CGROUPS
from rules import Facts


# Pulls and builds are the job's work too, although Docker's daemons do them.
def cpu_seconds() -> float:
    groups = "runnerctl.slice", "system.slice/docker.service", "system.slice/containerd.service"
    return sum(number(f"{CGROUPS}{group}/cpu.stat", "usage_usec") for group in groups) / 1e6


# A GPU that should answer and does not is taken to be busy. One beyond the count matters too.
def gpus_are_quiet(count: int) -> bool:
    loads = gpu.query(20)[0]
    return len(loads) >= count and set(loads) <= {"0"}


# Quiet is under 2% of one CPU, and nothing on any GPU. In doubt, a job is busy.
def watch(facts: Facts, now: Callable[[], float]) -> None:
    before = cpu_seconds()
    time.sleep(5)
    if not before or not 0 <= cpu_seconds() - before < 0.1 or not gpus_are_quiet(facts.gpus):
        facts.last_busy = now()
