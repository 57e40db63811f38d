# Ends the machines that are dead, idle or overdue, and retries lost jobs.
name: Clean up runners

on:
  schedule:
    # Off the hour, when GitHub drops the most scheduled runs.
    - cron: "7,22,37,52 * * * *"
  # So that clean-up and retries do not wait for cron. This trigger has the
  # repository's secrets whoever caused it: never check out or run anything
  # from the triggering run here.
  workflow_run:
    workflows: [GPU]
    types: [completed]
  workflow_dispatch:

permissions:
  id-token: write

jobs:
  reconcile:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.RUNNERCTL_CLEANUP_ROLE }}
          aws-region: us-east-1
      - uses: OWNER/runnerctl@v1
        with:
          mode: reconcile
          github-token: ${{ secrets.RUNNERCTL_GITHUB_TOKEN }}
          # To serve all the repositories of an owner, add repo: acme/*
          # List every region that start may launch in.
          region: us-east-1
          scheduler-role: ${{ vars.RUNNERCTL_SCHEDULER_ROLE }}
          ledger: ${{ vars.RUNNERCTL_LEDGER }}
