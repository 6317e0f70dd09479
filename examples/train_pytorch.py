"""Train a small classifier on a packed folder of classes: python examples/train_pytorch.py OUT"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader

import packline

AUGMENT = [{"RandomResizedCrop": {"size": [64, 64], "scale": [0.5, 1]}}, "HorizontalFlip"]


def collate(records: list[dict]) -> tuple[torch.Tensor, torch.Tensor]:
    images = torch.stack([torch.from_numpy(record["image"]) for record in records])
    return images.permute(0, 3, 1, 2) / 255, torch.tensor([record["label"] for record in records])


def main(output: str) -> None:
    data = packline.open(output, split="train", transform=AUGMENT)
    classes = 1 + data[-1]["label"]  # a folder's records are in the order of their classes
    loader = DataLoader(data, batch_size=8, shuffle=True, num_workers=2, collate_fn=collate)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(16, classes),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(1, 6):
        total = 0.0
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
