# The pools file, for .github/runnerctl.yml. A pool's keys are the flags of `runnerctl start`.
defaults:
  region: us-east-1
  max-lifetime: 2h
  scratch: true

pools:
  gpu: # a job asks for it with runs-on: gpu
    # Which machine: `runnerctl gpus` lists the choices, and gpu-memory: 24 would ask for 24 GB.
    gpu: any
    max-machines: 4
    # Each warm machine spares a job its wait, and is paid for while it is idle.
    # warm: 1
    # warm-hours: Mon-Fri 08:00-19:00 Europe/Berlin
