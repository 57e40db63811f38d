# Starts a GPU machine, runs a job on it, and ends it.
name: GPU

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
          region: us-east-1
          # Which machine: `runnerctl gpus` lists the choices, and gpu-memory: 24 would ask for 24 GB.
          gpu: any
          max-lifetime: 2h
          scratch: true
          scheduler-role: ${{ vars.RUNNERCTL_SCHEDULER_ROLE }}
          # Optional: it remembers what each machine cost.
          ledger: ${{ vars.RUNNERCTL_LEDGER }}

  train:
    needs: start
    runs-on: ${{ needs.start.outputs.label }}
    timeout-minutes: 100
    steps:
      - uses: actions/checkout@v5
      - run: nvidia-smi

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
          region: us-east-1
          ledger: ${{ vars.RUNNERCTL_LEDGER }}
          # Empty if start was cancelled; stop then finds the machine by this run.
          label: ${{ needs.start.outputs.label }}
