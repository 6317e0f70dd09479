"""Random crops and flips of a photo, drawn as albumentations and torchvision draw them, without their overhead."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from packline.core.errors import UsageError

Pixels = NDArray[np.uint8]
Step = Callable[[Pixels], Pixels]

_TRIES = 10


def _crop_anywhere(pixels: Pixels, height: int, width: int) -> Pixels:
    top, left = (
        int(random.random() * (whole - part + 1))
        for whole, part in zip(pixels.shape, (height, width), strict=False)
    )
    return pixels[top : top + height, left : left + width]


@dataclass(frozen=True, slots=True)
class RandomCrop:
    height: int
    width: int

    def __call__(self, pixels: Pixels) -> Pixels:
        if self.height > pixels.shape[0] or self.width > pixels.shape[1]:
            raise UsageError(
                f"A crop of {self.width}x{self.height} does not fit a picture of {pixels.shape[1]}x{pixels.shape[0]}: "
                "make it smaller, or set its pad_if_needed."
            )
        return _crop_anywhere(pixels, self.height, self.width)


@dataclass(frozen=True, slots=True)
class RandomResizedCrop:
    height: int
    width: int
    scale: tuple[float, float]
    ratio: tuple[float, float]
    is_antialiased: bool

    def _crop(self, pixels: Pixels) -> Pixels:
        (rows, columns), (narrowest, widest) = pixels.shape[:2], self.ratio
        for _ in range(_TRIES):
            area = rows * columns * random.uniform(*self.scale)
            ratio = math.exp(random.uniform(math.log(narrowest), math.log(widest)))
            width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if 0 < width <= columns and 0 < height <= rows:
                return _crop_anywhere(pixels, height, width)
        height = round(columns / narrowest) if columns / rows < narrowest else rows
        width = round(rows * widest) if columns / rows > widest else columns
        top, left = (rows - height) // 2, (columns - width) // 2
        return pixels[top : top + height, left : left + width]

    def __call__(self, pixels: Pixels) -> Pixels:
        crop = self._crop(pixels)
        # Antialiasing changes nothing in a picture that is only enlarged.
        if self.is_antialiased and (crop.shape[0] > self.height or crop.shape[1] > self.width):
            return _shrink(crop, self.height, self.width)
        return np.asarray(cv2.resize(crop, (self.width, self.height), interpolation=cv2.INTER_LINEAR))


def _shrink(pixels: Pixels, height: int, width: int) -> Pixels:
    """With torchvision's own kernel, in the layout that it is quick for."""
    import torch

    batch = torch.from_numpy(np.ascontiguousarray(pixels)[None]).permute(0, 3, 1, 2)
    shrunk = torch.nn.functional.interpolate(batch, (height, width), mode="bilinear", antialias=True)
    return np.asarray(shrunk.permute(0, 2, 3, 1).numpy()[0])


@dataclass(frozen=True, slots=True)
class RandomFlip:
    is_horizontal: bool
    chance: float

    def __call__(self, pixels: Pixels) -> Pixels:
        return (
            np.asarray(cv2.flip(pixels, int(self.is_horizontal))) if random.random() < self.chance else pixels
        )
