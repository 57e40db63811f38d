#!/bin/bash
# Takes a machine from a fresh image to a listening runner. The guard is already
# up: it ends the machine if this script fails or takes too long, and shows the
# end of the log on the console.
set -eu -o pipefail
state=/run/runnerctl
exec &>$state/boot.log
# shellcheck source=/dev/null
. $state/settings
# Without the last, systemctl's advice to reload could be all that a failure shows.
export DEBIAN_FRONTEND=noninteractive RUNNER_ALLOW_RUNASROOT=1 SYSTEMD_LOG_LEVEL=err

say() { echo "<2>runnerctl: $*" >/dev/kmsg; }
has() { command -v "$1" >/dev/null; }
has_icu() { [[ $(ldconfig -p) == *libicuuc* ]]; }

stage() {
    echo "$1" >$state/stage
    say "stage $1"
}

# job-started.sh puts these notes in each job's log.
note() {
    say "note $1"
    echo "runnerctl: $1" >>$state/boot-notes
}

# feature NAME runs that file, which a machine is sent only if it uses the feature.
# shellcheck source=/dev/null
feature() { [[ ! -e /opt/runnerctl/$1.sh ]] || . "/opt/runnerctl/$1.sh"; }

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
    mkdir -p /etc/sudoers.d /var/lib/systemd/linger
    # Otherwise logind empties the user's /dev/shm, where data loaders work, when a login of that user ends.
    : >"/var/lib/systemd/linger/$RUNNER_USER"
    printf '%s\n' "\"$RUNNER_USER\" ALL=(ALL:ALL) NOPASSWD:ALL" 'Defaults env_keep += "http_proxy https_proxy no_proxy"' >/etc/sudoers.d/runnerctl
    chmod 440 /etc/sudoers.d/runnerctl
    install -o "$RUNNER_USER" -m 644 /dev/null $state/hooks/worker
    install -o "$RUNNER_USER" -m 644 /dev/null $state/hooks/notes
}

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
    /usr/bin/python3 /opt/runnerctl/docker.py /etc/docker/daemon.json "$(grep -Rhs '^[^#]*--default-' /etc/*/docker /{etc,lib}/systemd/system/docker*)"
    # Otherwise a shutdown signals every process of a container at once, before the guard can let it save.
    drop_in docker-.scope '[Unit]' Before=runnerctl-shutdown.service
    feature proxy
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
    free=$(($(df -k --output=avail _work | tail -1) / 1024))
    piece=$((free > 12800 ? 128 : free / 100 + 2))
    for n in 1 2 3 4; do
        fallocate -l ${piece}M _work/.runnerctl-ballast-$n || return
    done
    fallocate -l $((piece * 4))M .diag.img &&
        mkfs.ext4 -qF -m 0 -O ^has_journal -E nodiscard .diag.img &&
        mount -o loop,noinit_itable .diag.img _diag
}

stage system
freeze_upgrades
add_user
feature swap
mkdir -p /actions-runner/_{work,diag}
cd /actions-runner

stage download
install_runner

stage packages
install_packages

# Before the pre-runner script, so that what it downloads or pulls goes there too.
feature scratch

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
has python || ln -s python3 /usr/bin/python || :
# Hooks in the runner's .env would replace ours. Under these names, ours run them.
sed -i s/ACTIONS_RUNNER_HOOK_JOB_/IMAGE_RUNNER_HOOK_JOB_/ .env 2>/dev/null || :

stage docker
# First, since Docker may bring containers up with it, and with them the slice.
cap_memory
confine_docker
reserve_disk || say "note cannot reserve disk for the runner"
feature pull
chown -R "$RUNNER_USER:" . _work/
# Of the machine's own directories, a container job sees _work alone.
mkdir -p _work/_runnerctl
mount --bind $state/job _work/_runnerctl

feature gpu
feature register
feature await-pull

stage runner
systemctl start runnerctl-runner
touch $state/booted
