"""TIFF's many kinds: put right those that Pillow misreads, and name those that it cannot read."""

import io
import itertools
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from PIL import TiffImagePlugin
from PIL.ExifTags import Base as Tag

from packline.core.errors import Reason, Rejected
from packline.core.messages import format_count

_RGB, _IN_PLANES = 2, 2
_UNSPECIFIED, _PREVIEW_OR_MASK = 0, 0b101
_UNKNOWN_KINDS = ("unknown pixel mode", "Invalid value for samples per pixel", "unknown data organization")
_NUMBERS = {1: "unsigned", 2: "signed", 3: "floating-point", 5: "complex", 6: "complex"}
# Every build of Pillow has these, so a file that fails in one of them is damaged.
_USUAL_COMPRESSIONS = {1, 2, 3, 4, 5, 7, 8, 32773, 32946, 34925, 50000}
_COMPRESSIONS = {34712: "JPEG 2000", 34887: "LERC", 50001: "WebP", 50002: "JPEG XL", 52546: "JPEG XL"}
# libtiff hands over samples in this machine's byte order.
_NATIVE = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}


class TiffFile(TiffImagePlugin.TiffImageFile):
    has_other_bands = False

    def _setup(self) -> None:
        tags = self.tag_v2
        is_rgb = tags.get(Tag.PhotometricInterpretation) == _RGB
        if is_rgb and tags.get(Tag.SamplesPerPixel, 1) in range(4, 100) and not tags.get(Tag.ExtraSamples):
            # Pillow would take a fourth band for alpha, though it may as well be infrared.
            tags[Tag.ExtraSamples] = (_UNSPECIFIED,) * (tags[Tag.SamplesPerPixel] - 3)
        self.has_other_bands = _UNSPECIFIED in tags.get(Tag.ExtraSamples, ())
        super()._setup()
        if self.use_load_libtiff:
            self._read_as(lambda layout: _NATIVE.get(layout, layout))
        elif tags.get(Tag.PlanarConfiguration) == _IN_PLANES:
            self._check_planes()

    def _read_as(self, change: Any) -> None:
        tiles: list[Any] = self.tile
        self.tile = [tile._replace(args=(change(tile.args[0]), *tile.args[1:])) for tile in tiles]

    def _check_planes(self) -> None:
        """Pillow reads any uncompressed plane as plain bytes."""
        tags = self.tag_v2
        if tags.get(Tag.SamplesPerPixel, 1) > 1 and set(tags.get(Tag.BitsPerSample, ())) != {8}:
            raise _unsupported(tags, "in uncompressed planes")


def open_tiff(data: bytes) -> TiffFile:
    try:
        image = TiffFile(io.BytesIO(data))
    except SyntaxError as error:
        if str(error) in _UNKNOWN_KINDS or isinstance(error.__cause__, KeyError):
            _refuse_if_whole(data)
        raise
    if image.tag_v2.get(Tag.Compression, 1) not in _USUAL_COMPRESSIONS:
        try:
            TiffFile(io.BytesIO(data)).load()
        except OSError:
            _refuse_if_whole(data)
    return image


def seek_page(image: Any, page: int | None) -> None:
    """Go to that page, or with None make sure that there is only one. Previews and masks are no pages."""
    pages = [0]
    with suppress(EOFError):
        for number in itertools.count(1):
            if len(pages) > (page or 1):
                break
            with suppress(SyntaxError):  # a preview of a kind that Pillow lacks
                image.seek(number)
            if not image.tag_v2.get(Tag.NewSubfileType, 0) & _PREVIEW_OR_MASK:
                pages.append(number)
    if page is None and len(pages) > 1:
        raise Rejected(
            Reason.UNSUPPORTED, "it has several pages: set image.page to 0 to pack the first alone"
        )
    if (page or 0) >= len(pages):
        raise Rejected(Reason.UNSUPPORTED, f"it has no page {page}: image.page counts from 0")
    image.seek(pages[page or 0])


def _refuse_if_whole(data: bytes) -> None:
    """A file whose tags read, and whose strips are all there, is of a kind that Pillow lacks."""
    file = io.BytesIO(data)
    tags = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if 43 in data[2:4] else 8])
    file.seek(tags.next)
    tags.load(file)
    starts = tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets) or ()
    lengths = tags.get(Tag.StripByteCounts) or tags.get(Tag.TileByteCounts) or ()
    if starts and max(map(sum, zip(starts, lengths, strict=True))) <= len(data):
        compression = tags.get(Tag.Compression, 1)
        name = _COMPRESSIONS.get(compression, f"method {compression}")
        raise _unsupported(tags, "" if compression in _USUAL_COMPRESSIONS else f"compressed by {name}")


def _unsupported(tags: Mapping[int, Any], more: str) -> Rejected:
    bits, numbers = tags.get(Tag.BitsPerSample, (1,))[0], tags.get(Tag.SampleFormat, (1,))[0]
    bands = format_count(tags.get(Tag.SamplesPerPixel, 1), "band")
    kind = f"{bands} of {bits}-bit {_NUMBERS.get(numbers, 'unknown')} samples {more}".strip()
    return Rejected(Reason.UNSUPPORTED, f"Pillow cannot decode a TIFF with {kind}: convert it to PNG")
