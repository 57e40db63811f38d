#!/usr/bin/env bash
# Installs the Debian packages that the lab needs and this machine lacks.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

missing=()
for pair in qemu-system-x86_64:qemu-system-x86 qemu-img:qemu-utils mmdebstrap:mmdebstrap \
    mke2fs:e2fsprogs genisoimage:genisoimage nc.openbsd:netcat-openbsd buildah:buildah sudo:sudo ip:iproute2 chromium:chromium; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done
[[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] || missing+=(debian-archive-keyring)
((${#missing[@]})) || exit 0
if ! command -v apt-get >/dev/null; then
    echo "The lab needs Debian or Ubuntu, or these packages' programs: ${missing[*]}"
    exit 1
fi
# One broken source of the host's is no reason to give up on the others.
as_root apt-get -q update || true
as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qy -o DPkg::Lock::Timeout=300 --no-install-recommends install "${missing[@]}"
