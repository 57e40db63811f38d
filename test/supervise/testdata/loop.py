# loop.py [SECONDS] is a plain training loop, alone or as a rank. On SIGTERM it takes so long to save, and still uses its
# loader as it does. With "spawn" in place of the seconds, it starts two ranks itself.
import os
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader


def train(rank, ranks, seconds):
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    if ranks > 1:
        dist.init_process_group("gloo", rank=rank, world_size=ranks)
    loader = iter(DataLoader(range(10**9), num_workers=2))
    next(loader)
    print(f"rank {rank} training\n", end="", flush=True)
    stop = torch.zeros(1)
    while not stop:
        time.sleep(0.05)
        stop += stopping.is_set()
        if ranks > 1:
            dist.all_reduce(stop)
    print(f"rank {rank} saving\n", end="", flush=True)
    if ranks > 1:
        # A new group needs the launcher's store, as a distributed checkpoint may.
        dist.barrier(dist.new_group())
    # As usual, only the first rank writes. The others' exit must not make the launcher end it.
    if rank == 0:
        time.sleep(seconds)
    for _ in range(8):
        torch.save(next(loader), f"checkpoint-{rank}")
    print(f"rank {rank} saved\n", end="", flush=True)
    sys.exit(75 if ranks > 1 else 0)


if __name__ == "__main__":
    if sys.argv[1:] == ["spawn"]:
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
        torch.multiprocessing.spawn(train, (2, 3), nprocs=2)
    else:
        train(int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1")), float((sys.argv[1:] or [3])[0]))
