# shellcheck shell=bash
# A part of boot.sh. Jobs get their scratch folder even if it is on the root disk. It is under _work, where a container job sees it.
stage scratch
timeout -k 10 $((BOOT_TIMEOUT / 4)) bash /opt/runnerctl/local-disks.sh "$RUNNER_USER" &>/run/runnerctl/scratch.log ||
    note "cannot use the local disks, so jobs run on the root disk: $(tail -1 /run/runnerctl/scratch.log)"
export RUNNERCTL_SCRATCH_DIR=/actions-runner/_work/_scratch
mkdir -p $RUNNERCTL_SCRATCH_DIR
