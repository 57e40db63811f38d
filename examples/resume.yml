# Trains on a spot machine, and carries on from a checkpoint on a new machine
# when that one is taken back or its time is up.
#
# It is the reconciler that starts the next attempt, so this needs cleanup.yml.
# Add "Resumable training" to its `workflows`, or each attempt waits for cron.
name: Resumable training

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  start:
    runs-on: ubuntu-latest
    permissions:
      id-token: write
    outputs:
      label: ${{ steps.start.outputs.label }}
    steps:
      - id: aws
        uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.RUNNERCTL_ROLE }}
          aws-region: us-east-1
          # start waits for capacity no longer than this session lasts. The role allows up to 21600.
          role-duration-seconds: 3600
          output-credentials: true
      - id: start
        uses: OWNER/runnerctl@v1
        env:
          AWS_CREDENTIAL_EXPIRATION: ${{ steps.aws.outputs.aws-expiration }}
        with:
          mode: start
          github-token: ${{ secrets.RUNNERCTL_GITHUB_TOKEN }}
          ledger: ${{ vars.RUNNERCTL_LEDGER }}
          gpu: any
          market: spot-first
          max-lifetime: 2h
          # Up to four machines in all, one after the other.
          retries: 3
          scheduler-role: ${{ vars.RUNNERCTL_SCHEDULER_ROLE }}

  train:
    needs: start
    runs-on: ${{ needs.start.outputs.label }}
    # Longer than max-lifetime: a job that GitHub times out is not run again.
    timeout-minutes: 130
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.13"
          activate-environment: true
      - run: uv pip install torch numpy
      # The cache needs no set-up and suits small checkpoints. Send large ones to
      # S3 from inside the loop, which also covers a machine lost without notice.
      - uses: actions/cache/restore@v5
        with:
          path: checkpoint
          key: checkpoint-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: checkpoint-${{ github.run_id }}-
      - uses: OWNER/runnerctl@v1
        with:
          mode: exec
          run: python examples/train.py --checkpoint checkpoint/state.pt
          # A spot notice gives two minutes, and the upload needs some of them.
          stop-grace: 45s
      # Exit code 75 fails the step above, and that is when this one matters.
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v5
        with:
          path: checkpoint
          key: checkpoint-${{ github.run_id }}-${{ github.run_attempt }}

  # The machine ends itself after its job. This job is for one that never got it.
  stop:
    needs: [start, train]
    if: always()
    runs-on: ubuntu-latest
    permissions:
      id-token: write
    steps:
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.RUNNERCTL_ROLE }}
          aws-region: us-east-1
      - uses: OWNER/runnerctl@v1
        with:
          mode: stop
          github-token: ${{ secrets.RUNNERCTL_GITHUB_TOKEN }}
          ledger: ${{ vars.RUNNERCTL_LEDGER }}
          label: ${{ needs.start.outputs.label }}
