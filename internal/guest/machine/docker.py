# Puts Docker's containers in the job's slice, and gives them a step's limits, keeping the rest of its settings.
#
#     python3 docker.py /etc/docker/daemon.json FLAGS
#
# FLAGS has those that the image starts dockerd with.
import json
import os
import sys
from pathlib import Path

path = Path(sys.argv[1])
settings = json.loads(path.exists() and path.read_text().strip() or "{}")
# The systemd driver, Docker's default, takes a slice's name; cgroupfs takes its path.
parent = "/runnerctl.slice/" if "cgroupfs" in str(settings.get("exec-opts")) else ""
settings["cgroup-parent"] = parent + "runnerctl-job.slice"
# dockerd refuses to start if a setting is also a flag, as the ulimits are on Amazon Linux.
if "shm-size" not in sys.argv[2]:
    disk = os.statvfs("/dev/shm")
    settings.setdefault("default-shm-size", str(disk.f_blocks * disk.f_frsize))
if "ulimit" not in sys.argv[2]:
    for name, limit in ("nofile", 65536), ("memlock", -1):
        settings.setdefault("default-ulimits", {}).setdefault(name, {"Name": name, "Soft": limit, "Hard": limit})
path.write_text(json.dumps(settings))
