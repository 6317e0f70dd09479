"""Cover for very thin images, with Pillow's pixels but without Pillow's memory.

1x5000 at 256 is 256x1,280,000 before the crop. Pillow's `box` would avoid that, but it rounds the box
to 32-bit floats, which moves a few values. So the kept part alone is computed here, in Pillow's fixed point.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from packline.core.pixel_settings import Filter
from packline.imaging.geometry import Placement

_MOST_WASTED_PIXELS = 4_000_000
_FRACTION_BITS = 22


def _sinc(x: float) -> float:
    return math.sin(x * math.pi) / (x * math.pi) if x else 1.0


def _cubic(x: float) -> float:
    return (1.5 * x - 2.5) * x * x + 1 if x < 1 else (((x - 5) * x + 8) * x - 4) * -0.5


def _hamming(x: float) -> float:
    return _sinc(x) * (float(np.float32(0.54)) + float(np.float32(0.46)) * math.cos(x * math.pi))


# How far each filter reaches, and its weight at a distance within that.
_KERNELS: dict[str, tuple[int, Callable[[float], float]]] = {
    "lanczos": (3, lambda x: _sinc(x) * _sinc(x / 3)),
    "bicubic": (2, _cubic),
    "bilinear": (1, lambda x: 1 - x),
    "hamming": (1, _hamming),
}


def is_sliver(placement: Placement) -> bool:
    wasted = math.prod(placement.scaled) - math.prod(placement.size)
    return placement.enlarged and wasted > max(_MOST_WASTED_PIXELS, 4 * math.prod(placement.size))


def cover(image: Image.Image, placement: Placement, name: Filter) -> Image.Image:
    weighted = "RGBa" if image.mode == "RGBA" and name != "nearest" else image.mode
    columns, rows = (_taps(placement, axis, name) for axis in (0, 1))
    pixels = np.asarray(image.convert(weighted))[rows[0].min() : rows[0].max() + 1]
    pixels = _apply(pixels.swapaxes(0, 1), *columns).swapaxes(0, 1)
    pixels = _apply(pixels, rows[0] - rows[0].min(), rows[1])
    return Image.frombytes(weighted, placement.size, pixels.tobytes()).convert(image.mode)


def _taps(placement: Placement, axis: int, name: Filter) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """Return, for each kept pixel along an axis, the pixels that it is made of and their weights."""
    length = placement.original[axis]
    step = length / placement.scaled[axis]
    centres = (np.arange(placement.size[axis]) - placement.offset[axis] + 0.5) * step
    if name not in _KERNELS:  # enlarging with `box` or `nearest` repeats pixels
        return centres.astype(np.intp)[:, None], np.full((len(centres), 1), 1 << _FRACTION_BITS, np.int32)
    reach, kernel = _KERNELS[name]
    sources = np.floor(centres - reach + 0.5).astype(np.intp)[:, None] + np.arange(2 * reach)
    distances = np.abs(sources - centres[:, None] + 0.5)
    weights = np.vectorize(kernel, otypes=[float])(distances)
    weights *= (distances < reach) & (sources >= 0) & (sources < length)
    weights = weights / weights.cumsum(axis=1)[:, -1:] * (1 << _FRACTION_BITS)
    return sources.clip(0, length - 1), (weights + np.copysign(0.5, weights)).astype(np.int32)


def _apply(
    lines: NDArray[np.uint8], sources: NDArray[np.intp], weights: NDArray[np.int32]
) -> NDArray[np.uint8]:
    total = np.full((len(sources), *lines.shape[1:]), 1 << (_FRACTION_BITS - 1), np.int32)
    for source, weight in zip(sources.T, weights.T, strict=True):
        total += lines[source] * weight[:, None, None]
    return (total >> _FRACTION_BITS).clip(0, 255).astype(np.uint8)
