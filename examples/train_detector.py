"""Train a torchvision detector for a few steps on packed boxes: python examples/train_detector.py OUT"""

import itertools
import sys

import torch
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn
from torchvision.transforms import v2

from packline.torch import loader

TRANSFORM = [
    v2.RandomHorizontalFlip(),
    v2.ConvertBoundingBoxFormat("XYXY"),
    v2.SanitizeBoundingBoxes(),
    v2.ToDtype(torch.float32, scale=True),
]


def main(output: str) -> None:
    batches = loader(output, split="train", batch_size=2, workers=1, transform=TRANSFORM)
    # The model keeps 0 for the background, and COCO's own labels have gaps.
    numbers = {name: number for number, name in enumerate(batches.dataset.classes, 1)}
    model = fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=len(numbers) + 1, min_size=128, box_batch_size_per_image=32
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.005, momentum=0.9)
    for step, batch in enumerate(itertools.islice(batches, 3), 1):
        targets = [
            {"boxes": boxes, "labels": torch.tensor([numbers[name] for name in names], dtype=torch.int64)}
            for boxes, names in zip(batch["boxes"], batch["classes"], strict=True)
        ]
        loss = sum(model(list(batch["image"]), targets).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
