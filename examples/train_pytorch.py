"""Train a small classifier on a packed folder of classes: python examples/train_pytorch.py OUT [CHECKPOINT]

OUT may be a URL. Run it again after a stop, and it goes on from the last checkpoint. Under torchrun it uses all ranks.
"""

import os
import sys
from pathlib import Path

import torch
from torch import nn

from packline.torch import loader

AUGMENT = [{"RandomResizedCrop": {"size": [64, 64], "scale": [0.5, 1]}}, "HorizontalFlip"]


def main(output: str, checkpoint: Path | None) -> None:
    if is_distributed := "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
    batches = loader(output, split="train", batch_size=8, workers=2, transform=AUGMENT)
    classes = len(batches.dataset.classes)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(16, classes),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    parts = {"model": model, "optimizer": optimizer, "batches": batches}
    if checkpoint and checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)
    trained = nn.parallel.DistributedDataParallel(model) if is_distributed else model

    while (epoch := batches.epoch) < 5:
        losses = []
        for batch in batches:
            loss = nn.functional.cross_entropy(trained(batch["image"] / 255), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            if checkpoint and os.environ.get("RANK", "0") == "0":
                draft = checkpoint.with_suffix(".draft")
                torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
                draft.replace(checkpoint)
        if losses:
            print(f"epoch {epoch + 1}: loss {sum(losses) / len(losses):.3f}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]) if sys.argv[2:] else None)
