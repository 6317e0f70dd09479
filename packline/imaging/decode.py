"""Decode any supported format with Pillow, to 8-bit RGB or RGBA."""

import importlib
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile

from packline.core.errors import Reason, Rejected, UsageError, import_extra
from packline.imaging import jpeg, png
from packline.imaging.guards import check_pixels

_PLUGINS = {"WEBP": "WebP", "JPEG2000": "Jpeg2K"}
_WITHOUT_METADATA = {"JPEG": jpeg.without_metadata, "PNG": png.without_metadata}
# Pillow stretches 2-bit and 4-bit grey to 8 bits, but not the grey that stands for transparent.
_GREY_STRETCH = {"L;2": 85, "L;4": 17}


@dataclass(frozen=True, slots=True)
class Decoded:
    image: Image.Image  # RGB, or RGBA where the file has transparency
    orientation: int
    plain: bool  # the file is one 8-bit RGB picture that bare Pillow reads


def decode(data: bytes, kind: str, max_pixels: int) -> Decoded:
    """Decode the first frame. Metadata that Pillow can't parse is dropped rather than fatal."""
    try:
        return _decode(data, kind, max_pixels)
    except Rejected as rejected:
        if kind not in _WITHOUT_METADATA or rejected.reason is Reason.TOO_LARGE:
            raise
        bare = _WITHOUT_METADATA[kind](data)
        if bare == data:
            raise
    decoded = _decode(bare, kind, max_pixels)
    return Decoded(decoded.image, decoded.orientation, plain=False)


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
        _open(data, kind)
    except Exception:
        return False
    return True


def _open(data: bytes, kind: str) -> ImageFile.ImageFile:
    """Open with the one plugin for this format, so that no other (Ghostscript's, say) sees the bytes."""
    if kind == "HEIF":
        try:
            heif = import_extra("pillow_heif", "heic")
        except UsageError as error:
            raise Rejected(Reason.UNSUPPORTED, f"a HEIC image. {error}") from None
        opened: ImageFile.ImageFile = heif.HeifImageFile(io.BytesIO(data))
        return opened
    if kind not in Image.OPEN:
        importlib.import_module(f"PIL.{_PLUGINS.get(kind, kind.title())}ImagePlugin")
    factory, accept = Image.OPEN[kind]
    if accept and isinstance(missing := accept(data[:16]), str):
        raise Rejected(Reason.UNSUPPORTED, missing)
    return factory(io.BytesIO(data), "")


def _decode(data: bytes, kind: str, max_pixels: int) -> Decoded:
    try:
        image = _open(data, kind)
        check_pixels(*image.size, max_pixels)
        layout = str(image.tile[0].args) if kind == "PNG" and image.tile else ""
        image.load()
        animated = kind in ("PNG", "WEBP") and getattr(image, "is_animated", False)
        plain = image.mode == "RGB" and not (animated or "16" in layout or image.has_transparency_data)
        # Pillow and libheif turn these two upright as they load.
        orientation = 1 if kind in ("TIFF", "HEIF") else orientation_in(image.info)
        return Decoded(_to_rgb(image, layout, data), orientation, plain)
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


def _to_rgb(image: Image.Image, layout: str, data: bytes) -> Image.Image:
    clear = image.info.get("transparency")
    opaque = None
    if clear is not None and layout in _GREY_STRETCH:
        opaque = np.asarray(image) != clear * _GREY_STRETCH[layout]
    elif clear is not None and layout == "I;16B":
        opaque = np.asarray(image) != clear
    elif clear is not None and layout == "RGB;16B":
        opaque = (np.asarray(image).astype(np.uint16) << 8 | _low_bytes(data) != clear).any(axis=2)

    if image.mode[0] in "IF":
        image = _to_8_bits(image)
    if opaque is not None:
        image.info.pop("transparency", None)
        return Image.merge("RGBA", (*image.convert("RGB").split(), Image.fromarray(opaque).convert("L")))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _low_bytes(data: bytes) -> np.ndarray[Any, Any]:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one."""
    image = _open(data, "PNG")
    image.tile = [tile._replace(args="RGB;16L") for tile in image.tile]
    return np.asarray(image)


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow's own conversion clips to white."""
    values = np.asarray(image)
    bits = 12 if getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample) == (12,) else 16
    top = 1 if image.mode == "F" else 2**bits - 1
    if not (values.min() >= 0 and values.max() <= top):
        raise Rejected(Reason.UNSUPPORTED, f"its samples are not all between 0 and {top}: scale them first")
    scaled = np.rint(values * 255) if image.mode == "F" else values >> (bits - 8)
    return Image.fromarray(scaled.astype(np.uint8))
