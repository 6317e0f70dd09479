"""Deep images, which have more than 8 bits a sample: their true samples, and the way down to 8 bits."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from packline.core.errors import Reason, Rejected

Samples = NDArray[Any]

_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_JPEG2000_START, _JPEG2000_DEPTH = b"\xff\x4f\xff\x51", 42
# Samples that leave their top two bits unused stay under this level.
_DARK_BELOW = 64


def layout_of(image: ImageFile.ImageFile) -> str:
    """Pillow's name for the way that a file packs its samples, such as RGB;16B. It is gone after loading."""
    arguments = image.tile[0].args if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


class Depth:
    """Looks at an image before it is loaded. `reopen` gives another such image of the same data."""

    def __init__(
        self, image: ImageFile.ImageFile, data: bytes, reopen: Callable[[], ImageFile.ImageFile]
    ) -> None:
        self._image, self._data, self._reopen = image, data, reopen
        self._layout, self._tiles = layout_of(image), list(image.tile)
        self._tags = getattr(image, "tag_v2", {})
        self._is_grey = image.mode[0] in "IF"
        # What Pillow multiplies grey samples by, to fill 16 bits.
        self._stretch = 1.0
        self.is_deep = self._is_grey or (image.format in ("PNG", "TIFF") and ";16" in self._layout)
        if image.format == "PPM" and isinstance(arguments := self._tiles[0].args, tuple):
            self._stretch, self.is_deep = 65535 / arguments[-1], arguments[-1] > 255
        elif image.format == "JPEG2000":
            bits = 1 + (data[data.index(_JPEG2000_START) + _JPEG2000_DEPTH] & 0x7F)
            self._stretch, self.is_deep = 2.0 ** (16 - bits), bits > 8

    def samples(self) -> Samples | None:
        """Of the loaded image, as its file has them, without alpha. None where Pillow has only their top 8 bits."""
        image = self._image
        if self._is_grey:
            values = np.asarray(image)
            if self._layout == "I;32N" and self._tags.get(ExifTags.Base.SampleFormat, (1,))[0] == 1:
                return values.view(np.uint32)
            return values if self._stretch == 1 else np.rint(values / np.float32(self._stretch))
        if image.format == "PPM" and self._data.startswith(b"P6"):
            shape = image.height, image.width, 3
            return np.frombuffer(self._data, ">u2", np.prod(shape), self._tiles[0].offset).reshape(shape)
        low = self._low_bytes()
        return None if low is None else np.asarray(image)[..., :3].astype(np.uint16) << 8 | low

    def _low_bytes(self) -> Samples | None:
        """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one."""
        in_planes = self._tags.get(ExifTags.Base.PlanarConfiguration) == 2
        if not self._layout.startswith(("RGB;16", "RGBA;16", "RGBX;16", "LA;16", "R;16")) or (
            in_planes and self._tiles[0].codec_name == "libtiff"  # which is not told the layout
        ):
            return None
        again = self._reopen()
        if self._layout == "LA;16B":
            again.tile = [tile._replace(args="RGBA") for tile in again.tile]
            return np.asarray(again)[..., 1:2]
        again.tile = [tile._replace(args=_in_other_byte_order(tile.args)) for tile in again.tile]
        return np.asarray(again)[..., :3]

    def to_8_bits(self, ends: tuple[float, float] | None) -> Image.Image:
        """The loaded image, with the samples at `ends` as 0 and 255, or else those at the ends of its type."""
        image = self._image
        if ends is None and not self._is_grey:
            return image
        levels = self._by_type() if ends is None else self._between(*ends)
        if self._tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # white is zero
            levels = 255 - levels
        result = Image.fromarray(levels)
        if image.mode == "RGBA":
            result.putalpha(image.getchannel("A"))
        return result

    def _by_type(self) -> Samples:
        """Pillow's own conversion would clip deep grey to white."""
        values, is_float = np.asarray(self._image), self._image.mode == "F"
        bits = 12 if self._tags.get(ExifTags.Base.BitsPerSample) == (12,) else 16
        top = 1 if is_float else 2**bits - 1
        if not (values.min() >= 0 and values.max() <= top):
            raise Rejected(
                Reason.UNSUPPORTED, f"its samples are not all between 0 and {top}: set image.range"
            )
        return np.asarray(np.rint(values * 255) if is_float else values >> (bits - 8), np.uint8)

    def _between(self, low: float, high: float) -> Samples:
        if (samples := self.samples()) is None:
            raise Rejected(
                Reason.UNSUPPORTED,
                f"image.range needs all its bits, and Pillow reads 8 of this kind of {self._image.format}: "
                "convert it to a 16-bit PNG",
            )
        scaled = np.subtract(samples, low, dtype=np.float64)
        scaled *= 255 / (high - low)
        np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled)
        levels: Samples = np.rint(scaled, out=scaled).astype(np.uint8)
        return levels

    def find_peak(self) -> float:
        """Return the highest sample. The highest of its type is passed over, since it often means no data."""
        samples = self.samples()
        samples = np.asarray(self._image, np.int32) * 256 + 255 if samples is None else samples
        return float(samples.max(initial=0, where=samples != (1 if self._image.mode == "F" else 65535)))

    def is_dark(self, result: Image.Image) -> bool:
        """Whether all of the picture is in the darkest levels. White is passed over: it often means no data."""
        counts = np.reshape(result.histogram(), (-1, 256))[:3].sum(axis=0)
        if self._tags.get(ExifTags.Base.PhotometricInterpretation) == 0:
            counts = counts[::-1]
        if counts[_DARK_BELOW:255].any():
            return False
        if counts[1:_DARK_BELOW].any():
            return True
        # It may truly be black.
        samples, black = self.samples(), np.asarray(result) == 0
        return samples is None or bool(samples[black if self._is_grey else black[..., :3]].any())


def _in_other_byte_order(arguments: Any) -> Any:
    if isinstance(arguments, tuple):
        return _in_other_byte_order(arguments[0]), *arguments[1:]
    return arguments[:-1] + _OTHER_BYTE_ORDER[arguments[-1]]
