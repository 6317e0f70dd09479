"""The fast resize: a SIMD resizer scales only the part that is kept, and the small result is turned upright."""

import functools
import math
from collections.abc import Sequence

import cykooz_resizer as simd  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from packline.core.pixel_settings import PixelSettings
from packline.imaging.exact import apply_orientation
from packline.imaging.geometry import Box, Placement, Size, orient_size

Pixels = NDArray[np.uint8]

_FILTERS = {"lanczos": "lanczos3", "bicubic": "catmull_rom", "bilinear": "bilinear"}
# Scaled decoding blurs and aliases a little. With this much shrinking left to the filter, that stays
# within the PSNR bounds. Small files were mostly shrunk once already, so they are sharper and need more.
_HEADROOM_LARGE, _HEADROOM_SMALL = 2.9, 4.0
_LARGE_PIXELS = 2_000_000
_RESIZER = simd.Resizer()


@functools.cache
def reuse_freed_memory() -> None:
    """Stop glibc from returning each image's buffers to the kernel, which costs a quarter of the time.

    It holds on to blocks up to the size of the largest that was ever freed, to a limit of 32 MiB.
    This one is never touched, so it takes no memory, and other allocators don't mind.
    """
    np.empty(30 << 20, np.uint8)


def supports(settings: PixelSettings) -> bool:
    return not settings.exact and settings.filter in _FILTERS


def decode_shrink(placements: Sequence[Placement]) -> int:
    """Return the largest factor by which a JPEG may be shrunk while it is decoded, for all the placements."""
    scale = max(max(placement.scale) for placement in placements)
    headroom = _HEADROOM_LARGE if math.prod(placements[0].original) >= _LARGE_PIXELS else _HEADROOM_SMALL
    return next((shrink for shrink in (8, 4, 2) if shrink * scale * headroom <= 1), 1)


def as_image(rgbx: Pixels) -> Image.Image:
    """Wrap RGBX pixels as an RGB image. Pillow also uses four bytes a pixel, so nothing is copied."""
    size = rgbx.shape[1], rgbx.shape[0]
    return Image.fromarrow(Image.frombuffer("RGBX", size, rgbx, "raw", "RGBX", 0, 1), "RGB", size)


def resize(image: Image.Image, placement: Placement, name: str, shrink: int = 1) -> Image.Image:
    """Resize, crop, turn and pad an RGB image that was decoded `shrink` times smaller than its file."""
    left, top, right, bottom = (edge / shrink for edge in placement.kept_in_file)
    size = orient_size(placement.visible, placement.orientation)
    if placement.resized:
        image = resample(image, (left, top, right, bottom), size, name)
    elif image.size != size:
        image = image.crop((round(left), round(top), round(right), round(bottom)))
    image = apply_orientation(image, placement.orientation)
    if not placement.padded:
        return image
    canvas = Image.new("RGB", placement.size)
    canvas.paste(image, placement.visible_box[:2])
    return canvas


@functools.lru_cache(maxsize=256)
def _options(box: Box, name: str) -> simd.ResizeOptions:
    left, top, right, bottom = box
    return simd.ResizeOptions(
        simd.ResizeAlg.convolution(simd.FilterType[_FILTERS[name]]),
        crop_box=simd.CropBox(left, top, _span(left, right), _span(top, bottom)),
    )


def resample(image: Image.Image, box: Box, size: Size, name: str) -> Image.Image:
    """Resize a part of an RGB image."""
    # The resizer goes down the columns first, which would blow a long flat strip up before shrinking it.
    if size[1] > image.height and box[2] - box[0] > size[0]:
        return image.resize(size, Image.Resampling[name.upper()], box)
    target = Image.new("RGB", size, None)
    _RESIZER.resize_pil(image, target, _options(box, name))
    return target


def _span(start: float, end: float) -> float:
    """Return `end - start`, rounded down: the resizer refuses a box that rounding pushes past the edge."""
    span = end - start
    return span if start + span <= end else math.nextafter(span, 0)
