"""The columns that the viewer filters by, as Arrow files. Workers write them, and the server maps them."""

import functools
import itertools
import json
import math
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from packline.core.bundles import split_bundle
from packline.core.errors import DataError, Rejected
from packline.core.schema import FieldType
from packline.dataset.contents.rows import StoreRows, open_cached
from packline.dataset.duplicates.groups import Duplicates, write_duplicates
from packline.dataset.index import IndexRow
from packline.dataset.stores import IndexedStore, StoreRef
from packline.workers.crash_marker import CrashMarker

_BATCH = 10_000
_CLASSES = pa.field("classes", pa.list_(pa.string()))
# `size` is the short edge of the original. `text` has the record's names and text fields, folded for searching.
RECORDS = pa.schema(
    [("id", pa.string()), ("size", pa.int32()), ("flags", pa.int32()), _CLASSES, ("text", pa.string())]
)
# What only decoding tells. Here `classes` are those of the label map.
MEASURES = pa.schema([("sharpness", pa.float32()), _CLASSES])
COPIES = pa.schema(
    [
        ("split", pa.string()),
        ("position", pa.int64()),
        ("group", pa.int64()),
        ("leaks", pa.bool_()),
        ("conflicts", pa.bool_()),
    ]
)


def to_text(text: str) -> str:
    """Arrow takes only UTF-8, and a file's name may be any bytes."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def fold_text(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", to_text(text)).casefold()


def read_columns(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(bytes(path))).read_all()


def _write_columns(path: Path, schema: pa.Schema, rows: Iterable[Sequence[Any]]) -> None:
    draft, rest = path.with_suffix(".draft"), iter(rows)
    with draft.open("wb") as file, pa.ipc.new_file(file, schema) as writer:
        while batch := list(itertools.islice(rest, _BATCH)):
            writer.write_batch(pa.record_batch(list(zip(*batch, strict=True)), schema))
    draft.replace(path)


def write_records(marker: CrashMarker, store: StoreRef, version: str, path: Path) -> None:
    marker.begin_reading(store.path)
    rows = open_cached(store, version)
    texts = [name for name, kind in rows.schema.types.items() if kind in (FieldType.TEXT, FieldType.JSON)]

    @functools.lru_cache(maxsize=1024)
    def read(text: str) -> tuple[list[str], str]:
        fields = json.loads(text)
        classes = [to_text(name) for name in dict.fromkeys(rows.schema.name_classes(fields))]
        return classes, "\n".join(_list_texts([fields.get(name) for name in texts]))

    def describe(row: IndexRow) -> tuple[Any, ...]:
        classes, text = read(row.fields)
        name = (
            f"{json.loads(row.id)}\n{row.name_source_file()}" if row.source_file else row.name_source_file()
        )
        size = min(row.width, row.height) or _find_stored_size(rows, row)
        return row.id, size, row.flags, classes, fold_text(f"{name}\n{text}")

    _write_columns(path, RECORDS, map(describe, rows))


def _list_texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _list_texts(inner)


def _read_picture(rows: StoreRows, row: IndexRow) -> bytes:
    return rows.records.image(row.position or 0, len(rows.records.format.sizes) - 1)


def _find_stored_size(rows: StoreRows, row: IndexRow) -> int:
    from packline.imaging.stored import shape_of

    with suppress(DataError, Rejected):
        return min(shape_of(split_bundle(_read_picture(rows, row))[0])[:2])
    return 0


def write_measures(marker: CrashMarker, store: StoreRef, version: str, span: range, path: Path) -> None:
    from packline.imaging.label_maps import decode_label_map
    from packline.imaging.sharpness import measure_sharpness
    from packline.report.colours import ClassColours
    from packline.report.overlays import name_map_value

    rows = open_cached(store, version)
    colours = ClassColours(rows.entry.classes if rows.entry else ())
    maps = [name for name, kind in rows.schema.parts.items() if kind == FieldType.LABEL_MAP][:1]

    def measure(row: IndexRow) -> tuple[float, list[str]]:
        if row.sharpness is not None and not maps:
            return row.sharpness, []
        if row.position not in marker.failed:
            marker.begin(row.position or 0)
            with suppress(DataError, Rejected):
                parts = split_bundle(value := _read_picture(rows, row))[1]
                each = [decode_label_map(parts[name], sys.maxsize).values for name in maps if name in parts]
                present = [value for one in each if one.ndim == 2 for value in np.unique(one).tolist()]
                return measure_sharpness(value), [to_text(name_map_value(one, colours)) for one in present]
        return math.nan, []

    _write_columns(path, MEASURES, map(measure, rows.between(span.start, span.stop)))


def write_copies(
    marker: CrashMarker, stores: Sequence[IndexedStore], of_pack: Path | None, path: Path
) -> None:
    """`of_pack` is where the last pack may have left the duplicates of these stores."""
    marker.begin_reading("The index")
    if not (of_pack and (found := Duplicates(of_pack)).is_whole()):
        write_duplicates(marker, stores, (found := Duplicates(path.with_suffix(".sqlite"))).path)
    rows = (
        (member.split, member.position, number, group.leaks, group.conflicts)
        for number, group in enumerate(found.groups(), 1)
        for member in group.members
        if member.position is not None
    )
    _write_columns(path, COPIES, rows)
