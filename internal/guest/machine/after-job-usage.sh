# shellcheck shell=bash
# A part of job-completed.sh. The guard keeps this file up to date, so nothing here waits for nvidia-smi. After a very
# short job, it may not yet have the lines for this worker.
for _ in 1 2 3 4 5 6; do
    usage=$(sed -n "s/^$PPID /runnerctl: /p" /run/runnerctl/usage 2>/dev/null)
    [[ $usage ]] && break
    sleep 0.5
done
echo "${usage:=runnerctl: usage unknown}"
echo "${usage//runnerctl:/-}" | sed '1i **Usage**' >>"$GITHUB_STEP_SUMMARY"
