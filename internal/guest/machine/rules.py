# Every rule by which a machine ends itself. Times are Unix seconds, 0 for "none".
from __future__ import annotations


class Facts:
    deadline = hold_until = drain = claimed = 0.0
    boot_timeout = idle_timeout = stop_notice = stall_timeout = hold_on_failure = 0.0
    # When the guard first started, last saw a job, and last saw that job use a CPU or GPU.
    started = last_worked = last_busy = 0.0
    online = working = boot_failed = runner_gone = spot = shutdown = resume = failed = False
    gpus = 0
    stage = ""
    # What `runnerctl shell` needs to find this machine.
    address = ""


# The first rule that matches gives the reason and its detail. None keeps the machine.
def verdict(f: Facts, now: float) -> tuple[str, str] | None:
    if now >= f.deadline:
        return "deadline", "the machine reached its deadline"
    if f.shutdown:
        return "shutdown", "the machine was shut down"
    if now < f.hold_until:
        return None
    if f.working:
        if f.stall_timeout and now - f.last_busy >= f.stall_timeout:
            return "stall", f"the job used no CPU or GPU for {f.stall_timeout:.0f}s"
        return None
    if f.failed and now - f.last_worked < f.hold_on_failure and not f.drain and not f.spot:
        return None
    if f.boot_failed:
        return "bad-gpu" if f.stage == "gpu" else "boot-failed", f"stage {f.stage} failed"
    if f.runner_gone:
        return "runner-exit" if f.online else "boot-failed", "the runner exited"
    # A runner takes its next job just as the last one's worker exits, and that one must get its notice too.
    if f.drain and now - f.last_worked >= 10:
        return "drain", "the machine was drained"
    if not f.online:
        if now - f.started >= f.boot_timeout:
            return "boot-timeout", f"still in stage {f.stage} after {f.boot_timeout:.0f}s"
    elif now - max(f.last_worked, f.claimed) >= f.idle_timeout:
        return "idle", f"no job for {f.idle_timeout:.0f}s"
    return None


# What the stop file should say; nothing means that it should not exist.
def stop_word(f: Facts, now: float) -> str:
    if f.spot:
        return "spot"
    if f.drain:
        return "drain"
    return "deadline" if now >= f.deadline - f.stop_notice else ""
