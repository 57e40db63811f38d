#!/usr/bin/env bash
# Builds the image that test/guest boots, and prints the directory that holds it:
# a small Debian 13 with systemd, cloud-init and Docker, as base.qcow2, vmlinuz and
# initrd.img. It installs the Debian packages that the lab lacks, and builds again
# only when this script or test/guest/testdata/image changes.
set -euo pipefail

self=$(realpath "$0")
overlay=$(dirname "$self")/../test/guest/testdata/image
cache=${RUNNERCTL_LAB_DIR:-$HOME/.cache/runnerctl-lab}/guest
PATH=$PATH:/usr/sbin:/sbin

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# The hooks are in single quotes because mmdebstrap runs them, with the new root as $1.
# shellcheck disable=SC2016
build() {
    local work=$1
    as_root mmdebstrap --variant=apt --skip=cleanup/apt/lists \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
        --aptopt='Acquire::Retries "5"' \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
        --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io \
        --include=systemd,systemd-sysv,udev,dbus,kmod,procps,psmisc,iproute2,curl,sudo,e2fsprogs \
        --include=cloud-init,docker.io,docker-cli,busybox-static,libicu76,tiny-initramfs,linux-image-cloud-amd64 \
        --include=libpam-systemd,dmsetup,rust-coreutils,sudo-rs \
        --customize-hook="sync-in '$overlay' /" \
        --customize-hook='chroot "$1" bash /lab/finish-image.sh' \
        trixie "$work/root" "deb ${RUNNERCTL_LAB_MIRROR:-http://deb.debian.org/debian} trixie main"
    as_root mke2fs -q -t ext4 -m 0 -d "$work/root" "$work/base.raw" 1400M
    mkdir "$work/image"
    as_root cat "$work"/root/boot/vmlinuz-* | cat >"$work/image/vmlinuz"
    as_root cat "$work"/root/boot/initrd.img-* | cat >"$work/image/initrd.img"
    qemu-img convert -O qcow2 "$work/base.raw" "$work/image/base.qcow2"
}

"$(dirname "$self")/lab-packages.sh" >&2
image=$cache/$({
    cat "$self"
    cd "$overlay" && find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum
} | sha256sum | cut -c1-16)

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
if [[ ! -d $image ]]; then
    work=$(mktemp -d "$cache/build.XXXXXX")
    trap 'as_root rm -rf --one-file-system "$work"' EXIT
    chmod 755 "$work"
    build "$work" >&2
    mv "$work/image" "$image"
    find "$cache" -mindepth 1 -maxdepth 1 -type d -mtime +7 -exec rm -rf --one-file-system {} + || true
fi
echo "$image"
