# shellcheck shell=bash
# A part of boot.sh. A pull that is not done in time goes on, and the job's own pull joins it.
stage pull
while [[ $(jobs -r) ]]; do
    if ((SECONDS > BOOT_TIMEOUT * 3 / 4)) || (($(date +%s) > PULL_UNTIL)); then
        note "the runner starts before the pull is done: to wait longer, raise boot-timeout"
        break
    fi
    sleep 1
done
