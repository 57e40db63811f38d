# shellcheck shell=bash
# A part of job-completed.sh. The runner tells a hook neither the job's result nor a step's exit status, but its worker
# logs both. A job that left to be resumed, or on a stop notice, is not held.
logs=(/actions-runner/_diag/Worker_*.log)
if [[ -e $RUNNER_TEMP/runnerctl-resume || -e /actions-runner/_work/_runnerctl/stop ]] || grep -qs 'Finished process .* exit code 75,' "${logs[@]}"; then
    echo yes >/actions-runner/_diag/no-hold
elif [[ ! $(grep -hs 'job state = ' "${logs[@]}" | tail -1) =~ \'(|Succeeded|Canceled)\' ]]; then
    sed 's/^/::notice title=runnerctl::/' /run/runnerctl/hold 2>/dev/null
fi
