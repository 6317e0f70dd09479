"""Masks, tinted over their photo. They are drawn into its pixels, so they add nothing to the page's size."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from packline.imaging.masks import decode_rle, is_rle

_TINTS = np.random.default_rng(5).integers(40, 256, (251, 3), np.uint8)


def _tinted(photo: Image.Image, numbers: NDArray[np.int32]) -> Image.Image:
    """Where the number is 0, the photo stays as it is."""
    seen = np.asarray(Image.fromarray(numbers).resize(photo.size, Image.Resampling.NEAREST))
    tints = Image.fromarray(_TINTS[seen % len(_TINTS)])
    return Image.composite(tints, photo.convert("RGB"), Image.fromarray(np.uint8(140) * (seen != 0)))


def with_label_map(photo: Image.Image, values: NDArray[np.integer]) -> Image.Image:
    numbers = values.astype(np.int32)
    if numbers.ndim == 3:
        numbers = numbers @ np.array([1, 7, 49, 0], np.int32)[: numbers.shape[2]]
    return _tinted(photo, numbers)


def with_masks(photo: Image.Image, masks: list[object]) -> Image.Image:
    numbers = None
    for number, runs in enumerate(masks, 1):
        if isinstance(runs, dict) and is_rle(runs):
            mask = decode_rle(runs)
            numbers = np.where(mask, np.int32(number), 0 if numbers is None else numbers)
    return photo if numbers is None else _tinted(photo, numbers.astype(np.int32))
