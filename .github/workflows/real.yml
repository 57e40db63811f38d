# Runs this commit against real AWS and GitHub, and checks what the sandbox only
# assumes. It needs `runnerctl setup --auth token`, with a token that also has
# Actions: write, and a quota of 4 vCPUs for on-demand G machines.
#
# It launches two g4dn.xlarge and five small machines, each with a deadline of at
# most 50 minutes, so it costs under a dollar even if every step hangs. The jobs
# "terminated" and "held" are meant not to succeed.
name: Real AWS and GitHub

on:
  workflow_dispatch:
    inputs:
      region: { type: string, default: us-east-1 }
      shell:
        description: Try runnerctl shell. It needs shell = true in setup's --var-file, and the policy runnerctl-shell on the role runnerctl.
        type: boolean

permissions:
  contents: read
  id-token: write

concurrency: real

defaults:
  run:
    shell: bash

env:
  RUNNERCTL_SCHEDULER_ROLE: ${{ vars.RUNNERCTL_SCHEDULER_ROLE }}
  RUNNERCTL_LEDGER: ${{ vars.RUNNERCTL_LEDGER }}
  RUNNERCTL_MAX_LIFETIME: 40m

jobs:
  start:
    runs-on: ubuntu-24.04
    timeout-minutes: 55
    outputs:
      label: ${{ steps.gpu.outputs.label }}
      spot-label: ${{ steps.spot.outputs.label }}
      spot-id: ${{ steps.spot.outputs.instance-id }}
      doomed-label: ${{ steps.doomed.outputs.label }}
      doomed-id: ${{ steps.doomed.outputs.instance-id }}
    env:
      GH_TOKEN: ${{ secrets.RUNNERCTL_GITHUB_TOKEN }}
    steps:
      - &checkout
        uses: actions/checkout@v5
        with:
          persist-credentials: false
      - &go
        uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - &role
        uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.RUNNERCTL_ROLE }}
          aws-region: ${{ inputs.region }}
      - uses: ./
        with:
          mode: list
      - name: A GPU machine boots, sees a tag, ends itself and says why
        run: runnerctl doctor --live
      - id: spot
        name: A spot machine, through Terraform
        uses: ./
        with:
          mode: start
          instance-type: t3.medium
          market: spot
          idle-timeout: 30m
      # Meanwhile the spot machine is idle, which is when GitHub was seen to drop runners.
      - id: gpu
        name: A GPU machine, through Terraform
        uses: ./
        with:
          mode: start
          instance-type: g4dn.xlarge
          capacity-timeout: 10m # doctor's machine counts against the quota until it has shut down
      - id: doomed
        name: A machine to terminate under its job
        uses: ./
        with:
          mode: start
          engine: ec2
          instance-type: t3.medium
      - name: A job is not listed while it waits on its needs
        run: |
          gh api "repos/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID/jobs" >jobs.json
          jq -e 'any(.jobs[]; .name == "start") and all(.jobs[]; .name != "gpu")' jobs.json
      - name: The reconciler keeps all three
        run: runnerctl reconcile --dry-run --fail-on-leak

  gpu:
    needs: start
    runs-on: ${{ needs.start.outputs.label }}
    timeout-minutes: 15
    steps:
      - run: nvidia-smi
      - name: Docker sees the GPU
        run: docker run --rm --gpus all ubuntu:24.04 nvidia-smi -L
      - name: What the machine has for a watchdog
        continue-on-error: true
        run: grep -H . /sys/class/watchdog/*/identity /proc/sys/kernel/panic

  container:
    needs: start
    runs-on: ${{ needs.start.outputs.spot-label }}
    container: ubuntu:24.04
    timeout-minutes: 10
    steps:
      - name: A container job can read its deadline
        run: date --date "$(<"$RUNNERCTL_DEADLINE_FILE")"
      - name: Leave the marker that exec leaves when it exits 75
        run: touch "$RUNNER_TEMP/runnerctl-resume"

  terminated:
    needs: start
    runs-on: ${{ needs.start.outputs.doomed-label }}
    timeout-minutes: 20
    continue-on-error: true
    steps:
      - run: sleep 1200

  terminator:
    needs: start
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      actions: read
      id-token: write
    env:
      GH_TOKEN: ${{ github.token }}
      ID: ${{ needs.start.outputs.doomed-id }}
    steps:
      - *role
      - name: A job whose machine is terminated is reported while there is a network
        run: |
          job() { gh api "repos/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID/jobs" --jq '.jobs[] | select(.name == "terminated")'; }
          until [[ $(job | jq -r .status) == in_progress ]]; do sleep 5; done
          sleep 30
          aws ec2 terminate-instances --instance-ids "$ID"
          SECONDS=0
          until [[ $(job | jq -r .status) == completed ]]; do sleep 5; done
          echo "It took $SECONDS s, and shows as:"
          job | jq '{conclusion, steps: [.steps[] | {name, conclusion}]}'
          ((SECONDS < 180))
      - name: Its tags outlast the cleanup workflow's 15 minutes
        if: ${{ !cancelled() }}
        run: |
          tagged() { aws ec2 describe-instances --filters "Name=instance-id,Values=$ID" Name=tag-key,Values=runnerctl:schema | jq -e '.Reservations != []' >/dev/null; }
          # The credentials last an hour.
          while tagged && ((SECONDS < 2400)); do sleep 30; done
          echo "They lasted at least $SECONDS s."
          ((SECONDS > 900))

  endings:
    needs: [start, gpu, container]
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    permissions:
      actions: read
      checks: read
      contents: read
      id-token: write
    env:
      GH_TOKEN: ${{ secrets.RUNNERCTL_GITHUB_TOKEN }}
    steps:
      - *checkout
      - *go
      - *role
      - id: hung
        name: A machine through the EC2 engine
        uses: ./
        with:
          mode: start
          engine: ec2
          instance-type: t3.medium
          idle-timeout: 30m
      - name: A power-off has terminated the spot machine too, and in time the console says why
        env:
          ID: ${{ needs.start.outputs.spot-id }}
        run: |
          aws ec2 wait instance-terminated --instance-ids "$ID"
          aws ec2 describe-instances --instance-ids "$ID" --query 'Reservations[].Instances[].StateReason' | grep -E 'InstanceInitiatedShutdown|SpotInstanceShutdown'
          SECONDS=0
          until aws ec2 get-console-output --instance-id "$ID" --output text | grep 'runnerctl: ended reason='; do
            ((SECONDS < 360)) # as long as a retry waits for it
            sleep 15
          done
          echo "The console stayed blank for $SECONDS s more."
          runnerctl why "$ID"
      - name: The completed hook's notice has become an annotation
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          id=$(gh api "repos/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID/jobs" --jq '.jobs[] | select(.name == "container") | .id')
          gh api "repos/$GITHUB_REPOSITORY/check-runs/$id/annotations" |
            jq -e 'any(.[]; .annotation_level == "notice" and .message == "The job asked to be resumed.")'
      - name: With an ended machine to try on, doctor sees every permission
        if: ${{ !cancelled() }}
        run: runnerctl doctor --json | tee /dev/stderr | jq -e 'all(.checks[] | select(.name == "AWS permissions"); .status == "ok")'
      - name: IAM refuses what the policy leaves out
        if: ${{ !cancelled() }}
        env:
          ID: ${{ steps.hung.outputs.instance-id }}
        run: |
          refused() { { aws ec2 "$@" --dry-run 2>&1 || true; } | grep -o UnauthorizedOperation; }
          image=$(aws ec2 describe-instances --instance-ids "$ID" --query 'Reservations[].Instances[].ImageId' --output text)
          refused run-instances --image-id "$image" --instance-type t3.medium
          refused delete-tags --resources "$ID" --tags Key=runnerctl:schema
          refused modify-instance-attribute --instance-id "$ID" --instance-initiated-shutdown-behavior Value=stop
      - name: A filter omits an id that does not exist
        if: ${{ !cancelled() }}
        run: aws ec2 describe-instances --filters Name=instance-id,Values=i-00000000000000000 | jq -e '.Reservations == []'
      - name: A schedule, brought forward, terminates its machine and deletes itself
        if: ${{ !cancelled() }}
        env:
          ID: ${{ steps.hung.outputs.instance-id }}
        run: |
          name=$(aws ec2 describe-instances --instance-ids "$ID" | jq -er '.Reservations[].Instances[].Tags | from_entries | .["runnerctl:schedule"]')
          aws scheduler get-schedule --name "$name" | jq '{Name, Target, FlexibleTimeWindow, ActionAfterCompletion}' >schedule.json
          aws scheduler update-schedule --cli-input-json file://schedule.json --schedule-expression "at($(date --utc --date '90 seconds' +%FT%T))"
          aws ec2 wait instance-terminated --instance-ids "$ID"
          sleep 60
          { aws scheduler get-schedule --name "$name" 2>&1 || true; } | grep -o ResourceNotFoundException

  # It comes last, since its passes would mend the schedule that "endings" brings forward.
  # The launch role lacks serve.json, so serve warns that it cannot tag a machine with its run.
  serve:
    needs: endings
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 35
    env:
      GH_TOKEN: ${{ secrets.RUNNERCTL_GITHUB_TOKEN }}
      POOL: pool-${{ github.run_id }}
      RUNNERCTL_CONFIG: |
        pools:
          pool-${{ github.run_id }}:
            instance-type: t3.medium
            max-machines: 1
            max-lifetime: 30m
            hold-on-failure: 15m
            ${{ inputs.shell && 'instance-profile: runnerctl-machine' || '' }}
    steps:
      - *checkout
      - *go
      - *role
      - uses: ./
        with:
          mode: list
      - name: A scale set gets the jobs that were queued before it, and a second session has to wait
        run: |
          logged() { until jq -se "any(.[]; $2)" "$1" >/dev/null; do kill -0 "$first"; sleep 2; done; }
          # Only this run knows the pool's name.
          runnerctl serve --allow-public --json >first.log &
          first=$!
          logged first.log '.msg == "listening"'
          runnerctl serve --allow-public --json >second.log &
          second=$!
          logged first.log '.msg == "job ended" and .job == "pooled" and .result == "succeeded"'
          logged first.log '.msg == "machine ended" and .reason == "finished"'
          logged first.log '.msg == "machine held"'
          logged second.log '.msg == "waiting"'

          kill -TERM "$first"
          wait "$first"
          first=$second
          logged second.log '.msg == "listening"'
          kill -TERM "$second"
          wait "$second"
      - id: held
        name: A command that knows no scale set sees the failed job's machine as held
        run: |
          id=$(runnerctl list --json | jq -er '.machines[] | select(.label == env.POOL and .reason == "held") | .id')
          echo "id=$id" >>"$GITHUB_OUTPUT"
      - name: A shell opens in that job's folder, and passes on a command's status
        if: ${{ inputs.shell }}
        env:
          ID: ${{ steps.held.outputs.id }}
        run: |
          runnerctl shell "$ID" -- cat evidence.txt | grep -x "$GITHUB_RUN_ID"
          { runnerctl shell "$ID" -- 'exit 7' || echo "status $?"; } | grep -x 'status 7'
      - name: The machine and the scale set can be removed
        if: always()
        run: |
          cat ./*.log
          runnerctl list --json | jq -r '.machines[] | select(.label == env.POOL) | .id' | xargs --no-run-if-empty runnerctl stop --force
          runnerctl serve --remove "$POOL"

  pooled:
    needs: endings
    if: ${{ !cancelled() }}
    runs-on: pool-${{ github.run_id }}
    timeout-minutes: 5
    steps:
      - run: date --date "$(<"$RUNNERCTL_DEADLINE_FILE")"

  held:
    needs: pooled
    if: ${{ !cancelled() }}
    runs-on: pool-${{ github.run_id }}
    timeout-minutes: 5
    continue-on-error: true
    steps:
      - run: echo "$GITHUB_RUN_ID" >evidence.txt; exit 1

  github:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      actions: read
    env:
      GH_TOKEN: ${{ secrets.RUNNERCTL_GITHUB_TOKEN }}
      WEAK_TOKEN: ${{ github.token }}
      API: repos/${{ github.repository }}
    steps:
      - name: Registrations
        run: |
          name=facts-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT
          register() { gh api "$API/actions/runners/generate-jitconfig" -f "name=$name" -F runner_group_id=1 -f 'labels[]=facts'; }
          register | jq '{runner, size: (.encoded_jit_config | length)}' | tee made.json
          id=$(jq .runner.id made.json)
          trap 'gh api --method DELETE "$API/actions/runners/$id" 2>/dev/null || true' EXIT

          jq -e '.size < 5000 and .runner.status == "offline" and .runner.os == "unknown" and [.runner.labels[].name] == ["facts"]' made.json
          { register 2>&1 >/dev/null || true; } | grep 'HTTP 409'
          gh api "$API/actions/runners?name=$name" | jq -e '.total_count == 1'
          gh api "$API/actions/runners?name=${name%?}" | jq -e '.total_count == 0'
          gh api --method DELETE "$API/actions/runners/$id"
          { gh api "$API/actions/runners/$id" 2>&1 || true; } | grep 'HTTP 404'
      - name: Refusals
        if: ${{ !cancelled() }}
        run: |
          answers() { { gh api "${@:2}" 2>&1 || true; } | tee /dev/stderr | grep -c "$1"; }
          # doctor tells a missing permission from a missing run by these.
          GH_TOKEN=$WEAK_TOKEN answers 'Resource not accessible.*HTTP 403' --method POST "$API/actions/runs/0/cancel"
          GH_TOKEN=$WEAK_TOKEN answers 'HTTP 403' --method POST "$API/actions/runners/registration-token"
          answers 'HTTP 404' --method POST "$API/actions/runs/0/cancel"
          # A retry is safe to repeat only if an unfinished run cannot be run again.
          answers 'HTTP 403' --method POST "$API/actions/runs/$GITHUB_RUN_ID/rerun"
      - name: A job names its runner, and is a check run with the same id
        if: ${{ !cancelled() }}
        run: |
          gh api "$API/actions/runs/$GITHUB_RUN_ID/jobs" |
            jq -e '.jobs[] | select(.runner_name == env.RUNNER_NAME) | .id as $id | .check_run_url | endswith("/\($id)")'

  cleanup:
    needs: [start, endings, terminator, serve]
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    env:
      GH_TOKEN: ${{ secrets.RUNNERCTL_GITHUB_TOKEN }}
    steps:
      - *checkout
      - *go
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.RUNNERCTL_CLEANUP_ROLE }}
          aws-region: ${{ inputs.region }}
      - uses: ./
        with:
          mode: stop
          force: true
      - name: The cleanup role is enough, and nothing is left
        run: runnerctl reconcile --fail-on-leak
      - name: The ledger has all seven machines, and the role cannot overwrite what is in it
        if: ${{ !cancelled() && vars.RUNNERCTL_LEDGER != '' }}
        run: |
          runnerctl report --since 1d --json | tee /dev/stderr | jq -e '.total.machines >= 7 and .total.cost_usd > 0'
          { aws s3 cp - "$RUNNERCTL_LEDGER/probe.json" <<<'{"schema":1}' 2>&1 || true; } | grep -o AccessDenied
      - name: Cancel the jobs that would wait a day for a pool that nobody serves
        if: ${{ always() && needs.serve.result != 'success' }}
        run: gh run cancel "$GITHUB_RUN_ID"
