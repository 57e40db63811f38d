#!/bin/bash
# The runner runs this after a job's last step, before it reports the result.
# It puts what the guard saw during the job into the job's log, as annotations.
set +e

# The guard looks ten times a second; let it see the last step's end.
sleep 0.5
sort -u /run/runnerctl/hooks/notes | sed 's/^/::error title=runnerctl::/'
# `runnerctl exec` and `time-left` leave this file when they exit 75. Their own annotation is lost inside a
# composite action, or after ten errors. A container job's /__w/_temp is this same folder.
[[ ! -e $RUNNER_TEMP/runnerctl-resume ]] || echo '::notice title=runnerctl::The job asked to be resumed.'
# A job that leaves on a spot notice may fail in any way, and the guard then powers off before EC2 can give its reason.
grep -qs spot /actions-runner/_work/_runnerctl/stop &&
    echo '::notice title=runnerctl::EC2 gave notice that it takes this spot machine back.'
# A machine is sent each of these only if it uses the feature.
# shellcheck source=/dev/null
. <(cat /opt/runnerctl/after-job-* 2>/dev/null)
# shellcheck source=/dev/null
. /opt/runnerctl/image-hook.sh "$IMAGE_RUNNER_HOOK_JOB_COMPLETED"
