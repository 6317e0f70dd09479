"""The reference path: Pillow resizes the whole upright picture, then it is cropped or padded."""

import functools
import os
from typing import Any

import numpy as np
from PIL import Image

from packline.core.pixel_settings import Alpha, PixelSettings
from packline.imaging import sliver
from packline.imaging.geometry import Placement

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def flatten(image: Image.Image, alpha: Alpha) -> Image.Image:
    if image.mode == "RGB" or alpha == "keep":
        return image
    if alpha == "drop":
        return image.convert("RGB")
    background = Image.new("RGB", image.size, alpha)
    background.paste(image, mask=image)
    return background


def resize(image: Image.Image, placement: Placement, settings: PixelSettings) -> Image.Image:
    """Place an upright image."""
    if placement.resized:
        if settings.filter == "albumentations":
            image = Image.fromarray(_smallest_max_size(min(placement.scaled))(image=np.array(image))["image"])
        elif sliver.is_sliver(placement):
            return sliver.cover(image, placement, settings.filter)
        else:
            image = image.resize(placement.scaled, Image.Resampling[settings.filter.upper()])
    if image.size == placement.size:
        return image
    canvas = Image.new(image.mode, placement.size)
    canvas.paste(image, placement.offset)
    return canvas


@functools.cache
def _smallest_max_size(edge: int) -> Any:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations
    import cv2

    cv2.setNumThreads(0)  # each worker has one core
    return albumentations.SmallestMaxSize(max_size=edge, p=1)
