#!/bin/bash
# Takes a machine from a fresh image to a listening runner. The guard is already
# up: it ends the machine if this script fails or takes too long, and shows the
# end of the log on the console.
set -eu -o pipefail
state=/run/runnerctl
exec &>$state/boot.log
# shellcheck source=/dev/null
. $state/settings
export DEBIAN_FRONTEND=noninteractive RUNNER_ALLOW_RUNASROOT=1

say() { echo "<2>runnerctl: $*" >/dev/kmsg; }
has() { command -v "$1" >/dev/null; }
has_icu() { [[ $(ldconfig -p) == *libicuuc* ]]; }

stage() {
    echo "$1" >$state/stage
    say "stage $1"
}

# retry SECONDS COMMAND...
retry() {
    local until=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS < until)) || return 1
        sleep 3
    done
}

# drop_in UNIT SECTION SETTING...
drop_in() {
    mkdir -p "/run/systemd/system/$1.d"
    printf '%s\n' "${@:2}" >"/run/systemd/system/$1.d/runnerctl.conf"
}

# An upgrade of the NVIDIA libraries under a loaded driver breaks every GPU, and
# needrestart would restart Docker in the middle of a job.
freeze_upgrades() {
    systemctl stop --no-block 'apt-daily*.timer' 'dnf-automatic*.timer' 'unattended-upgrades*' || :
    # A snap's refresh reloads systemd, which can take the GPUs from running containers.
    if has snap; then timeout 10 snap refresh --hold || :; fi
    if has apt-get; then
        echo 'APT::Periodic::Enable "0"; DPkg::Lock::Timeout "120";' >/etc/apt/apt.conf.d/99runnerctl
        mkdir -p /etc/needrestart/conf.d
        echo "\$nrconf{restart} = 'l';" >/etc/needrestart/conf.d/runnerctl.conf
    fi
}

add_user() {
    id "$RUNNER_USER" || useradd -m -s /bin/bash "$RUNNER_USER"
    # Made now, so that it also holds for a Docker that is installed later.
    groupadd -fr docker
    for group in docker video render; do
        usermod -aG $group "$RUNNER_USER" || :
    done
    mkdir -p /etc/sudoers.d
    printf '%s\n' "\"$RUNNER_USER\" ALL=(ALL:ALL) NOPASSWD:ALL" 'Defaults env_keep += "http_proxy https_proxy no_proxy"' >/etc/sudoers.d/runnerctl
    chmod 440 /etc/sudoers.d/runnerctl
    install -o "$RUNNER_USER" -m 644 /dev/null $state/hooks/worker
    install -o "$RUNNER_USER" -m 644 /dev/null $state/hooks/notes
}

# only with swap
add_swap() {
    fallocate -l "${SWAP_MIB}M" /runnerctl.swap
    chmod 600 /runnerctl.swap
    mkswap /runnerctl.swap
    swapon /runnerctl.swap
}
# end only

image_has_runner() {
    local version
    version=$(DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 bin/Runner.Listener --version) &&
        [[ ${DOWNLOAD_VERSION-} && $version == [0-9]*.*.* ]] &&
        printf '%s\n' "$DOWNLOAD_VERSION" "$version" | sort -CV
}

# The token goes by standard input, since any user can read a command line.
fetch_runner() {
    echo "${DOWNLOAD_TOKEN:+Authorization: Bearer $DOWNLOAD_TOKEN}" |
        curl -fsSL -H @- --connect-timeout 10 --speed-limit 10000 --speed-time 20 -o runner.tgz "$DOWNLOAD_URL" &&
        sha256sum -c <<<"$DOWNLOAD_SHA256  runner.tgz"
}

install_runner() {
    if image_has_runner 2>/dev/null; then
        say "note using the image's own runner"
    else
        retry $((BOOT_TIMEOUT / 4)) fetch_runner
        rm -rf bin externals
        tar xzf runner.tgz
        rm runner.tgz
    fi
    # An image made from a registered runner still has that runner's identity.
    rm -f .runner* .credentials*
}

# try_install APT_PACKAGE DNF_PACKAGE. Only dpkg's lock can be waited for;
# apt-get update fails at once on its own, so callers retry.
try_install() {
    if has apt-get; then
        timeout 60 apt-get -q update
        apt-get -qy --no-install-recommends install "$1"
    else
        dnf -qy install "$2"
    fi
}

# need WHAT APT_PACKAGE DNF_PACKAGE. A runner works without any of these, so
# an image with no mirror in reach still boots.
need() {
    retry $((BOOT_TIMEOUT / 5)) try_install "$2" "$3" || say "note cannot install $1"
}

install_packages() {
    # The package's name has ICU's version in it.
    has_icu || need libicu '^libicu[0-9]+$' libicu
    has sudo || need sudo sudo sudo
    if ! has_icu; then
        export DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
        echo DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 >>$state/runner.env
    fi
}

# Containers are children of Docker, not of the job, so they need sending to its slice.
confine_docker() {
    has docker || need Docker docker.io docker
    mkdir -p /etc/docker
    /usr/bin/python3 /opt/runnerctl/docker.py /etc/docker/daemon.json
    # only with proxy
    drop_in docker.service '[Service]' EnvironmentFile=$state/proxy.env
    systemctl daemon-reload
    # end only
    if has dockerd; then
        systemctl try-restart docker
        # The dnf family leaves a new service stopped.
        systemctl start docker.socket || :
    fi
}

# runnerctl-job.slice holds the job's steps and its containers. It gets all memory but
# a sixteenth (at least 384 MiB, at most 4 GiB), which the runner and the system share.
cap_memory() {
    local total kept
    total=$(awk '/^MemAvailable/ { print int($2 / 1024) }' /proc/meminfo)
    kept=$((total < 6144 ? 384 : total > 65536 ? 4096 : total / 16))
    kept=$((kept > total / 2 ? total / 2 : kept))
    drop_in runnerctl-job.slice '[Slice]' MemoryMax=$((total - kept))M TasksMax=50%
    drop_in runnerctl.slice '[Slice]' MemoryMax=$((total - kept / 4))M MemoryMin=$((kept / 2))M CPUWeight=100
    drop_in runnerctl-runner.service '[Service]' "User=$RUNNER_USER" MemoryMin=$((kept / 2))M
}

# The runner crashes when it cannot write its logs, so they get a file system of
# their own. The ballast is for its other files: the guard frees a piece each
# time that the disk fills.
reserve_disk() {
    local free piece
    free=$(df -m --output=avail _work | tail -1)
    piece=$((free > 12800 ? 128 : free / 100 + 2))
    for n in 1 2 3 4; do
        fallocate -l ${piece}M _work/.runnerctl-ballast-$n || return
    done
    fallocate -l $((piece * 4))M .diag.img &&
        mkfs.ext4 -qF -m 0 -O ^has_journal -E nodiscard .diag.img &&
        mount -o loop,noinit_itable .diag.img _diag
}

# only with scratch or pull
# job-started.sh puts these notes in each job's log.
note() {
    say "note $1"
    echo "runnerctl: $1" >>$state/boot-notes
}
# end only

# only with scratch
# Jobs get their scratch folder even if it is on the root disk. It is under _work, where a container job sees it.
use_local_disks() {
    timeout -k 10 $((BOOT_TIMEOUT / 4)) bash /opt/runnerctl/scratch.sh "$RUNNER_USER" &>$state/scratch.log ||
        note "cannot use the local disks, so jobs run on the root disk: $(tail -1 $state/scratch.log)"
    export RUNNERCTL_SCRATCH_DIR=$PWD/_work/_scratch
    mkdir -p "$RUNNERCTL_SCRATCH_DIR"
}
# end only

# only with pull
# The pre-runner script may have logged in as either user. Of a registry's error, the note leaves out a URL's
# query, which can hold a token, and what the runner would take for a command.
pull_image() {
    local said
    said=$({ docker pull -q "$1" || runuser -u "$RUNNER_USER" -- docker pull -q "$1"; } 2>&1) ||
        note "cannot pull $1: $(sed -n '1{s/?[^ ]*//g;s/#//g;p}' <<<"$said" | cut -c-200)"
}

# A pull that is not done in time goes on, and the job's own pull joins it.
await_pulls() {
    while [[ $(jobs -r) ]]; do
        if ((SECONDS > BOOT_TIMEOUT * 3 / 4)) || (($(date +%s) > PULL_UNTIL)); then
            note "the runner starts before the pull is done: to wait longer, raise boot-timeout"
            return
        fi
        sleep 1
    done
}
# end only

# only with gpu
# GPUs that are joined by NVSwitch answer nvidia-smi before Fabric Manager is up, while CUDA still fails with
# error 802, as can one such GPU alone. Other machines never give that error, so they never wait. Fabric Manager
# itself can fail if it starts before the GPUs are ready, so each try starts it again.
fabric_ready() {
    [[ $(/usr/bin/python3 -c 'import ctypes;print(ctypes.CDLL("libcuda.so.1").cuInit(0))') == 802 ]] || return 0
    echo "CUDA error 802: these GPUs need nvidia-fabricmanager"
    systemctl start --no-block nvidia-fabricmanager
    return 1
}
# end only

# only with registration
register() {
    local configure=(./config.sh)
    # config.sh refuses to run without ICU, although the program behind it can.
    has_icu || configure=(bin/Runner.Listener configure)
    ACTIONS_RUNNER_INPUT_TOKEN=$REGISTER_TOKEN runuser -u "$RUNNER_USER" -- "${configure[@]}" --unattended --replace \
        --url "$REGISTER_URL" --name "$RUNNER_NAME" --work _work --no-default-labels \
        ${REGISTER_LABELS:+--labels "$REGISTER_LABELS"} ${REGISTER_GROUP:+--runnergroup "$REGISTER_GROUP"}
}
# end only

stage system
freeze_upgrades
add_user
# only with swap
add_swap
# end only
mkdir -p /actions-runner/_{work,diag}
cd /actions-runner

stage download
install_runner

stage packages
install_packages

# only with scratch
# Before the pre-runner script, so that what it downloads or pulls goes there too.
stage scratch
use_local_disks
# end only

# Before the rest, since it may install a driver or Docker, or mount a disk on _work.
if [[ -e $state/pre-runner-script ]]; then
    stage pre-runner-script
    install -m 700 $state/pre-runner-script /opt/runnerctl/
    RUNNER_USER=$RUNNER_USER /opt/runnerctl/pre-runner-script &>/var/log/runnerctl-pre-runner.log || {
        status=$?
        tail /var/log/runnerctl-pre-runner.log
        echo "the script exited with status $status"
        exit 1
    }
fi
# Hooks in the runner's .env would replace ours. Under these names, ours run them.
sed -i s/ACTIONS_RUNNER_HOOK_JOB_/IMAGE_RUNNER_HOOK_JOB_/ .env 2>/dev/null || :

stage docker
# First, since Docker may bring containers up with it, and with them the slice.
cap_memory
confine_docker
reserve_disk || say "note cannot reserve disk for the runner"
# only with pull
for image in ${PULL//,/ }; do
    pull_image "$image" &
done
# end only
chown -R "$RUNNER_USER:" . _work/
# Of the machine's own directories, a container job sees _work alone.
mkdir -p _work/_runnerctl
mount --bind $state/job _work/_runnerctl

# only with gpu
stage gpu
/usr/bin/python3 /opt/runnerctl/gpu.py "$GPUS" $((BOOT_TIMEOUT / 3))
retry $((BOOT_TIMEOUT / 3)) fabric_ready
# end only

# only with registration
stage register
retry $((BOOT_TIMEOUT / 10)) register
# end only

# only with pull
stage pull
await_pulls
# end only

stage runner
systemctl start runnerctl-runner
touch $state/booted
