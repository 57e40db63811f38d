#!/bin/bash
# The runner runs this before a job's first step. A failure here would fail the
# job, so nothing of ours is allowed to.
set +e

# The guard counts the machine as working while this process, the worker, lives.
echo $PPID >/run/runnerctl/hooks/worker
: >/run/runnerctl/hooks/notes

# A container job inherits nothing from the runner's environment, but does get
# GITHUB_ENV, with paths under _work translated to where the container has them.
dir=/actions-runner/_work/_runnerctl
deadline=$(<$dir/deadline)
cat >>"$GITHUB_ENV" <<END
RUNNERCTL_DEADLINE=$deadline
RUNNERCTL_DEADLINE_UNIX=$(date -d "$deadline" +%s)
RUNNERCTL_DEADLINE_FILE=$dir/deadline
RUNNERCTL_STOP_FILE=$dir/stop
END
[[ ! -e /opt/runnerctl/scratch.sh ]] || echo RUNNERCTL_SCRATCH_DIR=/actions-runner/_work/_scratch >>"$GITHUB_ENV"
echo "runnerctl: this machine ends at $deadline"
cat /run/runnerctl/boot-notes 2>/dev/null
# shellcheck source=/dev/null
. /opt/runnerctl/image-hook.sh "$IMAGE_RUNNER_HOOK_JOB_STARTED"
