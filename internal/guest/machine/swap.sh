# shellcheck shell=bash
# A part of boot.sh.
fallocate -l "${SWAP_MIB}M" /runnerctl.swap
chmod 600 /runnerctl.swap
mkswap /runnerctl.swap
swapon /runnerctl.swap
