"""Hold the picture whose tiles a worker is on, so that it is decoded once."""

import dataclasses
import json
from typing import TYPE_CHECKING

from packline.core.errors import Rejected
from packline.core.pixel_settings import PartSettings, PixelSettings
from packline.core.tiles import TILE
from packline.dataset.hashing import content_hash, hash_tile
from packline.sources.listing import PlannedItem
from packline.workers.crash_marker import CrashMarker

if TYPE_CHECKING:
    from packline.imaging.render import Rendered
    from packline.imaging.tiles import TiledPicture


class TileCutter:
    def __init__(self, marker: CrashMarker, settings: PixelSettings, parts: PartSettings) -> None:
        self._marker, self._settings, self._parts = marker, settings, parts
        self._location = self._file_hash = ""
        self._picture: TiledPicture | Rejected | None = None

    def hash(self, item: PlannedItem, data: bytes) -> str:
        """Move on to this tile's picture, and return the tile's content hash."""
        if item.location != self._location:
            self._location, self._file_hash, self._picture = item.location, content_hash(data), None
        return hash_tile(self._file_hash, item.id)

    def render(self, item: PlannedItem, data: bytes) -> "Rendered":
        return self._decode(item, data).render_tile(json.loads(item.fields)[TILE])

    def save(self, item: PlannedItem, data: bytes) -> tuple[bytes, PixelSettings]:
        """Return the tile as a file, and the settings to pack that with."""
        picture = self._decode(item, data)
        return picture.save(json.loads(item.fields)[TILE]), picture.settings

    def _decode(self, item: PlannedItem, data: bytes) -> "TiledPicture":
        self._marker.end()
        from packline.imaging.tiles import TiledPicture

        self._marker.begin(item.rank)
        try:
            self._picture = self._picture or TiledPicture(data, self._settings, self._parts)
        except Rejected as problem:
            self._picture = problem
        if isinstance(self._picture, Rejected):
            raise self._picture
        return self._picture

    def add_findings(self, tile: "Rendered") -> "Rendered":
        """Add what decoding the whole picture found out."""
        assert self._picture and not isinstance(self._picture, Rejected)
        return dataclasses.replace(
            tile, findings=tile.findings | self._picture.findings, peak=self._picture.peak
        )
