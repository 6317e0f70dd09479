"""From a source file's bytes to the values that are stored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from packline.imaging import exact, fast, jpeg
from packline.imaging.decode import decode, orientation_in, pillow_opens
from packline.imaging.encode import check_fits, encode
from packline.imaging.geometry import Placement, place
from packline.imaging.guards import check_pixels, rejecting, strict_and_quiet
from packline.imaging.settings import PixelSettings
from packline.imaging.signatures import identify

_KEPT_FORMATS = ("JPEG", "PNG", "WEBP")


@dataclass(frozen=True, slots=True)
class Rendered:
    values: tuple[bytes, ...]  # one for each size, or one where there are no sizes
    width: int  # of the upright original
    height: int
    enlarged: bool  # in any of the values
    padded: bool
    placements: tuple[Placement, ...]  # one for each value


@dataclass(frozen=True, slots=True)
class _Picture:
    """A file that has decoded, and the way to its pixels at each placement."""

    placements: tuple[Placement, ...]
    plain: bool
    pixels: Callable[[Placement], fast.Pixels]


def render(data: bytes, settings: PixelSettings) -> Rendered:
    """Decode once, and make a value for each size. A bad image raises Rejected."""
    kind = identify(data)
    with rejecting(), strict_and_quiet(kind, settings.max_pixels):
        fast.reuse_freed_memory()
        picture = _load_jpeg(data, settings) if kind == "JPEG" else _load(data, kind, settings)
        placements = picture.placements
        values = tuple(_value(data, kind, picture, placement, settings) for placement in placements)
    width, height = placements[0].original
    if settings.codec == "copy":  # nothing was turned
        in_file = (height, width) if placements[0].orientation > 4 else (width, height)
        placements = place(in_file, 1, settings)
    enlarged = any(placement.enlarged for placement in placements)
    padded = any(placement.padded for placement in placements)
    return Rendered(values, width, height, enlarged, padded, placements)


def _keeps_bytes(plain: bool, placement: Placement, settings: PixelSettings) -> bool:
    return settings.codec == "copy" or (settings.codec == "keep" and plain and placement.unchanged)


def _value(data: bytes, kind: str, picture: _Picture, placement: Placement, settings: PixelSettings) -> bytes:
    if _keeps_bytes(picture.plain, placement, settings):
        return data
    codec = settings.codec
    if codec == "keep":
        codec = "jpeg" if kind == "JPEG" else "png"
    check_fits(placement.size, codec)
    return encode(picture.pixels(placement), codec, settings.quality, exact=settings.exact)


def _load_jpeg(data: bytes, settings: PixelSettings) -> _Picture:
    header = jpeg.read_header(data)
    check_pixels(header.width, header.height, settings.max_pixels)
    orientation = orientation_in(header.metadata)
    placements = place((header.width, header.height), orientation, settings)
    plain = settings.codec == "keep" and header.channels == 3 and pillow_opens(data, "JPEG")
    only_checked = all(_keeps_bytes(plain, placement, settings) for placement in placements)

    if fast.handles(settings) and header.channels != 4 and not only_checked:
        shrink = fast.decode_shrink(placements)
        pixels = jpeg.decode(data, header, "RGB", shrink)
        if pixels is not None:
            return _Picture(placements, plain, lambda at: fast.resize(pixels, at, settings.filter, shrink))
    elif jpeg.is_whole(data, header) and only_checked:
        return _Picture(placements, plain, lambda at: _load(data, "JPEG", settings).pixels(at))
    return _load(data, "JPEG", settings, orientation)


def _load(data: bytes, kind: str, settings: PixelSettings, orientation: int | None = None) -> _Picture:
    decoded = decode(data, kind, settings.max_pixels)
    placements = place(decoded.image.size, orientation or decoded.orientation, settings)
    plain = decoded.plain and kind in _KEPT_FORMATS
    image = exact.flatten(decoded.image, settings.alpha)
    if fast.handles(settings) and image.mode == "RGB" and any(at.resized for at in placements):
        pixels = np.asarray(image)
        return _Picture(placements, plain, lambda at: fast.resize(pixels, at, settings.filter))
    image = exact.upright(image, placements[0].orientation)
    return _Picture(placements, plain, lambda at: np.asarray(exact.resize(image, at, settings)))
