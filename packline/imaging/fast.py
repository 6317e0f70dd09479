"""The tuned path: SIMD resizing of only the part that is kept, turned upright once it is small."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from packline.imaging.geometry import Box, Placement, Size, turned
from packline.imaging.settings import PixelSettings

try:
    import cykooz_resizer as simd  # type: ignore[import-untyped, unused-ignore]
except ImportError:
    simd = None

Pixels = NDArray[np.uint8]

_FILTERS = {"lanczos": "lanczos3", "bicubic": "catmull_rom", "bilinear": "bilinear"}
# Scaled decoding blurs and aliases a little. With this much shrinking left to the filter, that stays
# within the PSNR bounds. Small files were mostly shrunk once already, so they are sharper and need more.
_HEADROOM_LARGE, _HEADROOM_SMALL = 2.9, 4.0
_LARGE_PIXELS = 2_000_000


@functools.cache
def reuse_freed_memory() -> None:
    """Stop glibc from returning each image's buffers to the kernel, which costs a quarter of the time.

    It holds on to blocks up to the size of the largest that was ever freed, to a limit of 32 MiB.
    This one is never touched, so it takes no memory, and other allocators don't mind.
    """
    np.empty(30 << 20, np.uint8)


def handles(settings: PixelSettings) -> bool:
    return not settings.exact and settings.filter in _FILTERS


def decode_shrink(placements: Sequence[Placement]) -> int:
    """How many times smaller a JPEG may be decoded for all of these."""
    scale = max(max(placement.scale) for placement in placements)
    headroom = _HEADROOM_LARGE if math.prod(placements[0].original) >= _LARGE_PIXELS else _HEADROOM_SMALL
    return next((shrink for shrink in (8, 4, 2) if shrink * scale * headroom <= 1), 1)


def resize(pixels: Pixels, placement: Placement, name: str, shrink: int = 1) -> Pixels:
    """Place RGB pixels that are as the file holds them, but `shrink` times smaller."""
    left, top, right, bottom = (edge / shrink for edge in placement.kept_in_file)
    if placement.resized:
        size = turned(placement.visible, placement.orientation)
        pixels = _resample(pixels, (left, top, right, bottom), size, name)
    else:
        pixels = pixels[round(top) : round(bottom), round(left) : round(right)]
    pixels = _upright(pixels, placement.orientation)
    if not placement.padded:
        return np.ascontiguousarray(pixels)
    canvas = np.zeros((placement.size[1], placement.size[0], pixels.shape[2]), np.uint8)
    x, y = (max(0, offset) for offset in placement.offset)
    canvas[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
    return canvas


def _upright(pixels: Pixels, orientation: int) -> Pixels:
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


@functools.cache
def _resizer() -> "simd.Resizer":
    return simd.Resizer()


def _resample(pixels: Pixels, box: Box, size: Size, name: str) -> Pixels:
    height, width, _ = pixels.shape
    left, top, right, bottom = box
    # The resizer goes down the columns first, which would blow a long flat strip up before shrinking it.
    if simd is None or (size[1] > height and right - left > size[0]):
        return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling[name.upper()], box))
    options = simd.ResizeOptions(
        simd.ResizeAlg.convolution(simd.FilterType[_FILTERS[name]]),
        crop_box=simd.CropBox(left, top, _span(left, right), _span(top, bottom)),
    )
    target = simd.ImageData(*size, simd.PixelType.U8x3)
    _resizer().resize(simd.ImageData(width, height, simd.PixelType.U8x3, pixels.tobytes()), target, options)
    return np.frombuffer(target.get_buffer(), np.uint8).reshape(size[1], size[0], 3)


def _span(start: float, end: float) -> float:
    """The resizer refuses a box that rounding pushes past the edge."""
    span = end - start
    return span if start + span <= end else math.nextafter(span, 0)
