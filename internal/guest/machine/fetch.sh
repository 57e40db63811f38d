#!/bin/bash
# Fetches and unpacks the rest of the boot, where that did not fit in the user data. The guard is already up.
set -eu
state=/run/runnerctl
exec &>$state/boot.log
# shellcheck source=/dev/null
. $state/settings
echo bundle >$state/stage
echo "<2>runnerctl: stage bundle" >/dev/kmsg

# The address goes by standard input, since any user can read a command line.
umask 077
until curl -fsS -K - --connect-timeout 10 --speed-limit 10000 --speed-time 20 -m $((BOOT_TIMEOUT / 4 + 1)) -o $state/bundle.gz <<<"url = \"$BUNDLE_URL\""; do
    ((SECONDS < BOOT_TIMEOUT / 4))
    sleep 3
done
sha256sum -c <<<"$BUNDLE_SHA256  $state/bundle.gz"
gunzip $state/bundle.gz
umask 022
bash -e $state/bundle
