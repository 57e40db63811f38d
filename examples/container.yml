# Trains in a container from ECR, with weights from Hugging Face and data from S3, all on the machine's local disk.
# The instance profile must allow pulling the image and reading the bucket. See docs/images-and-caches.md.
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
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.RUNNERCTL_ROLE }}
          aws-region: us-east-1
      - id: start
        uses: OWNER/runnerctl@v1
        with:
          mode: start
          github-token: ${{ secrets.RUNNERCTL_GITHUB_TOKEN }}
          gpu-memory: 24
          instance-profile: trainer
          scheduler-role: ${{ vars.RUNNERCTL_SCHEDULER_ROLE }}
          max-lifetime: 2h
          boot-timeout: 20m
          hold-on-failure: 30m
          scratch: true
          pull: 123456789012.dkr.ecr.us-east-1.amazonaws.com/train:latest
          pre-runner-script: |
            aws s3 sync --only-show-errors s3://acme-data/train "$RUNNERCTL_SCRATCH_DIR/data"

  train:
    needs: start
    runs-on: ${{ needs.start.outputs.label }}
    timeout-minutes: 90
    container:
      image: 123456789012.dkr.ecr.us-east-1.amazonaws.com/train:latest
      options: --gpus all
    steps:
      - uses: actions/checkout@v5
      - run: hf download acme/base-model --local-dir "$RUNNERCTL_SCRATCH_DIR/model"
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
      - run: python train.py --model "$RUNNERCTL_SCRATCH_DIR/model" --data "$RUNNERCTL_SCRATCH_DIR/data"
