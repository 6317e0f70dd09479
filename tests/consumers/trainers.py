"""Train for three epochs on two processes, and write what each rank saw: python trainers.py TRAINER OUTPUT FOLDER"""

import json
import sys
from pathlib import Path

import torch

from packline.torch import loader

EPOCHS = 3


def describe(batch):
    return list(zip(batch["id"], batch["image"].sum((1, 2, 3)).tolist(), strict=True))


def train_with_lightning(batches):
    import lightning

    seen = [[] for _ in range(EPOCHS)]

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            seen[self.current_epoch] += describe(batch)
            return self.layer(batch["image"].float().mean().reshape(1)).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1e-6)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=EPOCHS, **quiet)
    trainer.fit(Model(), batches)
    return trainer.global_rank, seen


def train_with_accelerate(batches):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    _, batches = accelerator.prepare(torch.nn.Linear(1, 1), batches)
    seen = [[one for batch in batches for one in describe(batch)] for _ in range(EPOCHS)]
    accelerator.end_training()
    return accelerator.process_index, seen


if __name__ == "__main__":
    name, output, folder = sys.argv[1:]
    crop = [{"RandomCrop": {"height": 8, "width": 8}}]
    rank, seen = globals()[f"train_with_{name}"](loader(output, batch_size=4, workers=1, transform=crop))
    Path(folder, f"{rank}.json").write_text(json.dumps(seen))
