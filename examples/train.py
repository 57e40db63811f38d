#!/usr/bin/env python3
"""A PyTorch training loop that saves on SIGTERM, and carries on in the next attempt.

It learns from made-up pictures, to stay small. The part to copy is main(): note
the signal, save between two steps, and resume at the same batch.
"""

from __future__ import annotations

import argparse
import hashlib
import signal
import sys
import threading
import time
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

EXIT_RESUME = 75
STEPS_PER_EPOCH, BATCH_SIZE = 20, 32


def batches(epoch: int) -> list[list[int]]:
    """Seeded by the epoch, a resumed run sees the same data as an unbroken one."""
    order = torch.randperm(STEPS_PER_EPOCH * BATCH_SIZE, generator=torch.Generator().manual_seed(epoch))
    return order.view(STEPS_PER_EPOCH, BATCH_SIZE).tolist()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, required=True, help="a file on storage that outlives the machine")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--epoch-seconds", type=float, default=1.0, help="stands in for the time that real work takes")
    args = parser.parse_args()

    # The handler only takes a note: saving in the middle of a step would save half of it.
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())

    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    device = "cuda" if torch.cuda.is_available() else "cpu"
    pictures = torch.randn(STEPS_PER_EPOCH * BATCH_SIZE, 1, 8, 8)
    data = TensorDataset(pictures, (pictures.mean(dim=(1, 2, 3)) > 0).long())
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 6 * 6, 2)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    step = 0
    if args.checkpoint.exists():
        saved = torch.load(args.checkpoint, map_location=device)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step = saved["step"]
    print(f"starting at step {step}", flush=True)

    def save() -> None:
        """Write beside the last checkpoint and rename, so that a kill leaves one whole."""
        args.checkpoint.parent.mkdir(parents=True, exist_ok=True)
        partial = args.checkpoint.with_suffix(".partial")
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, partial)
        partial.replace(args.checkpoint)

    for epoch in range(step // STEPS_PER_EPOCH + 1, args.epochs + 1):
        remaining = batches(epoch)[step % STEPS_PER_EPOCH :]
        for inputs, labels in DataLoader(data, batch_sampler=remaining, num_workers=2):
            if stopping.is_set():
                save()
                print(f"saved at step {step}: told to stop", flush=True)
                return EXIT_RESUME
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device)).backward()
            optimizer.step()
            step += 1
            time.sleep(args.epoch_seconds / STEPS_PER_EPOCH)
        save()
        print(f"epoch {epoch} done", flush=True)

    weights = nn.utils.parameters_to_vector(model.parameters()).tolist()
    print(f"finished: the weights' digest is {hashlib.sha256(repr(weights).encode()).hexdigest()[:16]}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
