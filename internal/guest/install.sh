#!/bin/bash
# The user data itself. It unpacks our files, starts the guard, and leaves
# everything that can be slow or fail to the boot service, which the guard watches.
set -eu

# Until the guard runs, nothing else would end this machine. The trap writes
# nothing to disk, because a full disk may be what sprang it.
abort() {
    echo "<2>runnerctl: ended reason=boot-failed detail=cannot install the guard, which needs systemd, Python 3.7 and some free disk" >/dev/kmsg || :
    # EC2's copy of the console is up to a minute behind. guest.go puts the deadline here.
    (($(date +%s) + 60 > DEADLINE)) || sleep 60 || :
    poweroff -ff
}
trap abort EXIT
echo "<2>runnerctl: stage guard" >/dev/kmsg

# State lives in memory of its own, which neither a full disk nor a full /run can take.
mkdir -p /opt/runnerctl /run/runnerctl /etc/systemd/system/sysinit.target.wants
mount -t tmpfs -o size=16m,mode=755 runnerctl /run/runnerctl
mkdir -m 755 /run/runnerctl/{job,hooks}

start() {
    # systemd finds new units by itself, so the boot never pays for a reload. After `systemctl enable`, it would ask for one.
    ln -sf ../runnerctl-guard.service /etc/systemd/system/sysinit.target.wants
    systemctl start runnerctl-guard
    # After a kernel panic, only what reached the disk can end the second boot.
    sync
    systemctl start --no-block runnerctl-boot
    trap - EXIT
}

umask 022
# guest.go adds the commands that write the files, and then a call of start.
