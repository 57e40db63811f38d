# Runs a job on a machine of the pool gpu, which `runnerctl serve` launches and ends.
name: GPU

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  train:
    runs-on: gpu
    timeout-minutes: 100
    steps:
      - uses: actions/checkout@v5
      - run: nvidia-smi
