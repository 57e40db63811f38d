#!/bin/bash
# What training programs take for granted. Each line fails the job if it does not hold.
set -x
test "$LD_LIBRARY_PATH" = /opt/amazon/efa/lib:/opt/amazon/ofi-nccl/lib
test "$(bash -lc 'echo "$LD_LIBRARY_PATH"' | tr : '\n' | sort -u | xargs)" = "/opt/amazon/efa/lib /opt/amazon/ofi-nccl/lib"
[[ $PATH == /usr/local/cuda/bin:* ]]
python -c 'import sys; sys.exit(sys.version_info < (3,))'

# shellcheck disable=SC2016 # The container's shell runs it too.
limits='echo "$(ulimit -n) $(ulimit -l) $(($(stat -f -c %b /dev/shm) / 256))"'
tar c -C /bin busybox | docker import - lab
test "$(docker run --rm --network none --security-opt apparmor=unconfined lab /busybox sh -c "$limits")" = "$(sh -c "$limits")"
docker info -f '{{.Runtimes}}' | grep nvidia >/dev/null

touch /dev/shm/batch
# A login from within a job's cgroup would make no session.
sudo systemd-run -q --wait su - runner -c 'loginctl | grep runner'
sleep 25
test -e /dev/shm/batch

readlink "$(command -v df)" | grep cargo
test "$(df -k --output=size /actions-runner/_diag | tail -1)" -gt 12000
test "$(findmnt -no TARGET -T ~/.cache)" != /
test -z "$(sudo systemctl start runnerctl-guard docker 2>&1)"
