# Runs one job on each of several GPUs.
#
# GitHub keeps only the last cell's outputs of a matrix job, so this passes no
# label on. Both jobs spell it out instead, from the run's id and the cell.
name: GPU matrix

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  start:
    strategy:
      matrix:
        gpu: [T4, A10G]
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
          mode: start
          github-token: ${{ secrets.RUNNERCTL_GITHUB_TOKEN }}
          ledger: ${{ vars.RUNNERCTL_LEDGER }}
          # The run's id also tells clean-up that no other run can use the machine.
          label: gpu-${{ github.run_id }}-${{ matrix.gpu }}
          gpu: ${{ matrix.gpu }}
          max-lifetime: 2h
          # No job begins until every cell has its machine, so the first must outwait the last.
          idle-timeout: 30m
          scheduler-role: ${{ vars.RUNNERCTL_SCHEDULER_ROLE }}

  train:
    needs: start
    strategy:
      fail-fast: false
      matrix:
        gpu: [T4, A10G]
    runs-on: gpu-${{ github.run_id }}-${{ matrix.gpu }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: nvidia-smi

  # With no label, stop ends all the machines of this run.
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
