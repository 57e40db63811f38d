#!/bin/sh
# Installs the real tools that the lab tests drive, and prints their bin folder.
# It does nothing more when they are already there.
set -eu

packages='
terraform=1.15.5
terraform-provider-aws=6.46.0
opentofu=1.11.5
moto=5.1.22
flask=3.1.3
flask-cors=6.0.2
act=0.2.87
actionlint=1.7.12
shellcheck=0.11.0
golangci-lint=2.12.2
actions-runner=2.324.0
ruff=0.16.9
mypy=2.3.0
'

# PyTorch needs a newer Python than moto does, so it has a folder of its own.
training='
pytorch-cpu=2.14.1
lightning=2.6.6
uv=0.12.21
'

lab=${RUNNERCTL_LAB_DIR:-${HOME:?set RUNNERCTL_LAB_DIR to a folder for the lab tools}/.cache/runnerctl-lab}
mkdir -p -- "$lab"
lab=$(CDPATH='' cd -- "$lab" && pwd)

# provide FOLDER PACKAGES. The receipt is written last, so an interrupted installation is done again.
provide() {
	receipt=$1/runnerctl-lab.txt
	[ "$(cat "$receipt" 2>/dev/null)" != "$(printf %s "$2")" ] || return 0
	if ! command -v micromamba >/dev/null; then
		echo 'cannot install the lab tools: micromamba is not on PATH.' >&2
		echo 'See https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html' >&2
		exit 1
	fi
	echo "installing the lab tools into $1" >&2
	rm -rf -- "$1"
	# shellcheck disable=SC2086 # one argument to a package
	micromamba create --yes --quiet --prefix "$1" --override-channels -c conda-forge $2 >&2
	printf %s "$2" >"$receipt"
}

provide "$lab/tools" "$packages"
provide "$lab/training" "$training"
echo "$lab/tools/bin"
