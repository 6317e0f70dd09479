"""Every record's id, split, source file and fields, as an Arrow table."""

import itertools
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from packline.core.schema import AT_SIZE
from packline.dataset.contents.rows import StoreRows, locate_indexes
from packline.formats.hub.columns import Kind, convert_value, fill_unknown, kind_of, merge_kinds
from packline.formats.hub.parquet_shards import arrow_type

_BATCH = 10_000
_OWN_COLUMNS = ("id", "split", "source_file")


def _list_records(splits: Mapping[str, StoreRows]) -> Iterator[dict[str, Any]]:
    for split, rows in splits.items():
        for row in rows:
            record = {"id": json.loads(row.id), "split": split, "source_file": row.name_source_file()}
            for name, value in json.loads(row.fields).items():
                if name != AT_SIZE or not rows.schema.boxes:
                    record[f"field_{name}" if name in _OWN_COLUMNS else name] = value
            yield record


def read_table(path: str | os.PathLike[str]) -> pa.Table:
    """Two passes, since a column's type has to fit all its values. One that no type fits holds JSON text."""
    splits = {split: StoreRows(store) for split, store in locate_indexes(path).by_split().items()}
    kinds: dict[str, Kind] = dict.fromkeys(_OWN_COLUMNS)
    for record in _list_records(splits):
        for name, value in record.items():
            kinds[name] = merge_kinds(kinds.get(name), kind_of(value, is_nested=True))
    kinds = {name: fill_unknown(kind, "string") for name, kind in kinds.items()}
    kinds["id"] = "int64" if kinds["id"] == "int64" else "string"
    schema = pa.schema([(name, arrow_type(kind)) for name, kind in kinds.items()])

    def convert(record: dict[str, Any]) -> dict[str, Any]:
        record["id"] = record["id"] if kinds["id"] == "int64" else str(record["id"])
        return {name: convert_value(value, kinds[name]) for name, value in record.items()}

    records, batches = map(convert, _list_records(splits)), []
    while batch := list(itertools.islice(records, _BATCH)):
        batches.append(pa.RecordBatch.from_pylist(batch, schema))
    return pa.Table.from_batches(batches, schema)
