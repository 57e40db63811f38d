#!/bin/bash
# Starts the runner with our hooks. The runner takes only one of each kind, so any that the image set in
# /etc/environment or /etc/profile.d move to names of their own, where ours find them. boot.sh does the same for .env.
export IMAGE_RUNNER_HOOK_JOB_STARTED=$ACTIONS_RUNNER_HOOK_JOB_STARTED
export IMAGE_RUNNER_HOOK_JOB_COMPLETED=$ACTIONS_RUNNER_HOOK_JOB_COMPLETED
export ACTIONS_RUNNER_HOOK_JOB_STARTED=/opt/runnerctl/job-started.sh
export ACTIONS_RUNNER_HOOK_JOB_COMPLETED=/opt/runnerctl/job-completed.sh
exec /actions-runner/run.sh &>/actions-runner/_diag/runner.log
