#!/bin/bash
# What a job may count on with two local disks, on the image that bake.sh made. Each line fails the job if it does not hold.
set -x
sudo dmsetup table runnerctl | grep 'striped 2'
scratch=$(stat -fc %b /mnt/runnerctl)
for folder in . "$RUNNERCTL_SCRATCH_DIR" ~/.cache /var/lib/docker /var/lib/containerd; do
    test "$(stat -fc %b "$folder")" = "$scratch"
done
touch "$RUNNERCTL_SCRATCH_DIR/new" ~/.cache/huggingface/new
test -e "$RUNNERCTL_DEADLINE_FILE"

# What was baked in works, and has not been copied.
grep weights ~/.cache/huggingface/model
grep tool /actions-runner/_work/_tool/python
docker run --rm --network none --security-opt apparmor=unconfined -v baked:/volume baked /busybox cp /volume/file /written
sudo ctr -n baked run --rm docker.io/library/baked:latest once /busybox touch /written
docker save baked | wc -c | grep -E '[0-9]{7}'
test -z "$(sudo find /var/lib/docker /var/lib/containerd /mnt/runnerctl/home -size +1500k -o -name model)"

# What was pulled is here already, and on the local disks.
test "$(sudo find /var/lib/docker -name file-of-private)"
docker rmi baked

until (($(wc -l </tmp/gpu-samples) > 2)); do sleep 1; done
set +x
echo "all is on scratch"
