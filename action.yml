name: runnerctl
description: GPU runners on EC2 that always end, and never in the middle of a working job by mistake
branding:
  icon: power
  color: green

# An empty input means "not set". docs/reference.md says more about each.
inputs:
  mode:
    description: "The command: start, stop, reconcile, list, status, why, report, hold, extend, drain, exec, time-left, doctor"
    required: true
  pool:
    description: "[start, doctor] take the settings that are not given from this pool. [report] count only these pools (default: all)"
  config:
    description: "[start, doctor] the pools file, or its text; the action reads it from the default branch (default: .github/runnerctl.yml)"
  gpu:
    description: "[start, doctor] GPUs that will do, such as L4,A10G or any; the cheapest that can be had is chosen"
  gpu-memory:
    description: "[start, doctor] at least this memory on each GPU, in GB as sold: an L4 has 24"
  gpu-count:
    description: "[start, doctor] at least this many GPUs (default: 1)"
  cpus:
    description: "[start, doctor] at least this many vCPUs beside the GPU"
  memory:
    description: "[start, doctor] at least this much main memory beside the GPU, in GiB"
  instance-type:
    description: "[start, doctor] instance types, best first, in place of asking for a GPU (default: g4dn.xlarge, or the reservation's)"
  market:
    description: "[start, doctor] how to buy the machine (default: on-demand)"
  subnet:
    description: "[start, doctor] subnets, best first (default: the default VPC's)"
  capacity-reservation:
    description: "[start, doctor] launch only into these capacity reservations or Capacity Blocks"
  capacity-timeout:
    description: "[start, doctor] wait this long for capacity, quota or room under --max-machines"
  count:
    description: "[start, doctor] how many machines; all of them or none (default: 1)"
  max-price:
    description: "[start, doctor] launch no machine that costs more than this an hour (default: when asking for a GPU, twice the cheapest match on demand)"
  max-machines:
    description: "[start, doctor] allow the repository or organization at most this many machines"
  label:
    description: "[start, doctor] the label that jobs ask for (default: a unique one). [stop, hold, extend, drain] the machines that carry this label. [why] the same as the argument"
  extra-labels:
    description: "[start, doctor] more labels for the runner, such as self-hosted"
  runner-group:
    description: "[start, doctor] the organization's runner group, by name or id"
  jobs:
    description: "[start, doctor] how many jobs a machine takes (default: one)"
  reuse-idle:
    description: "[start, doctor] take an idle machine with the same label and settings, if there is one"
  min-time-left:
    description: "[start, doctor] reuse only a machine with this long to live (default: half of --max-lifetime)"
  retries:
    description: "[start, doctor] re-run a job up to this often if its machine is lost or it exits 75 (default: 0)"
  on-oom:
    description: "[start, doctor] after a job runs out of memory, retry on this instance type"
  image:
    description: "[start, doctor] image ids, an SSM parameter or a name pattern (default: Deep Learning Base GPU)"
  image-owner:
    description: "[start, doctor] whose images a name pattern may match: account ids, self or amazon (default: amazon)"
  disk-size:
    description: "[start, doctor] the root disk in GiB, or +N for N more than the image's (default: +100, or +0 with --scratch on local disks)"
  disk-type:
    description: "[start, doctor] the root disk's type (default: gp3)"
  disk-throughput:
    description: "[start, doctor] the root disk's throughput in MiB/s"
  disk-iops:
    description: "[start, doctor] the root disk's IOPS (default: what its throughput needs)"
  security-group:
    description: "[start, doctor] security groups (default: one that lets nobody in)"
  public-ip:
    description: "[start, doctor] whether the machine gets a public address (default: as the subnet says)"
  instance-profile:
    description: "[start, doctor] an IAM instance profile, by name or ARN"
  key-name:
    description: "[start, doctor] an EC2 key pair, for SSH"
  tags:
    description: "[start, doctor] your own tags: key=value pairs, or JSON"
  runner-user:
    description: "[start, doctor] the account that jobs run as (default: runner)"
  pre-runner-script:
    description: "[start, doctor] shell commands, or a local ./file of them, to run as root before the runner starts"
  scratch:
    description: "[start, doctor] keep the work folder, Docker's data and ~/.cache on the instance's local disks"
  pull:
    description: "[start, doctor] container images to pull before the runner goes online"
  usage:
    description: "[start, doctor] report each job's use of GPUs, CPUs, memory and disk (default: true)"
  swap:
    description: "[start, doctor] add this much swap"
  proxy:
    description: "[start, doctor] an HTTP proxy for the machine's boot, runner, jobs and Docker"
  no-proxy:
    description: "[start, doctor] hosts that the machine reaches without --proxy"
  skip-gpu-check:
    description: "[start, doctor] do not wait for the GPUs; use it if the job installs the driver"
  max-lifetime:
    description: "[start, doctor] end the machine this long after its launch, whatever it is doing (default: 6h30m)"
  idle-timeout:
    description: "[start, doctor] end the machine after this long without a job (default: 15m). [reconcile, list, why] end an adopted machine after this long without a job; ours keep start's timeout (default: 15m)"
  boot-timeout:
    description: "[start, doctor] give up on a runner that is not online after this long (default: 10m, or 30m for a .metal type)"
  stop-notice:
    description: "[start, doctor] create the job's stop file this long before the deadline (default: 5m)"
  stall-timeout:
    description: "[start, doctor] end a job whose CPUs and GPUs have been quiet for this long"
  hold-on-failure:
    description: "[start, doctor] keep the machine this long after its job fails, for runnerctl shell"
  scheduler-role:
    description: "[start, doctor] have EventBridge Scheduler end the machine after its deadline, as this role. [reconcile] add a schedule, as this role, to machines that lack one"
  force:
    description: "[start, doctor] let a rollback end machines even if a job is working on them. [stop] end machines even if a job is working on them"
  engine:
    description: "[start, doctor] launch through Terraform, or call EC2 directly (default: terraform)"
  terraform:
    description: "[start, doctor] Terraform or OpenTofu (default: from PATH, else downloaded)"
  terraform-override:
    description: "[start, doctor] a Terraform override file for aws_instance.runner"
  ledger:
    description: "[start, stop, status, reconcile, why, report, doctor] where each machine's cost and end are kept: s3://BUCKET/PREFIX or a folder"
  budget:
    description: "[start, status, reconcile, doctor] launch nothing that could take a month's cost past this; reconcile only announces it. [report] show the month in which the report ends against this budget"
  json:
    description: "[start, stop, hold, extend, drain, status, reconcile, list, why, report, time-left, doctor] print the result as JSON"
  repo:
    description: "[start, stop, hold, extend, drain, status, reconcile, list, why, doctor] the repository that owns the runners; reconcile, list and why also take several, and OWNER/* (default: this workflow's, or the git remote). [report] count only these repositories, or OWNER/* (default: all)"
  org:
    description: "[start, stop, hold, extend, drain, status, reconcile, list, why, doctor] the organization that owns the runners"
  region:
    description: "[start, stop, hold, extend, drain, status, reconcile, list, why, doctor] AWS regions, or \"all\" (default: the AWS configuration's)"
  github-token:
    description: "[start, stop, status, reconcile, list, why, doctor] a token that can manage runners (default: GH_TOKEN, GITHUB_TOKEN, then gh's login)"
  app-id:
    description: "[start, stop, status, reconcile, list, why, doctor] act as this GitHub App in place of a token"
  app-private-key:
    description: "[start, stop, status, reconcile, list, why, doctor] the App's private key: PEM, base64 or a file's path"
  instance-id:
    description: "[stop, hold, extend, drain] these machines; the same as giving ids as arguments. [why] the same as the argument"
  all:
    description: "[hold, extend, drain] every machine of the scope in the given regions"
  for:
    description: "[hold] how long from now; the deadline is raised to cover it, and 0 lifts a hold"
  by:
    description: "[extend] how much later. [report] what a row of the report stands for (default: workflow)"
  within:
    description: "[drain] also bring the deadline forward to this long from now"
  adopt:
    description: "[reconcile, list, why] also look after other tools' machines: cml, ec2-gha or tag:KEY=VALUE"
  dry-run:
    description: "[reconcile] show what would be done, and change nothing"
  fail-on-leak:
    description: "[reconcile] exit 3 if a machine was ended, or would be"
  max-terminations:
    description: "[reconcile] end at most this many machines in one pass; expired and stopped ones do not count (default: 100)"
  min-cpu:
    description: "[reconcile] end machines whose CPU stays below this for --min-cpu-for, even in a job"
  min-cpu-for:
    description: "[reconcile] how long the CPU must stay below --min-cpu"
  notify:
    description: "[reconcile] post leaks, lost jobs, errors and the budget to this Slack-style webhook (a secret)"
  offline-timeout:
    description: "[reconcile, list, why] how long a runner must stay offline before its machine ends (default: 5m)"
  rescue:
    description: "[reconcile] cancel and re-run a run whose job waits for a machine that is gone"
  wait:
    description: "[reconcile] stay until each machine that looks idle or dead has ended or recovered"
  csv:
    description: "[report] print the report's rows as CSV"
  html:
    description: "[report] also write the report to this file, as one page of HTML"
  since:
    description: "[report] the report's beginning, such as 7d, 2026-11, 2026-11-03 or \"last month\" (default: 30 days before its end)"
  until:
    description: "[report] the report's last day or month (default: now)"
  kill-grace:
    description: "[exec] how long after a cancel, or the command's end, to send SIGKILL (default: 8s)"
  run:
    description: "[exec] a bash script to run in place of a command"
  stop-grace:
    description: "[exec] how long a checkpoint may take (default: 90s)"
  stop-signal:
    description: "[exec] the signal that asks for a checkpoint (default: TERM)"
  with:
    description: "[exec] a shell command to run alongside, whose failure stops the rest; repeat it, or give one to a line"
  need:
    description: "[time-left] exit 75 unless this much time is left"
  live:
    description: "[doctor] also launch one machine, for a few cents, and check its boot and its end"
  aws-resource-tags:
    description: "The same as tags"
  ec2-image-id:
    description: "The same as image"
  ec2-instance-id:
    description: "The same as instance-id"
  ec2-instance-type:
    description: "The same as instance-type"
  ec2-volume-size:
    description: "The same as disk-size"
  ec2-volume-type:
    description: "The same as disk-type"
  iam-role-name:
    description: "The same as instance-profile"
  market-type:
    description: "The same as market"
  run-runner-as-user:
    description: "The same as runner-user"
  security-group-id:
    description: "The same as security-group"
  subnet-id:
    description: "The same as subnet"
  availability-zones-config:
    description: "[start, doctor] From machulav/ec2-github-runner. Sets image, subnet, security-group and region"
  block-device-mappings:
    description: "[start, doctor] From machulav/ec2-github-runner. Sets disk-size, disk-type, disk-iops and disk-throughput; only for the root disk"
  ec2-device-name:
    description: "[start, doctor] From machulav/ec2-github-runner. Only the root disk's: /dev/sda1 or /dev/xvda"
  metadata-options:
    description: "[start, doctor] From machulav/ec2-github-runner. Refused unless it asks for what the machine gets anyway"
  packages:
    description: "[start, doctor] From machulav/ec2-github-runner. Refused: install them in pre-runner-script"
  run-runner-as-service:
    description: "[start, doctor] From machulav/ec2-github-runner. The runner is always a systemd service"
  runner-debug:
    description: "[start, doctor] From machulav/ec2-github-runner. Refused if true: a failed start always shows the console"
  runner-group-id:
    description: "[start, doctor] From machulav/ec2-github-runner. Sets runner-group, unless it is 1, the default group"
  runner-home-dir:
    description: "[start, doctor] From machulav/ec2-github-runner. Refused unless it is /actions-runner"
  startup-retry-interval-seconds:
    description: "[start, doctor] From machulav/ec2-github-runner. Refused: start paces its own polling"
  startup-timeout-minutes:
    description: "[start, doctor] From machulav/ec2-github-runner. Sets boot-timeout"
  startup-quiet-period-seconds:
    description: "[start, doctor] From machulav/ec2-github-runner. Is added to boot-timeout"
  use-jit:
    description: "[start, doctor] From machulav/ec2-github-runner. Sets jobs: one if true, and many if false"

outputs:
  label:
    description: The label that all machines of the launch carry, for runs-on
    value: ${{ steps.runnerctl.outputs.label }}
  labels:
    description: A JSON list with one label for each machine, for a matrix
    value: ${{ steps.runnerctl.outputs.labels }}
  instance-id:
    description: The first machine's id
    value: ${{ steps.runnerctl.outputs.instance-id }}
  instance-ids:
    description: A JSON list of all machines' ids
    value: ${{ steps.runnerctl.outputs.instance-ids }}
  instance-type:
    description: The first machine's instance type
    value: ${{ steps.runnerctl.outputs.instance-type }}
  region:
    description: The first machine's region
    value: ${{ steps.runnerctl.outputs.region }}
  deadline:
    description: The earliest of the machines' deadlines, in RFC 3339
    value: ${{ steps.runnerctl.outputs.deadline }}
  leaks:
    description: How many machines a reconcile pass ended, or would end
    value: ${{ steps.runnerctl.outputs.leaks }}
  ec2-instance-id:
    description: The same as instance-id
    value: ${{ steps.runnerctl.outputs.instance-id }}

runs:
  using: composite
  steps:
    - id: install
      name: Get runnerctl
      shell: bash
      env:
        # These two contexts are cleared inside a run step, but not in its env.
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
        ACTION_TOKEN: ${{ github.token }}
      run: |
        binary=$(bash "$GITHUB_ACTION_PATH/scripts/install.sh")
        echo "binary=$binary" >>"$GITHUB_OUTPUT"
        dirname "$binary" >>"$GITHUB_PATH"

    - id: runnerctl
      name: Run runnerctl
      shell: bash
      env:
        # The user's script inherits this in mode exec, so the name has to be ours.
        RUNNERCTL_ACTION_BINARY: ${{ steps.install.outputs.binary }}
        RUNNERCTL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        RUNNERCTL_ACTION_CELLS: ${{ strategy.job-total }}
      # A cancel signals the step's own process only, so that has to be runnerctl.
      run: exec "$RUNNERCTL_ACTION_BINARY" action
