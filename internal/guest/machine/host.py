# What the guard reads from, and does to, the machine. Nothing here needs free disk.
from __future__ import annotations

import ctypes
import fcntl
import os
import re
import socket
from contextlib import suppress

STATE = "/run/runnerctl/"
RUNNER_LOG = "/actions-runner/_diag/runner.log"
libc = ctypes.CDLL(None)


# A file that is missing, as a process's are once it exits, reads as empty.
def read(path: str) -> str:
    with suppress(OSError), open(path, "rb", 0) as file:
        return file.read().decode(errors="replace").strip()
    return ""


def write(path: str, text: str, mode: str = "w") -> None:
    with suppress(OSError), open(path, mode, errors="replace") as file:
        file.write(text + "\n")


# Replaces a file at one stroke, so that no reader sees it half written. No text removes it.
def publish(name: str, text: str) -> None:
    if read(STATE + name) == text:
        return
    if text:
        # Two threads publish, so each file has a draft of its own.
        draft = STATE + "new" + os.path.basename(name)
        write(draft, text)
        os.rename(draft, STATE + name)
    else:
        os.remove(STATE + name)


def number(path: str, key: str) -> int:
    found = re.search(key + r":?\s+(\d+)", read(path))
    return int(found[1]) if found else 0


# Through the kernel's log, a line reaches the serial port whole and before the
# power goes. Opening it anew for each line avoids its rate limit.
def say(line: str) -> None:
    write("/dev/kmsg", "<2>runnerctl: " + line[:300])


# Takes out our own secrets, passwords in URLs, and whatever looks like a token.
def redact(text: str, secrets: list[str]) -> str:
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    return re.sub(r"(?<=://)\S+(?=@)|(?=[\w+/]*[A-Z])(?=[\w+/]*\d)[\w+/]{20,}|[\da-f]{32,}", "***", text)


def pids(name: str) -> list[str]:
    return [pid for pid in os.listdir("/proc") if pid.isdigit() and read(f"/proc/{pid}/comm") == name]


def signal(name: str, number: int) -> None:
    for pid in pids(name):
        libc.kill(int(pid), number)


# Either sign is enough: a hook can be skipped, and the worker could be renamed.
def working() -> bool:
    if read(f"/proc/{read(STATE + 'hooks/worker') or 0}/comm"):
        return True
    # Forgotten once it is gone, since its id will be given out again.
    with suppress(OSError):
        if read(STATE + "hooks/worker"):
            os.truncate(STATE + "hooks/worker", 0)
    return bool(pids("Runner.Worker"))


def notify_systemd() -> None:
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.sendto(b"READY=1\nWATCHDOG=1", socket.MSG_DONTWAIT, os.environ["NOTIFY_SOCKET"].replace("@", "\0"))


def fortify() -> None:
    # mlockall(MCL_CURRENT | MCL_FUTURE): a guard that can be paged out never runs under thrash.
    libc.mlockall(3)
    # prctl(PR_SET_NAME): a job's "killall python3" is not meant for us.
    libc.prctl(15, b"runnerctl-guard")
    # A panic reboots, and a second boot ends the machine.
    write("/proc/sys/kernel/panic", "5")


# Returns the kernel's watchdog, which reboots a machine whose guard has not
# written to it for ten minutes: by then GitHub has given up on the job too.
def arm_watchdog() -> int | None:
    os.system("modprobe softdog")
    with suppress(OSError):
        device = os.open("/dev/watchdog", os.O_WRONLY)
        with suppress(OSError):
            # WDIOC_SETTIMEOUT
            fcntl.ioctl(device, 0xC0045706, bytes(ctypes.c_int(600)))
            return device
        # Disarms one that cannot wait so long.
        os.write(device, b"V")
        os.close(device)
    say("note no kernel watchdog")
    return None


# reboot(RB_POWER_OFF). An orderly shutdown would wait for the job, to save a disk that is about to be deleted.
def power_off() -> None:
    libc.reboot(0x4321FEDC)
