# Every key of the first pools file. Later releases must read it the same way, so do not edit it.
defaults:
  region: [us-east-2, us-west-2]
  max-lifetime: 12h
  tags: &team
    team: ml

pools:
  gpu: &gpu
    instance-type: [g5.xlarge, g6.xlarge]
    market: spot-first
    max-machines: 8
    warm: 1
    warm-hours: Mon-Fri 08:00-19:00 Europe/Berlin

  gpu-cold:
    <<: *gpu
    warm: 0
    max-lifetime: # empty, so not the one in defaults

  plain:

  everything:
    region: eu-west-1
    instance-type: p4d.24xlarge, p5.48xlarge
    market: on-demand
    subnet:
      - subnet-0123456789abcdef0
    capacity-reservation: cr-0123456789abcdef0
    capacity-timeout: 15m
    max-price: 55.10
    max-machines: 2
    extra-labels: [self-hosted, 1.10]
    runner-group: 7
    retries: 2
    on-oom: p5e.48xlarge
    image: trainer-*
    image-owner: 012345678901
    disk-size: +100
    disk-type: gp3
    disk-throughput: 500
    disk-iops: 4000
    security-group: sg-0123456789abcdef0
    public-ip: false
    instance-profile: trainer
    key-name: laptop
    tags:
      <<: *team
      cost-center: 0042
    runner-user: ubuntu
    pre-runner-script: |
      echo "$HOME" # stays as it is
      nvidia-smi
    scratch: true
    pull: [ubuntu:24.04]
    usage: false
    swap: 8GiB
    proxy: http://proxy.internal:3128
    no-proxy: [.internal, 10.0.0.0/8]
    skip-gpu-check: yes
    max-lifetime: 2d
    idle-timeout: 5 minutes
    boot-timeout: 20m
    stop-notice: 0
    stall-timeout: 1h30m
    hold-on-failure: 30m
    scheduler-role: arn:aws:iam::123456789012:role/runnerctl-scheduler
    engine: terraform
    terraform: tofu
    terraform-override: /etc/runnerctl/override.tf
    warm: 2
    warm-hours:
      - Mon-Fri 08:00-19:00 Europe/Berlin
      - Sat 22:00-06:00 UTC
