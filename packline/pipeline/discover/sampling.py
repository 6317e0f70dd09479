"""Look into a few of a source's pictures, for what a pack has to know before it starts."""

import json
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field

from packline.core.bundles import split_bundle
from packline.core.errors import Rejected
from packline.core.findings import Finding
from packline.core.pixel_settings import PixelSettings
from packline.core.recipe.source import ResolvedSource
from packline.pipeline.resize.item_reader import ItemReader
from packline.sources.listing import Listing, PlannedItem
from packline.workers.crash_marker import CrashMarker

_SAMPLE = 24
_MAY_BE_DEEP = " OR ".join(f"location LIKE '%.{suffix}%'" for suffix in ("png", "tif", "pgm", "ppm", "jp2"))


@dataclass
class PixelSample:
    # Of the label maps.
    values: set[int] = field(default_factory=set)
    has_colours: bool = False
    # The id and the highest sample of each deep image that is nearly black, and whether any other is not.
    dark: list[tuple[object, float]] = field(default_factory=list)
    has_bright: bool = False


def choose_sample(listing: Listing, *, only_deep: bool) -> list[PlannedItem]:
    """Choose items from all over the source."""
    step = 1 + sum(listing.metadata.own_splits.values()) // _SAMPLE
    sql = f"""SELECT rowid, 0, id, location, fingerprint, stamp, size, '', NULL, NULL FROM items
        WHERE rowid IN (SELECT value FROM json_each(?)) AND reason IS NULL AND ({_MAY_BE_DEEP if only_deep else 1})"""
    return [PlannedItem(*row) for row in listing.query(sql, json.dumps([*range(1, step * _SAMPLE, step)]))]


def sample_pixels(
    marker: CrashMarker,
    source: ResolvedSource,
    settings: PixelSettings,
    maps: Sequence[str],
    items: Sequence[PlannedItem],
) -> PixelSample:
    """In a worker. A picture that is bad is left for the resize stage, which says why."""
    sample = PixelSample()
    with closing(ItemReader(marker, source, source.work or "")) as reader:
        for item in (item for item in items if item.rank not in marker.suspect):
            with suppress(Rejected):
                image, parts = split_bundle(reader.read(item))
                for name in parts.keys() & maps:
                    _add_label_map(sample, parts[name], settings)
                _add_deep_image(sample, json.loads(item.id), image, settings)
    return sample


def _add_label_map(sample: PixelSample, data: bytes, settings: PixelSettings) -> None:
    import numpy as np

    from packline.imaging.label_maps import decode_label_map

    labels = decode_label_map(data, settings.max_pixels, settings.page)
    if labels.is_colour:
        sample.has_colours = True
    else:
        sample.values.update(np.unique(labels.to_indexes(None).values).tolist())


def _add_deep_image(sample: PixelSample, item_id: object, data: bytes, settings: PixelSettings) -> None:
    from packline.imaging.decode import open_page, translate_decode_errors
    from packline.imaging.depth import Depth
    from packline.imaging.render import render
    from packline.imaging.signatures import identify

    if settings.range or settings.codec == "copy" or (kind := identify(data)) == "JPEG":
        return
    with translate_decode_errors(data, kind):
        if not Depth(image := open_page(data, kind, settings.page), data, lambda: image).is_deep:
            return
    if (made := render(data, settings)).findings & Finding.DARK:
        sample.dark.append((item_id, made.peak))
    else:
        sample.has_bright = True
