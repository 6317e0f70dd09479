"""Stop at a table whose coordinates no field's type would move with the picture."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from packline.core.items import Item, ListingEntry
from packline.sources.builder import DatasetBuilder

_GEOMETRY = re.compile(
    r"(?i)(.*[_ ])?(x_?\d*|x_?m(in|ax)|b?box(es)?|points|keypoints|landmarks|polygons?|segmentation"
    r"|coordinates|rle|encoded_?pixels)"
)
_ITEMS_TO_PROBE = 1000


def refuse_unread_geometry(
    dataset: DatasetBuilder, entries: Iterable[ListingEntry], table: str
) -> Iterator[ListingEntry]:
    left = _ITEMS_TO_PROBE
    for one in entries:
        if isinstance(one, Item) and left and "boxes" not in one.fields:
            left -= 1
            if key := _find_geometry(one.fields):
                left = 0
                dataset.refuse_unread_labels(
                    f"The {key} of {table} looks like a place in the picture, in a form that is not known.",
                    "Convert the table to COCO, or to rows of xmin, ymin, xmax, ymax and class.",
                )
        yield one


def _find_geometry(value: Any) -> str | None:
    if isinstance(value, Mapping):
        own = (key for key, one in value.items() if _GEOMETRY.fullmatch(key) and re.search(r"\d", str(one)))
        return next(own, None) or _find_geometry(list(value.values()))
    return next(filter(None, map(_find_geometry, value)), None) if isinstance(value, list) else None
