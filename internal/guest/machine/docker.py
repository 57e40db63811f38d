# Puts Docker's containers in the job's slice, keeping the rest of its settings.
#
#     python3 docker.py /etc/docker/daemon.json
import json
import sys
from pathlib import Path

path = Path(sys.argv[1])
settings = json.loads(path.exists() and path.read_text().strip() or "{}")
# The systemd driver, Docker's default, takes a slice's name; cgroupfs takes its path.
parent = "/runnerctl.slice/" if "cgroupfs" in str(settings.get("exec-opts")) else ""
settings["cgroup-parent"] = parent + "runnerctl-job.slice"
path.write_text(json.dumps(settings))
