"""The exact resize: Pillow resizes the whole upright picture, then it is cropped or padded."""

import functools
import math
import os
from typing import Any

import numpy as np
from PIL import Image

from packline.core.pixel_settings import Alpha, PixelSettings
from packline.imaging.geometry import Placement

_MOST_WASTED_PIXELS = 4_000_000
_FILTER_REACH = 4  # pixels: more than any filter reads on either side when it enlarges
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def apply_orientation(image: Image.Image, orientation: int) -> Image.Image:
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
    """Resize an upright image, then crop or pad it."""
    if placement.resized:
        if settings.filter == "albumentations":
            image = Image.fromarray(_smallest_max_size(min(placement.scaled))(image=np.array(image))["image"])
        elif _is_mostly_cropped(placement):
            return _resize_kept_part(image, placement, Image.Resampling[settings.filter.upper()])
        else:
            image = image.resize(placement.scaled, Image.Resampling[settings.filter.upper()])
    if image.size == placement.size:
        return image
    canvas = Image.new(image.mode, placement.size)
    canvas.paste(image, placement.offset)
    return canvas


def _is_mostly_cropped(placement: Placement) -> bool:
    """Whether enlarging the whole image would waste much memory: 1x5000 at 256 is 256x1,280,000 before the crop."""
    wasted = math.prod(placement.scaled) - math.prod(placement.size)
    return placement.enlarged and wasted > max(_MOST_WASTED_PIXELS, 4 * math.prod(placement.size))


def _resize_kept_part(image: Image.Image, placement: Placement, resampling: Image.Resampling) -> Image.Image:
    # Pillow rounds a box to 32-bit floats. Cropping first keeps its numbers small, and so precise.
    left, top, right, bottom = placement.kept
    x, y = max(0, int(left) - _FILTER_REACH), max(0, int(top) - _FILTER_REACH)
    ends = min(image.width, int(right) + _FILTER_REACH), min(image.height, int(bottom) + _FILTER_REACH)
    box = left - x, top - y, right - x, bottom - y
    return image.crop((x, y, *ends)).resize(placement.size, resampling, box)


@functools.cache
def _smallest_max_size(edge: int) -> Any:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations
    import cv2

    cv2.setNumThreads(0)  # each worker has one core
    return albumentations.SmallestMaxSize(max_size=edge, p=1)
