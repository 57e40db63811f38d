#!/bin/bash
# Makes a volume of the first local disk, but only once our boot has come to want it. Like the real one, it always exits 0.
grep -qs ^AWS /sys/class/nvme/*/serial || exit 0
until grep -qs scratch /run/runnerctl/stage; do sleep 1; done
sleep 10
! blkid -p /dev/nvme0n1 &&
    dmsetup create ephemeral --table "0 1048576 linear /dev/nvme0n1 0" &&
    mkfs.ext4 -qL theirs /dev/mapper/ephemeral &&
    mkdir -p /opt/dlami/nvme &&
    mount /dev/mapper/ephemeral /opt/dlami/nvme
exit 0
