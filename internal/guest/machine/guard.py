# The guard: powers the machine off, which EC2 turns into termination, when
# rules.py says so. It needs no credentials, no GitHub and no free disk.
#
# The main thread decides, and waits for nothing. Whatever can block (the
# metadata service, nvidia-smi, the disk) has a thread of its own.
from __future__ import annotations

import json
import os
import shlex
import threading
import time
from contextlib import suppress
from typing import Callable

import host
import job
import metadata
import shutdown
from host import STATE, number, publish, read, say
from rules import Facts, stop_word, verdict

facts = Facts()
shortages = job.Shortages()
settings = dict(pair.split("=", 1) for pair in shlex.split(read(STATE + "settings")))
# What a guard that was killed left for this one. The clock is read just once,
# so that a job which sets the date moves no deadline.
vars(facts).update({"epoch": time.time() - time.monotonic(), "starts": [], **json.loads(read(STATE + "facts") or "{}")})
# A machine without usage figures is not sent their file.
usage = None
with suppress(ImportError):
    from usage import Usage
    usage = Usage()
    usage.__dict__ = vars(facts).setdefault("usage", {})


def now() -> float:
    return facts.epoch + time.monotonic()


def spawn(task: Callable[[], object], every: float = 0) -> threading.Thread:
    def run() -> None:
        while True:
            with suppress(Exception):
                task()
            if not every:
                return
            time.sleep(every)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def watch_boot() -> None:
    if not facts.online and (facts.last_worked or "Listening for Jobs" in read(host.RUNNER_LOG)):
        facts.last_worked = now()
        facts.online = True
        say("stage online")


def watch_job() -> None:
    asked = os.path.exists(job.WORK + "_temp/runnerctl-resume")
    # The completed hook says this too, in an annotation, which not every token can read.
    if asked and not facts.resume:
        say("resume")
    facts.resume = asked
    if facts.working:
        with suppress(OSError):
            job.confine()
    else:
        time.sleep(1)
    shortages.watch()


# A hold, an extension or a job may have come since the last look.
def look_again() -> None:
    watch_boot()
    if facts.hold_on_failure and not facts.failed and not read("/actions-runner/_diag/no-hold") and "completed with result: Failed\n" in read(host.RUNNER_LOG) + "\n":
        facts.failed = True
        say("note the job failed, and hold-on-failure is set")
    metadata.refresh(facts)


def observe() -> None:
    # In this order, since each is written before the next: a boot that ends between two reads has not failed.
    facts.stage = read(STATE + "stage") or "guard"
    boot_over = facts.stage != "guard" and not os.path.exists("/run/runnerctl-boot")
    booted = os.path.exists(STATE + "booted")
    facts.boot_failed = boot_over and not booted
    facts.runner_gone = booted and not os.path.exists("/run/runnerctl-runner")
    facts.shutdown = os.path.exists(STATE + "shutdown")
    facts.working = host.working()
    if facts.working:
        facts.last_worked = now()
    else:
        facts.last_busy = now()
    publish("job/deadline", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(facts.deadline)))
    publish("job/stop", stop_word(facts, now()))
    publish("hold", facts.address and f"After a failure, this machine stays for {settings['HOLD_TEXT']}, or until its deadline. To get in: runnerctl shell {facts.address}")
    publish("facts", json.dumps(vars(facts)))


def wait_until(done: Callable[[], bool], seconds: float) -> None:
    until = now() + seconds
    while now() < until and not done():
        host.notify_systemd()
        time.sleep(0.2)


def last_words(detail: str, grace: float) -> None:
    secrets = [settings.get(name, "") for name in ("DOWNLOAD_TOKEN", "REGISTER_TOKEN", "BUNDLE_URL")]
    say(
        f"state disk-free={job.free_mib('/')}MiB disk-full={'yes' if shortages.disk_full else 'no'}"
        f" memory-available={number('/proc/meminfo', 'MemAvailable') >> 10}MiB oom-kills={shortages.oom_kills}"
    )
    with suppress(Exception):
        usage.say()
    # The completed hook must offer no way in to a machine that is ending.
    publish("hold", "")
    log = read(host.RUNNER_LOG if os.path.exists(STATE + "booted") else STATE + "boot.log")
    for line in filter(None, host.redact(log[-4000:], secrets).splitlines()[len(log) > 4000:][-12:]):
        say("last " + line)
    if facts.working and facts.shutdown:
        shutdown.stop_job(grace)
    # A job that is cut short should say why in its log, and fail now rather than after ten silent minutes.
    elif facts.working:
        job.note(f"The job was ended: {detail}.")
        job.kill()
        wait_until(lambda: not host.working(), grace)
    host.signal("Runner.Listener", 15)
    # A shutdown has suspended the worker.
    host.signal("Runner.Worker", 18)
    # The runner reports only once its step has ended, and would give a slow always() step ten seconds.
    wait_until(lambda: job.kill() or not host.pids("Runner.Listener"), 20 if facts.shutdown else 7)


def end(reason: str, detail: str) -> None:
    # For the job's last steps and its log. Past the deadline, there is little to spare.
    grace = 8 if reason == "deadline" else 30
    try:
        if facts.working and facts.shutdown:
            say("shutdown")
        say(f"ended reason={reason} detail={detail}")
        thread = spawn(lambda: last_words(detail, grace))
        wait_until(lambda: not thread.is_alive(), grace + (20 if reason == "shutdown" else 7))
        # EC2's copy of the console is up to a minute behind, and blank for minutes after the power goes.
        if reason in ("boot-failed", "boot-timeout", "bad-gpu"):
            # A boot that was only slow must not go on to take a job.
            spawn(lambda: os.system("systemctl kill -s9 runnerctl-boot runnerctl.slice"), 1)
            wait_until(lambda: now() >= facts.deadline, 60)
    finally:
        host.power_off()


def main() -> None:
    # Every page of a thread's stack is locked in memory.
    threading.stack_size(1 << 19)
    host.fortify()
    if not settings:
        end("second-boot", "the machine restarted")
    if not facts.started:
        facts.started = now()
        for name in "deadline", "boot_timeout", "idle_timeout", "stop_notice", "stall_timeout", "hold_on_failure", "gpus":
            setattr(facts, name, int(settings[name.upper()]))
    facts.last_busy = now()
    facts.starts = [start for start in facts.starts if now() - start < 600] + [now()]
    if len(facts.starts) > 5:
        end("guard-killed", "the guard was killed five times in ten minutes")
    observe()
    watchdog = host.arm_watchdog()

    spawn(lambda: metadata.refresh(facts), 5)
    spawn(watch_boot, 1)
    spawn(watch_job, 0.1)
    if facts.stall_timeout:
        import stall
        spawn(lambda: stall.watch(facts, now), 0.01)
    if usage:
        spawn(lambda: usage.watch(facts.gpus, job.WORK), 1)
        spawn(usage.sample_gpus, 1)

    while True:
        host.notify_systemd()
        with suppress(Exception):
            os.write(watchdog, b".")
        with suppress(Exception):
            observe()
        if verdict(facts, now()):
            with suppress(Exception):
                spawn(look_again).join(4)
                observe()
            ending = verdict(facts, now())
            if ending:
                end(*ending)
        time.sleep(1)


if __name__ == "__main__":
    main()
