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

# only with stall
import gpu
# end only
import host
import job
import metadata
from host import STATE, number, publish, read, say
from rules import Facts, stop_word, verdict

# only with usage
from usage import Usage

# end only
facts = Facts()
shortages = job.Shortages()
settings = dict(pair.split("=", 1) for pair in shlex.split(read(STATE + "settings")))
# What a guard that was killed left for this one. The clock is read just once,
# so that a job which sets the date moves no deadline.
vars(facts).update({"epoch": time.time() - time.monotonic(), "starts": [], **json.loads(read(STATE + "facts") or "{}")})
# only with usage
usage = Usage()
vars(usage).update(vars(facts).get("usage", {}))
vars(facts)["usage"] = vars(usage)
# end only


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


# only with stall
# Quiet is under 2% of one CPU, and nothing on any GPU. In doubt, a job is busy.
def watch_activity() -> None:
    before = job.cpu_seconds()
    time.sleep(5)
    if not before or not 0 <= job.cpu_seconds() - before < 0.1 or not gpu.quiet(int(settings["GPUS"])):
        facts.last_busy = now()
# end only


# only with usage
def say_usage() -> None:
    if usage.worker:
        say("usage " + usage.report()[0])


# A job is known by its worker, since one job can follow another with no gap between them.
def watch_usage() -> None:
    worker = read(STATE + "hooks/worker")
    if worker != usage.worker:
        say_usage()
        usage.begin(worker, int(settings["GPUS"]))
    if worker:
        usage.sample_system(job.WORK)
        publish("usage", "\n".join(f"{worker} {line}" for line in usage.report()))
# end only


# A hold, an extension or a job may have come since the last look.
def look_again() -> None:
    watch_boot()
    # only with hold
    if not facts.failed and not read("/actions-runner/_diag/no-hold") and "completed with result: Failed\n" in read(host.RUNNER_LOG) + "\n":
        facts.failed = True
        say("note the job failed, and hold-on-failure is set")
    # end only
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
    # only with stall
    else:
        facts.last_busy = now()
    # end only
    publish("job/deadline", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(facts.deadline)))
    publish("job/stop", stop_word(facts, now()))
    # only with hold
    publish("hold", f"After a failure, this machine stays for {settings['HOLD_TEXT']}, or until its deadline. To get in: runnerctl shell {facts.address}")
    # end only
    publish("facts", json.dumps(vars(facts)))


def wait_until(done: Callable[[], bool], seconds: float) -> None:
    until = now() + seconds
    while now() < until and not done():
        host.notify_systemd()
        time.sleep(0.2)


def last_words(detail: str, grace: float) -> None:
    secrets = [settings.get(name, "") for name in ("DOWNLOAD_TOKEN", "REGISTER_TOKEN")]
    say(
        f"state disk-free={job.free_mib('/')}MiB disk-full={'yes' if shortages.disk_full else 'no'}"
        f" memory-available={number('/proc/meminfo', 'MemAvailable') >> 10}MiB oom-kills={shortages.oom_kills}"
    )
    # only with usage
    with suppress(Exception):
        say_usage()
    # end only
    # only with hold
    publish("hold", "")
    # end only
    log = read(host.RUNNER_LOG if os.path.exists(STATE + "booted") else STATE + "boot.log")
    for line in filter(None, host.redact(log[-4000:], secrets).splitlines()[len(log) > 4000:][-12:]):
        say("last " + line)
    # A job that is cut short should say why in its log, and fail now rather than after ten silent minutes.
    if facts.working and not facts.shutdown:
        job.note(f"The job was ended: {detail}.")
        job.kill()
        wait_until(lambda: not host.working(), grace)
    for pid in host.pids("Runner.Listener"):
        host.libc.kill(int(pid), 15)
    if facts.working and facts.shutdown:
        # The runner must cancel the job first, or a program that exits 0 on SIGTERM would make it a success.
        time.sleep(1)
        job.terminate()
        wait_until(lambda: not host.working(), grace)
    # The runner reports only once its step has ended, and would give a slow always() step ten seconds.
    wait_until(lambda: job.kill() or not host.pids("Runner.Listener"), 7)


def end(reason: str, detail: str) -> None:
    # For the job's last steps and its log. Past the deadline, there is little to spare.
    grace = 8 if reason == "deadline" else 30
    try:
        if facts.working and facts.shutdown:
            say("shutdown")
        say(f"ended reason={reason} detail={detail}")
        spawn(lambda: last_words(detail, grace)).join(grace + 7)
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
        for name in "deadline", "boot_timeout", "idle_timeout", "stop_notice", "stall_timeout":
            setattr(facts, name, int(settings[name.upper()]))
        # only with hold
        facts.hold_on_failure = int(settings["HOLD_ON_FAILURE"])
        # end only
    # only with stall
    facts.last_busy = now()
    # end only
    facts.starts = [start for start in facts.starts if now() - start < 600] + [now()]
    if len(facts.starts) > 5:
        end("guard-killed", "the guard was killed five times in ten minutes")
    observe()
    watchdog = host.arm_watchdog()

    spawn(lambda: metadata.refresh(facts), 5)
    spawn(watch_boot, 1)
    spawn(watch_job, 0.1)
    # only with stall
    spawn(watch_activity, 0.01)
    # end only
    # only with usage
    spawn(watch_usage, 1)
    spawn(usage.sample_gpus, 1)
    # end only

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


main()
