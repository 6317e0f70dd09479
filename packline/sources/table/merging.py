"""One record for each image, where a table has a row for each caption or for each box."""

import itertools
import json
import pickle
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from packline.core.items import Item, ListingEntry
from packline.core.recipe.source import SourceSettings
from packline.sources.table.boxes import BoxColumns, with_box_lists
from packline.sources.table.rows import CAPTION_COLUMNS
from packline.storage.scratch import scratch

Rows = list[tuple[int, Item]]

_SCHEMA = "CREATE TABLE rows (line INTEGER PRIMARY KEY, image TEXT, item BLOB)"
_GROUPED = """SELECT first, line, item FROM (SELECT line, min(line) OVER (PARTITION BY image) AS first FROM rows)
    JOIN rows USING (line) ORDER BY first, line"""


def merged(
    items: Iterable[tuple[int, Item]], columns: Collection[str], name: str, settings: SourceSettings
) -> Iterator[ListingEntry]:
    boxes = BoxColumns.among(columns, name, settings)
    if not boxes and not any(column in columns for column in CAPTION_COLUMNS):
        yield from with_box_lists(items, columns, name, settings)
        return
    with scratch(_SCHEMA) as database:
        for line, item in items:
            # With a row for each box, an id may well be the box's.
            image = json.dumps([item.split, item.location, None if boxes and item.location else item.id])
            # The table is this process's own, so nobody else's pickle is ever loaded.
            database.execute("INSERT INTO rows VALUES (?, ?, ?)", (line, image, pickle.dumps(item)))

        def groups() -> Iterator[Rows]:
            for _, rows in itertools.groupby(database.execute(_GROUPED), lambda row: row[0]):
                yield [(line, pickle.loads(item)) for _, line, item in rows]

        if boxes:
            yield from boxes.items(groups)
        else:
            yield from with_box_lists(
                (one for rows in groups() for one in _by_captions(rows)), columns, name, settings
            )


def _by_captions(rows: Rows) -> Rows:
    """Rows that repeat each other, or that differ in their label, are left to be rejected as one id twice."""
    line, first = rows[0]
    if len(rows) == 1 or any(item.problem for _, item in rows):
        return rows
    keys = dict.fromkeys(key for _, item in rows for key in item.fields)
    values: dict[str, list[Any]] = {key: [item.fields.get(key) for _, item in rows] for key in keys}
    varying = [key for key, own in values.items() if own.count(own[0]) < len(own)]
    if "captions" not in varying or "label" in varying or "class" in varying:
        return rows
    lists = {key: values[key] for key in varying if key not in CAPTION_COLUMNS}
    first.fields = {**first.fields, **lists, "captions": list(itertools.chain(*values["captions"]))}
    return [(line, first)]
