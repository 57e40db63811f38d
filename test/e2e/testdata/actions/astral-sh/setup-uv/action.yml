name: Stand-in for astral-sh/setup-uv
description: Gives the job the lab's real uv, and a Python that has PyTorch already, since no index is in reach
inputs:
  python-version: { description: ignored }
  activate-environment: { description: ignored }
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        echo "$LAB_TRAINING" >>"$GITHUB_PATH"
        printf '%s\n' UV_OFFLINE=1 UV_SYSTEM_PYTHON=1 >>"$GITHUB_ENV"
