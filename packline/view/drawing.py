"""What the viewer shows of a record. It is read in a worker, since a garbled store can crash."""

import base64
import json
from collections.abc import Sequence
from typing import Any

from packline.core.messages import escape_unprintable, shorten_text
from packline.dataset.contents.rows import open_cached
from packline.dataset.stores import StoreRef
from packline.report.colours import ClassColours
from packline.report.findings import name_findings
from packline.report.thumbnails import Limits, draw_record, find_caption
from packline.workers.crash_marker import CrashMarker

# On a tile the boxes are in the pixels, and their names in the key under it.
_TILE, _LARGE = Limits(edge=320, bytes=60_000, boxes=0), Limits(edge=1400, bytes=2_000_000, boxes=300)
_LONGEST_VALUE = 5000


def describe_store(marker: CrashMarker, store: StoreRef, version: str) -> tuple[int, dict[str, str]]:
    """Return its count of records, and the types of their other pictures."""
    marker.begin_reading(store.path)
    rows = open_cached(store, version)
    return rows.count, rows.schema.parts


def describe_tiles(
    marker: CrashMarker, store: StoreRef, version: str, positions: Sequence[int]
) -> list[dict[str, Any]]:
    marker.begin_reading(store.path)
    rows, tiles = open_cached(store, version), []
    colours = ClassColours(rows.entry.classes if rows.entry else ())
    for row in map(rows.at, positions):
        fields = json.loads(row.fields)
        objects = dict.fromkeys(rows.schema.name_objects(fields))
        others = [name for name in dict.fromkeys(rows.schema.name_classes(fields)) if name not in objects]
        tiles.append(
            {
                "id": row.id,
                "name": escape_unprintable(row.name_source_file()),
                "label": shorten_text(", ".join(others)),
                "key": {shorten_text(name, 40): colours[name] for name in objects},
                "text": find_caption(fields),
                "findings": name_findings(row.flags),
            }
        )
    return tiles


def draw_tile(marker: CrashMarker, store: StoreRef, version: str, position: int) -> bytes | None:
    marker.begin_reading(f"Record {position} of {store.path}")
    source = draw_record(open_cached(store, version).records, position, _TILE).get("src")
    return source and base64.b64decode(source.partition(",")[2])


def describe_record(marker: CrashMarker, store: StoreRef, version: str, position: int) -> dict[str, Any]:
    marker.begin_reading(f"Record {position} of {store.path}")
    rows = open_cached(store, version)
    row = rows.at(position)
    fields = rows.schema.for_size(json.loads(row.fields), rows.records.format.sizes[-1])
    return {
        "id": row.id,
        "name": escape_unprintable(str(json.loads(row.id))),
        "file": escape_unprintable(row.name_source_file()),
        "original": (row.width, row.height),
        "findings": name_findings(row.flags),
        "picture": draw_record(rows.records, position, _LARGE),
        "fields": {escape_unprintable(name): _format_value(value) for name, value in fields.items()},
    }


def _format_value(value: Any) -> list[str]:
    """As lines: one for each of several texts, such as captions."""
    texts = (
        value
        if isinstance(value, list) and all(isinstance(one, str) and " " in one for one in value)
        else [value]
    )
    return [
        shorten_text(one if isinstance(one, str) else json.dumps(one, ensure_ascii=False), _LONGEST_VALUE)
        for one in texts[:100]
    ]
