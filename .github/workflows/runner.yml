# Gets a runner in one job; docs/setup.md has an example. The machine ends itself
# after its job, or after its idle timeout if it never gets one.
# Its actions are pinned, since a caller's policy of pinned actions covers them too.
name: Runner

on:
  workflow_call:
    # From region on, each is the action's input of that name. docs/reference.md has the
    # defaults. The last step lists them again.
    inputs:
      role: { type: string, required: true, description: The role_arn of terraform/setup }
      role-duration-seconds: { type: number, default: 3600, description: "Up to 21600, for a long capacity-timeout" }
      runner-label: { type: string, description: "The action's label. A matrix needs one for each cell" }
      region: { type: string, required: true }
      gpu: { type: string }
      gpu-memory: { type: string }
      gpu-count: { type: string }
      cpus: { type: string }
      memory: { type: string }
      instance-type: { type: string }
      market: { type: string }
      count: { type: string }
      capacity-timeout: { type: string }
      max-price: { type: string }
      max-lifetime: { type: string }
      idle-timeout: { type: string }
      scheduler-role: { type: string }
      retries: { type: string }
      ledger: { type: string }
      budget: { type: string }
      image: { type: string }
      disk-size: { type: string }
      scratch: { type: string }
      pull: { type: string }
      usage: { type: string }
      hold-on-failure: { type: string }
      subnet: { type: string }
      security-group: { type: string }
      instance-profile: { type: string }
      pre-runner-script: { type: string }
      tags: { type: string }
      engine: { type: string }
      org: { type: string }
      runner-group: { type: string }
      app-id: { type: string }
    secrets:
      github-token: { required: false }
      app-private-key: { required: false }
    outputs:
      label:
        description: The label that all the machines carry, for runs-on
        value: ${{ jobs.start.outputs.label }}
      labels:
        description: A JSON list with one label for each machine, for a matrix
        value: ${{ jobs.start.outputs.labels }}
      instance-id:
        description: The first machine's id
        value: ${{ jobs.start.outputs.instance-id }}

defaults:
  run:
    shell: bash

jobs:
  start:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write
    outputs:
      label: ${{ steps.start.outputs.label }}
      labels: ${{ steps.start.outputs.labels }}
      instance-id: ${{ steps.start.outputs.instance-id }}
    steps:
      # The github context is the caller's. Only the job context says where this file is from.
      - id: prepare
        name: Find this workflow's own commit
        env:
          JOB: ${{ toJSON(job) }}
          REGIONS: ${{ inputs.region }}
        run: |
          if ! jq -er 'select(.workflow_sha) | "repository=\(.workflow_repository)\nsha=\(.workflow_sha)"' <<<"$JOB" >>"$GITHUB_OUTPUT"; then
            echo "::error::This GitHub does not tell a reusable workflow its own commit. Use the action itself, as runnerctl init does."
            exit 1
          fi
          if [[ ! ${REGIONS,,} =~ [a-z]+(-[a-z]+)+-[0-9]+ ]]; then
            echo "::error::The input region names no region. Give one or more, such as us-east-2."
            exit 1
          fi
          echo "region=${BASH_REMATCH[0]}" >>"$GITHUB_OUTPUT"
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          repository: ${{ steps.prepare.outputs.repository }}
          ref: ${{ steps.prepare.outputs.sha }}
          persist-credentials: false

      # From here on these are action.yml's two steps. `uses: ./` would not know its
      # repository, and so would build from source in place of taking the release.
      - id: install
        name: Get runnerctl
        env:
          ACTION_REPOSITORY: ${{ steps.prepare.outputs.repository }}
          ACTION_REF: ${{ steps.prepare.outputs.sha }}
          ACTION_TOKEN: ${{ github.token }}
        run: |
          binary=$(bash scripts/install.sh)
          echo "binary=$binary" >>"$GITHUB_OUTPUT"
      - id: aws
        uses: aws-actions/configure-aws-credentials@8df5847569e6427dd6c4fb1cf565c83acfa8afa7 # v6.0.0
        with:
          role-to-assume: ${{ inputs.role }}
          role-duration-seconds: ${{ inputs.role-duration-seconds }}
          output-credentials: true
          aws-region: ${{ steps.prepare.outputs.region }}
      - id: start
        name: Run runnerctl
        env:
          AWS_CREDENTIAL_EXPIRATION: ${{ steps.aws.outputs.aws-expiration }}
          BINARY: ${{ steps.install.outputs.binary }}
          # This also holds the inputs of the caller's own workflow_dispatch, so only the declared ones go on.
          INPUTS: ${{ toJSON(inputs) }}
          RUNNERCTL_ACTION_DELEGATED: "true"
          RUNNERCTL_GITHUB_TOKEN: ${{ secrets.github-token }}
          RUNNERCTL_APP_PRIVATE_KEY: ${{ secrets.app-private-key }}
        run: |
          RUNNERCTL_ACTION_INPUTS=$(jq '{
            mode: "start", "label": .["runner-label"],
            gpu, "gpu-memory", "gpu-count", cpus, memory,
            region, "instance-type", market, count, "capacity-timeout", "max-price", "max-lifetime", "idle-timeout",
            "scheduler-role", retries, ledger, budget, image, "disk-size", subnet, "security-group", "instance-profile",
            scratch, pull, usage, "hold-on-failure", "pre-runner-script", tags, engine, org, "runner-group", "app-id"
          }' <<<"$INPUTS")
          export RUNNERCTL_ACTION_INPUTS
          exec "$BINARY" action
