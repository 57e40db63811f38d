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
# only with usage
# The guard keeps this file up to date, so nothing here waits for nvidia-smi. After a very short job, it may not yet
# have the lines for this worker.
for _ in 1 2 3 4 5 6; do
    usage=$(sed -n "s/^$PPID /runnerctl: /p" /run/runnerctl/usage 2>/dev/null)
    [[ $usage ]] && break
    sleep 0.5
done
echo "${usage:=runnerctl: usage unknown}"
echo "${usage//runnerctl:/-}" | sed '1i **Usage**' >>"$GITHUB_STEP_SUMMARY"
# end only
# only with hold
# The runner tells a hook neither the job's result nor a step's exit status, but its worker logs both. A job that
# left to be resumed, or on a stop notice, is not held.
logs=(/actions-runner/_diag/Worker_*.log)
if [[ -e $RUNNER_TEMP/runnerctl-resume || -e /actions-runner/_work/_runnerctl/stop ]] || grep -qs 'Finished process .* exit code 75,' "${logs[@]}"; then
    echo yes >/actions-runner/_diag/no-hold
elif [[ ! $(grep -hs 'job state = ' "${logs[@]}" | tail -1) =~ \'(|Succeeded|Canceled)\' ]]; then
    sed 's/^/::notice title=runnerctl::/' /run/runnerctl/hold 2>/dev/null
fi
# end only
# shellcheck source=/dev/null
. "${0%/*}/image-hook.sh" "$IMAGE_RUNNER_HOOK_JOB_COMPLETED"
