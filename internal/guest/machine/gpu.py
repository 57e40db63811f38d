# Asks nvidia-smi about the GPUs. It changes nothing, so it is safe to run anywhere:
#
#     python3 gpu.py COUNT SECONDS
#
# succeeds once COUNT GPUs answer, and fails if they have not within SECONDS.
from __future__ import annotations

import re
import subprocess
import sys
import time


# Returns the utilisation of each GPU that answers, and all that nvidia-smi said.
# Its exit status is not enough: it can print errors and still exit 0.
def query(timeout: float) -> tuple[list[str], str]:
    try:
        smi = subprocess.Popen(
            ["nvidia-smi", "--query-gpu=uuid,memory.total,utilization.gpu", "--format=csv,noheader,nounits"],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace",
        )
        said = smi.communicate(timeout=timeout)[0]
    except OSError as error:
        return [], str(error)
    except subprocess.TimeoutExpired:
        # Not waited for: a process that is stuck in the driver outlives SIGKILL.
        smi.kill()
        return [], "nvidia-smi hangs"
    # A GPU that is split with MIG is healthy, but has no utilisation.
    return [] if smi.returncode else re.findall(r"(?m)^GPU-\S+, \d+, (\d+|\[N/A])$", said), said


# A large machine's driver may still be loading, so a wrong answer is not yet final.
def check(count: int, seconds: int) -> int:
    until = time.monotonic() + seconds
    while True:
        loads, said = query(max(until - time.monotonic(), 5))
        if len(loads) >= count or time.monotonic() > until:
            print(f"{said.strip()}\n{len(loads)} of {count} GPUs answered")
            return int(len(loads) < count)
        time.sleep(2)


if __name__ == "__main__":
    sys.exit(check(*map(int, sys.argv[1:])))
