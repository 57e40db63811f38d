# Measures what a job uses of its machine, and says what follows from that. But for watch and say, it changes
# nothing, so it is safe to run anywhere. A figure that could not be read is NaN, for which no comparison holds, and
# so no advice is given.
from __future__ import annotations

import os
import re
import subprocess
import time
from contextlib import suppress
from math import nan

from host import STATE, number, publish, read, say


# Returns the ticks for which the CPUs have been busy, and all ticks. The fourth and fifth are idle and iowait.
def cpu_ticks() -> list[int]:
    ticks = [int(tick) for tick in read("/proc/stat").split()[1:9]]
    return [sum(ticks) - sum(ticks[3:5]), sum(ticks)]


# Of this thread, and of the programs that the process has run.
def cpu_spent() -> float:
    return time.thread_time() + sum(os.times()[2:4])


# Its attributes are plain data, so that a guard which is restarted can carry on with them.
class Usage:
    worker = ""

    # A job is known by its worker, since one job can follow another with no gap between them.
    def watch(self, gpus: int, folder: str) -> None:
        worker = read(STATE + "hooks/worker")
        if worker != self.worker:
            self.say()
            self.begin(worker, gpus)
        if worker:
            self.sample_system(folder)
            publish("usage", "\n".join(f"{worker} {line}" for line in self.report()))

    def say(self) -> None:
        if self.worker:
            say("usage " + self.report()[0])

    def begin(self, worker: str, gpus: int) -> None:
        self.started = self.due = time.monotonic()
        self.ticks = cpu_ticks()
        self.gpus = gpus
        self.samples = 0
        # For each figure: the seconds that its samples stand for, its sum over those seconds, its peak and its limit.
        self.figures: dict[str, list[float]] = {}
        self.worker = worker

    def add(self, name: str, value: float, limit: float, seconds: float) -> None:
        covered, area, peak, _ = self.figures.get(name, [0] * 4)
        self.figures[name] = [covered + seconds, area + value * seconds, max(peak, value), limit]

    # Returns the mean, the peak and the limit, if the samples stand for more than so many seconds.
    def get(self, name: str, seconds: float = 0) -> list[float]:
        covered, area, peak, limit = self.figures.get(name, [0] * 4)
        return [area / covered, peak, limit] if covered > seconds else [nan] * 3

    # Call both samplers once a second, each from a thread of its own.
    def sample_system(self, folder: str) -> None:
        total = number("/proc/meminfo", "MemTotal") / 2**20
        if total:
            self.add("memory", total - number("/proc/meminfo", "MemAvailable") / 2**20, total, 1)
        with suppress(OSError):
            disk = os.statvfs(folder)
            used = disk.f_blocks - disk.f_bfree
            self.add("disk", used * disk.f_frsize / 2**30, (used + disk.f_bavail) * disk.f_frsize / 2**30, 1)

    # One nvidia-smi in a loop would cost less, but would keep a job from resetting a GPU or replacing its driver.
    def sample_gpus(self) -> None:
        began, spent, said = time.monotonic(), cpu_spent(), ""
        if not self.worker or began < self.due:
            return
        # This waits for an nvidia-smi that is stuck in the driver, so there is never a second one.
        with suppress(OSError, subprocess.TimeoutExpired):
            said = subprocess.run(
                ["nvidia-smi", "--query-gpu=index,utilization.gpu,memory.used,memory.total", "--format=csv,noheader,nounits"],
                capture_output=True, errors="replace", timeout=20, check=False).stdout
        # The pause keeps the cost to 1/150 of a core, however slow nvidia-smi is on this machine.
        self.due = time.monotonic() + 150 * (cpu_spent() - spent)
        seconds = self.due - began + 1
        rows = re.findall(r"(?m)^(\d+), (.+), (.+), (.+)", said)
        for index, load, used, total in rows:
            self.gpus = max(self.gpus, int(index) + 1)
            with suppress(ValueError):
                self.add("load" + index, int(load), 100, seconds)
            with suppress(ValueError):
                self.add("memory" + index, int(used) / 1024, int(total) / 1024, seconds)
        self.samples += bool(rows)

    # Returns the figures as one line, which internal/console reads too, and then a line for each piece of advice.
    def report(self) -> list[str]:
        seconds = time.monotonic() - self.started
        busy, ticks = (new - old for new, old in zip(cpu_ticks(), self.ticks))
        cpu = 100 * busy / ticks if ticks > 0 else nan
        memory, disk = self.get("memory"), self.get("disk")
        line = f"CPU {cpu:.0f}%; memory peak {memory[1]:.1f} of {memory[2]:.1f} GiB; disk peak {disk[1]:.0f} of {disk[2]:.0f} GiB"
        # The first sample is from before the job's first step, so alone it says nothing.
        loads, peaks, size = self.gpu_figures(seconds / 2, 2)
        if loads:
            load = "/".join(f"{load:.0f}%" for load in loads) + " busy" if any(load >= 0 for load in loads) else "load unknown"
            peak = "/".join(f"{peak:.1f}" for peak in peaks)
            line = (f"GPU {load}, peak {peak} of {size:.1f} GiB; " if size or "%" in load else "GPU unknown; ") + line
        lines = [re.sub(r"nan%?|(?<=of )0\.0", "unknown", line)]
        if seconds >= 120:
            lines += gpu_advice(*self.gpu_figures(seconds * 0.9, 10), cpu)
            if memory[1] > 0.9 * memory[2]:
                lines.append("Memory nearly ran out. Choose a larger instance-type.")
            if disk[1] > 0.9 * disk[2]:
                lines.append("The disk nearly ran out. Raise disk-size, or with scratch, choose a larger instance-type.")
        return lines

    # Returns each GPU's mean load and peak memory, and a GPU's size or 0. A figure needs so many seconds and samples.
    def gpu_figures(self, seconds: float, samples: int) -> tuple[list[float], list[float], float]:
        seconds = seconds if self.samples >= samples else nan
        gpus = range(self.gpus or os.path.exists("/dev/nvidia0"))
        memories = [self.get(f"memory{n}", seconds) for n in gpus]
        return [self.get(f"load{n}", seconds)[0] for n in gpus], [memory[1] for memory in memories], max([0] + [memory[2] for memory in memories])


def gpu_advice(loads: list[float], peaks: list[float], size: float, cpu: float) -> list[str]:
    # Merely starting CUDA takes over 0.1 GiB.
    unused = [n for n, load in enumerate(loads) if load == 0 and peaks[n] < 0.1]
    used = [n for n in range(len(loads)) if n not in unused]
    advice = []
    if unused:
        advice.append(f"GPU {'/'.join(map(str, unused))} was never seen in use. Choose an instance-type with {'fewer GPUs' if used else 'no GPU'}.")
    if used and cpu >= 85 and all(loads[n] < 50 for n in used):
        advice.append("The GPU mostly waited while the CPUs were saturated. Choose a larger instance-type, or do less on the CPUs.")
    # EC2's sizes of GPU, with a quarter to spare for a peak between two samples.
    for smaller in 16, 24, 48, 80:
        if used and smaller < size and all(peaks[n] < 0.75 * smaller for n in used):
            return [*advice, f"The job would fit a GPU of {smaller} GB, which costs less but may be slower."]
    return advice
