"""One record for each image, where a table has a row for each caption or for each box."""

import itertools
import json
import pickle
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from packline.core.items import Item, ListingEntry
from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.table.boxes import BoxColumns, Rows
from packline.sources.layouts.table.object_lists import read_object_lists
from packline.sources.layouts.table.rows import CAPTION_COLUMNS, CONVERSATION_COLUMNS
from packline.storage.scratch import open_scratch

_SCHEMA = "CREATE TABLE rows (line INTEGER PRIMARY KEY, image TEXT, item BLOB)"
_GROUPED = """SELECT first, line, item FROM (SELECT line, min(line) OVER (PARTITION BY image) AS first FROM rows)
    JOIN rows USING (line) ORDER BY first, line"""


def merge_rows(
    dataset: DatasetBuilder,
    items: Iterable[tuple[int, Item]],
    columns: Collection[str],
    name: str,
    box_format: str | None,
) -> Iterator[ListingEntry]:
    boxes = BoxColumns.find(columns, name, box_format)
    classes = dataset.settings.classes or ()
    if dataset.settings.is_current and any(column in columns for column in CONVERSATION_COLUMNS):
        yield from read_object_lists(dataset, _number_repeats(items), columns, name, box_format, classes)
        return
    if not boxes and not any(column in columns for column in CAPTION_COLUMNS):
        yield from read_object_lists(dataset, items, columns, name, box_format, classes)
        return
    with open_scratch(_SCHEMA) as database:
        for line, item in items:
            # With a row for each box, an id may well be the box's.
            image = json.dumps([item.split, item.location, None if boxes and item.location else item.id])
            # The table is this process's own, so nobody else's pickle is ever loaded.
            database.execute("INSERT INTO rows VALUES (?, ?, ?)", (line, image, pickle.dumps(item)))

        def groups() -> Iterator[Rows]:
            for _, rows in itertools.groupby(database.execute(_GROUPED), lambda row: row[0]):
                yield [(line, pickle.loads(item)) for _, line, item in rows]

        if boxes:
            yield from boxes.read_items(dataset, groups)
        else:
            items = (one for rows in groups() for one in _merge_captions(rows))
            yield from read_object_lists(dataset, items, columns, name, box_format, classes)


def _number_repeats(items: Iterable[tuple[int, Item]]) -> Iterator[tuple[int, Item]]:
    """Each conversation is a record, so the later ones of an id become `7#1`, `7#2` and so on."""
    count = "INSERT INTO ids VALUES (?, 0) ON CONFLICT DO UPDATE SET repeats = repeats + 1 RETURNING repeats"
    with open_scratch("CREATE TABLE ids (id TEXT PRIMARY KEY, repeats INTEGER) WITHOUT ROWID") as database:
        for line, item in items:
            if repeats := database.execute(count, (json.dumps(item.id),)).fetchall()[0][0]:
                item.id = f"{item.id}#{repeats}"
            yield line, item


def _merge_captions(rows: Rows) -> Rows:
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
