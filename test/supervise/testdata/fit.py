# fit.py DEVICES trains with Lightning, which has a handler of its own, and starts its other ranks itself.
import signal
import sys
import time

import lightning
import torch
from lightning.pytorch.callbacks import OnExceptionCheckpoint
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, index):
        if index == 1:
            print(f"rank {self.global_rank} training\n", end="", flush=True)
        time.sleep(0.05)
        return self.layer(batch).sum()

    def on_save_checkpoint(self, checkpoint):
        time.sleep(3)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


# As in docs/long-jobs.md. Lightning's own handler talks to the other ranks, and hangs if one of them is in the middle of a step's exchange.
class SaveOnStop(lightning.Callback):
    stop = False

    def on_train_start(self, trainer, model):
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "stop", True))

    def on_train_batch_end(self, trainer, *_):
        if trainer.strategy.reduce_boolean_decision(self.stop, all=False):
            trainer.save_checkpoint("checkpoint-0.ckpt")
            trainer.should_stop = True


if __name__ == "__main__":
    devices = int(sys.argv[1])
    trainer = lightning.Trainer(
        accelerator="cpu", devices=devices, max_epochs=1, logger=False, enable_progress_bar=False,
        callbacks=[OnExceptionCheckpoint(".", "checkpoint-0") if devices == 1 else SaveOnStop()],
    )
    trainer.fit(Model(), DataLoader(torch.zeros(10**5, 1), num_workers=2))
