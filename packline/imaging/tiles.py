"""Decode a picture and its parts once, and cut its tiles from them."""

import dataclasses
import io
from typing import cast

from PIL import Image

from packline.core.bundles import join_bundle, split_bundle
from packline.core.errors import Reason, Rejected
from packline.core.pixel_settings import Codec, PartSettings, PixelSettings
from packline.core.schema import FieldType
from packline.core.tiles import Tile
from packline.imaging import jpeg, render
from packline.imaging.decode import open_page, orientation_in, translate_decode_errors
from packline.imaging.exact import apply_orientation
from packline.imaging.geometry import Size, orient_size
from packline.imaging.guards import check_pixels, configure_pillow, reject_if_too_large
from packline.imaging.label_maps import LabelMap
from packline.imaging.parts import add_parts, check_proportions, guard_part, load_label_map
from packline.imaging.signatures import identify


def measure_picture(data: bytes, settings: PixelSettings) -> tuple[Size, int]:
    """Return the size that it is packed at, and its EXIF orientation, from its header. Raises Rejected."""
    kind = identify(data := split_bundle(data)[0])
    if kind == "JPEG":
        header = jpeg.read_header(data)
        size, orientation = (header.width, header.height), orientation_in(header.metadata)
    else:
        with (
            reject_if_too_large(),
            configure_pillow(kind, settings.max_pixels),
            translate_decode_errors(data, kind),
        ):
            image = open_page(data, kind, settings.page)
            check_pixels(*image.size, settings.max_pixels)
            if kind == "PNG" and b"eXIf" in data and "exif" not in image.info:  # it may follow the pixels
                image.load()
            size, orientation = image.size, 1 if kind in ("TIFF", "HEIF") else orientation_in(image.info)
    check_pixels(*size, settings.max_pixels)
    return orient_size(size, orientation if settings.orientation == "apply" else 1), orientation


class TiledPicture:
    def __init__(self, data: bytes, settings: PixelSettings, parts: PartSettings) -> None:
        """Raises Rejected."""
        image, given = split_bundle(data)
        unresized = dataclasses.replace(settings, mode="none", sizes=(), codec="raw")
        self._picture = render.load(image, unresized)
        self.findings, self.peak = self._picture.findings, self._picture.peak
        self._placement, kinds = self._picture.placements[0], {identify(image)}
        self._part_settings = parts
        self._parts: dict[str, LabelMap | render.Picture] = {}
        for name in (name for name in parts.types if name in given):
            with guard_part(name, given[name], settings):
                if parts.types[name] == FieldType.LABEL_MAP:
                    self._parts[name] = load_label_map(
                        given[name], self._placement, self._picture.orientation, settings, parts
                    )
                else:
                    self._parts[name] = photo = render.load(given[name], unresized)
                    check_proportions(photo.placements[0].original, self._placement.original)
                    kinds.add(identify(given[name]))
        codec = render.codec_for("JPEG" if kinds == {"JPEG"} else "PNG", settings)
        # What is left to do to a tile.
        self.settings = dataclasses.replace(settings, codec=cast(Codec, codec), range=None, page=0)

    def render_tile(self, tile: Tile) -> render.Rendered:
        rendered = render.render_pixels(self._cut_photo(self._picture, tile), self.settings)
        return add_parts(rendered, self._cut_parts(tile), self.settings, self._part_settings)

    def save(self, tile: Tile) -> bytes:
        """Return the tile as a source's file would hold it, for steps and augmentation."""
        return join_bundle(_save_losslessly(self._cut_photo(self._picture, tile)), self._cut_parts(tile))

    def _cut_parts(self, tile: Tile) -> dict[str, bytes]:
        x, y, width, height = tile
        return {
            name: LabelMap(part.values[y : y + height, x : x + width], part.palette).encode()
            if isinstance(part, LabelMap)
            else _save_losslessly(self._cut_photo(part, tile))
            for name, part in self._parts.items()
        }

    def _cut_photo(self, photo: render.Picture, tile: Tile) -> Image.Image:
        """Only the tile is turned upright, since a second copy of the picture may not fit in memory."""
        whole, (x, y, width, height) = photo.placements[0], tile
        if x + width > self._placement.original[0] or y + height > self._placement.original[1]:
            raise Rejected(Reason.MISSING, "its size has changed since it was listed")
        placement = dataclasses.replace(
            whole, scaled=self._placement.original, offset=(-x, -y), size=(width, height)
        )
        left, top, right, bottom = box = placement.kept_in_file
        size = max(1, round(right - left)), max(1, round(bottom - top))
        if all(edge == round(edge) for edge in box):
            image = photo.whole.crop(box)
        else:  # a second photo whose pixels do not line up with the tile
            image = photo.whole.resize(size, Image.Resampling.LANCZOS, box)
        return apply_orientation(image, whole.orientation)


def _save_losslessly(image: Image.Image) -> bytes:
    image.save(out := io.BytesIO(), "PPM" if image.mode == "RGB" else "TIFF")
    return out.getvalue()
