#!/bin/bash
# local-disks.sh USER puts the work folder, the user's cache, and Docker's and containerd's data on the instance store.
# If it fails or is stopped, all four are as they were, and its last line says why.
set -eu -o pipefail
shopt -s nullglob
root=/mnt/runnerctl
mounted=()
units=()

fail() {
    echo "$1"
    exit 1
}

# systemd starts Docker only three times a minute, and the rest of the boot may need them all.
control_docker() {
    ((${#units[@]} == 0)) || systemctl "$1" "${units[@]}"
    systemctl reset-failed "${units[@]-docker}" 2>/dev/null || :
}

undo() {
    set +e
    umount -l "${mounted[@]}"
    control_docker restart
} &>/dev/null

# A disk with anything on it is somebody else's.
format_blank_disks() {
    local blank=() table="" device
    for device in "${disks[@]}"; do
        blkid -p "$device" || {
            (($? != 2)) || blank+=("$device") table+=" $device 0"
        }
    done
    device=${blank[0]-}
    [[ $device ]] || fail "they are in use"
    # dmsetup, since images that lack mdadm and LVM still have it. Sizes are in sectors, and a stripe is 512 KiB.
    if ((${#blank[@]} > 1)); then
        size=$(blockdev --getsz "$device")
        dmsetup create runnerctl --table "0 $((size / 1024 * 1024 * ${#blank[@]})) striped ${#blank[@]} 1024$table"
        device=/dev/mapper/runnerctl
    fi
    # Nothing on these disks outlives a crash, so a journal would only slow them.
    mkfs.ext4 -qF -m 0 -O ^has_journal -E nodiscard "$device"
    mount -o noatime,noinit_itable "$device" $root
}

# new_folder FOLDER makes $new, the folder on the instance store that will take its place.
new_folder() {
    new=$root$1
    mkdir -p "$1" "$new" "$new.work"
    chown --reference="$1" "$new"
    chmod --reference="$1" "$new"
}

# What the image has in the folder shows through. It is not copied, since a new EBS volume is read at a few MiB/s.
move_folder() {
    new_folder "$1"
    if [[ $(ls -A "$1") ]]; then
        mount -t overlay -o "metacopy=on,lowerdir=$1,upperdir=$new,workdir=$new.work" overlay "$1"
    else
        mount --bind "$new" "$1"
    fi
    mounted+=("$1")
}

# Docker cannot keep its own overlays on one. So its small files are copied, and each layer, blob and volume that the
# image has is linked to where it is.
move_store() {
    new_folder "$1"
    mkdir "$new.image"
    mount --bind --make-private "$1" "$new.image"
    cd "$new.image"
    local large=(overlay2/??* volumes/*/_data ./*overlayfs/snapshots/* ./*content/blobs/*/*)
    printf '%s\n' "${large[@]}" | tar c -X - . | tar x -C "$new"
    for path in "${large[@]}"; do
        ln -s "$PWD/$path" "$new/$path"
    done
    mount --bind "$new" "$1"
    mounted+=("$1")
}

# EBS serials start with "vol".
mapfile -t disks < <(lsblk -dnpo NAME,SERIAL | awk '$2 ~ /^AWS/ { print $1 }')
((${#disks[@]})) || fail "this instance type has none"

# The Deep Learning images make a volume of the disks themselves. Their service has a job until it has done so, or given up.
while [[ $(systemctl list-jobs) == *dlami-nvme* ]]; do
    echo "dlami-nvme.service did not mount them"
    sleep 1
done
echo "they did not answer"
mkdir -p $root
volume=$(lsblk -nro MOUNTPOINT "${disks[@]}" | grep -m1 '^/.' || :)
if [[ $volume ]]; then
    mkdir -p "$volume/runnerctl"
    mount --bind --make-private "$volume/runnerctl" $root
else
    format_blank_disks
fi

for unit in containerd docker.socket docker; do
    if systemctl -q is-active $unit || systemctl -q is-enabled $unit; then units+=("$unit"); fi
done 2>/dev/null
trap undo EXIT
control_docker stop
move_store "$(grep -soP '"data-root"\s*:\s*"\K[^"]+' /etc/docker/daemon.json || echo /var/lib/docker)"
# Docker 29 keeps its images here.
move_store "$(grep -soP '^root\s*=\s*.\K[\w/.-]+' /etc/containerd/config.toml || echo /var/lib/containerd)"
cache=$(getent passwd "$1" | cut -d: -f6)/.cache
[[ -e $cache ]] || install -do "$1" "$cache"
move_folder "$cache"
move_folder /actions-runner/_work
control_docker start
trap - EXIT
