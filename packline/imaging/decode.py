"""Decode any supported format with Pillow, to 8-bit RGB or RGBA."""

import importlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from PIL import ExifTags, Image, ImageFile

from packline.core.errors import Reason, Rejected, UsageError, import_extra
from packline.core.findings import Finding
from packline.core.pixel_settings import PixelSettings
from packline.imaging import jpeg, png
from packline.imaging.depth import Depth, Samples, layout_of
from packline.imaging.guards import check_pixels
from packline.imaging.profiles import plan_conversion

_PLUGINS = {"WEBP": "WebP", "JPEG2000": "Jpeg2K"}
_WITHOUT_METADATA = {"JPEG": jpeg.without_metadata, "PNG": png.without_metadata}
# Pillow stretches 2-bit and 4-bit grey to 8 bits, but not the grey that stands for transparent.
GREY_STRETCH = {"L;2": 85, "L;4": 17}


@dataclass(frozen=True, slots=True)
class Decoded:
    image: Image.Image  # RGB, or RGBA where the file has transparency
    orientation: int
    plain: bool  # the file is one 8-bit RGB picture that bare Pillow reads
    findings: Finding
    peak: float = 0  # the highest sample, where the image is dark


def decode(data: bytes, kind: str, settings: PixelSettings) -> Decoded:
    """Decode the first frame. Metadata that Pillow can't parse is dropped rather than fatal."""
    try:
        return _decode(data, kind, settings)
    except Rejected as rejected:
        if kind not in _WITHOUT_METADATA or rejected.reason is Reason.TOO_LARGE:
            raise
        bare = _WITHOUT_METADATA[kind](data)
        if bare == data:
            raise
    return replace(_decode(bare, kind, settings), plain=False)


def orientation_in(metadata: dict[Any, Any]) -> int:
    """Return the EXIF orientation in an image's info, or 1 where it is absent or broken."""
    if not metadata:
        return 1
    holder = Image.Image()
    holder.info = metadata
    try:
        value = holder.getexif().get(ExifTags.Base.Orientation, 1)
        return int(value) if value in range(1, 9) else 1
    except Exception:  # Pillow's EXIF parser raises many kinds
        return 1


def pillow_opens(data: bytes, kind: str) -> bool:
    try:
        open_image(data, kind)
    except Exception:
        return False
    return True


def open_image(data: bytes, kind: str) -> ImageFile.ImageFile:
    """Open with the one plugin for this format, so that no other (Ghostscript's, say) sees the bytes."""
    if kind == "HEIF":
        try:
            heif = import_extra("pillow_heif", "heic")
        except UsageError as error:
            raise Rejected(Reason.UNSUPPORTED, f"a HEIC image. {error}") from None
        opened: ImageFile.ImageFile = heif.HeifImageFile(io.BytesIO(data))
        return opened
    if kind == "TIFF":
        from packline.imaging.tiff import open_tiff

        return open_tiff(data)
    if kind not in Image.OPEN:
        importlib.import_module(f"PIL.{_PLUGINS.get(kind, kind.title())}ImagePlugin")
    factory, accept = Image.OPEN[kind]
    if accept and isinstance(missing := accept(data[:16]), str):
        raise Rejected(Reason.UNSUPPORTED, missing)
    return factory(io.BytesIO(data), "")


def open_page(data: bytes, kind: str, page: int | None) -> ImageFile.ImageFile:
    """A TIFF's pages are data, unlike an animation's frames. So with several, `page` has to choose."""
    image = open_image(data, kind)
    if kind == "TIFF" and page != 0:
        from packline.imaging.tiff import seek_page

        seek_page(image, page)
    return image


def _decode(data: bytes, kind: str, settings: PixelSettings) -> Decoded:
    with translate_decode_errors(data, kind):
        image = open_page(data, kind, settings.page)
        if (
            getattr(image, "has_other_bands", False)
            and settings.extra_bands == "reject"
            and settings.codec != "copy"
        ):
            detail = (
                "it has bands besides its colours: set image.extra_bands to drop to pack the colours alone"
            )
            raise Rejected(Reason.UNSUPPORTED, detail)
        check_pixels(*image.size, settings.max_pixels)
        layout, depth = layout_of(image), Depth(image, data, lambda: open_page(data, kind, settings.page))
        image.load()
        animated = kind in ("PNG", "WEBP") and getattr(image, "is_animated", False)
        plain = image.mode == "RGB" and not (animated or depth.is_deep or image.has_transparency_data)
        # Pillow and libheif turn these two upright as they load.
        orientation = 1 if kind in ("TIFF", "HEIF") else orientation_in(image.info)
        findings = Finding.BANDS_DROPPED if getattr(image, "has_other_bands", False) else Finding.NONE
        opaque, result = _opaque_pixels(image, layout, depth), cast(Image.Image, image)
        peak = 0.0
        if depth.is_deep:
            result = depth.to_8_bits(settings.range)
            if settings.range is None and depth.is_dark(result):
                findings, peak = findings | Finding.DARK, depth.find_peak()
        if opaque is not None:
            result.info.pop("transparency", None)
        colours = "CMYK" if result.mode == "CMYK" else "L" if result.mode[0] in "1L" else "RGB"
        profile = plan_conversion(image.info.get("icc_profile"), colours, settings)
        result = _to_rgb(profile.apply(result), opaque)
        return Decoded(result, orientation, plain and not profile.transform, findings | profile.finding, peak)


@contextmanager
def translate_decode_errors(data: bytes, kind: str) -> Iterator[None]:
    try:
        yield
    except (Rejected, MemoryError, Image.DecompressionBombError):
        raise
    except Exception as error:  # on bad bytes Pillow's plugins raise nearly every kind
        said = " ".join(str(error).split())[:200] or type(error).__name__
        if "out of memory" in said.lower():
            raise MemoryError from None
        if _is_cut(data, kind, said.lower()):
            raise Rejected(Reason.TRUNCATED, f"the {kind} data ends too soon") from None
        raise Rejected(Reason.CORRUPT, f"the {kind} data is damaged: {said}") from None


def _is_cut(data: bytes, kind: str, said: str) -> bool:
    if kind == "PNG" and b"IEND" not in data:
        return True
    if kind == "WEBP":
        return len(data) < 8 + int.from_bytes(data[4:8], "little")
    return any(sign in said for sign in ("truncated", "not enough", "end of file"))


def _opaque_pixels(image: Image.Image, layout: str, depth: Depth) -> Samples | None:
    """Where one colour stands for transparent, and Pillow would not find it."""
    clear = image.info.get("transparency")
    if clear is not None and layout in GREY_STRETCH:
        return np.asarray(np.asarray(image) != clear * GREY_STRETCH[layout])
    if clear is not None and depth.is_deep and (samples := depth.samples()) is not None:
        return cast(Samples, np.atleast_3d(samples != clear).any(axis=2))
    return None


def _to_rgb(image: Image.Image, opaque: Samples | None) -> Image.Image:
    if opaque is not None:
        return Image.merge("RGBA", (*image.convert("RGB").split(), Image.fromarray(opaque).convert("L")))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)
