#!/bin/bash
# Leaves what somebody might bake into an image: a tool, a model, a Docker volume, and a container image both in
# Docker's own store and in containerd's, where Docker 29 keeps its images.
useradd -m runner
install -do runner /home/runner/.cache{,/huggingface} /actions-runner/_work/_tool
echo weights | sudo -u runner tee /home/runner/.cache/huggingface/model >/dev/null
echo tool >/actions-runner/_work/_tool/python
tar c -C /bin busybox | docker import - baked
echo data >"$(docker volume inspect -f '{{.Mountpoint}}' "$(docker volume create baked)")/file"
docker save baked | ctr -n baked images import -
