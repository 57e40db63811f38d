#!/bin/bash
# Runs once, inside the new image.
set -eu

# The only mirror is a directory, with what a boot may want to install.
mkdir /lab/mirror
cd /lab/mirror
apt-get -q download libicu76 amazon-ecr-credential-helper
for deb in *.deb; do
    dpkg-deb -f "$deb"
    echo "Filename: ./$deb"
    echo "Size: $(stat -c %s "$deb")"
    echo "SHA256: $(sha256sum <"$deb" | cut -d' ' -f1)"
    echo
done >Packages
echo 'deb [trusted=yes] file:/lab/mirror ./' >/etc/apt/sources.list
rm -rf /var/lib/apt/lists/*

systemctl enable systemd-networkd dlami-nvme
# Docker starts on first use, so that only the guests which use it pay for it.
systemctl disable docker.service containerd.service
systemctl mask systemd-networkd-wait-online getty@ serial-getty@ getty-static \
    e2scrub_reap e2scrub_all.timer fstrim.timer dpkg-db-backup.timer
echo lab >/etc/hostname
echo '127.0.0.1 localhost lab' >/etc/hosts
: >/etc/resolv.conf
echo '/dev/vda / ext4 defaults 0 0' >/etc/fstab
# QEMU cannot take a snapshot of an NVMe disk, and virtio's drivers are modules.
kernel=$(basename /lib/modules/*)
mktirfs -o "/boot/initrd.img-$kernel" --auto-modules=no --microcode=no --include-modules=virtio_pci,virtio_blk,ext4 "$kernel"
# Without this, a first boot would enable everything again.
systemd-machine-id-setup
