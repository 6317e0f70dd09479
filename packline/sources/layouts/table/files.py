"""Open a table, whichever kind of file holds it."""

import json
import re
from collections.abc import Iterator
from functools import partial

from packline.core.errors import UsageError
from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.table.lists import is_list, read_list
from packline.sources.layouts.table.options import TextTableOptions
from packline.sources.layouts.table.rows import Row, Table, read_csv, read_objects
from packline.sources.lines import TextFile, bad_line, read_json_objects
from packline.sources.probe import read_head
from packline.storage.trees.base import suffix_of

_ARRAY_START = re.compile(rb"[^{]*\[")


def open_table(dataset: DatasetBuilder, path: str, options: TextTableOptions) -> Table:
    settings, suffix = dataset.settings, suffix_of(path)
    if not (found := dataset.tree.file(path)).size and not found.problem:
        raise UsageError(f"{path} is empty: write the table again.")
    file = TextFile(partial(dataset.tree.open, path), path, settings.encoding, settings.max_bytes)
    if suffix == "parquet":
        return read_objects(path, partial(_read_parquet, dataset, path), options)
    if suffix == "json" and _ARRAY_START.match(read_head(dataset.tree, path)):
        return read_objects(path, partial(_read_array, dataset, path), options)
    if suffix in ("json", "jsonl", "ndjson"):
        return read_objects(path, partial(read_json_objects, file), options)
    return read_list(file) if is_list(file, options) else read_csv(file, options)


def _read_array(dataset: DatasetBuilder, path: str) -> Iterator[Row]:
    from packline.sources.json_stream import entries_of

    with dataset.open_text(path) as text:
        for number, entry in enumerate(entries_of(text, path), 1):
            yield number, entry if isinstance(entry, dict) else bad_line(path, number, "is not a JSON object")


def _read_parquet(dataset: DatasetBuilder, path: str) -> Iterator[Row]:
    from packline.sources.layouts.parquet.row_groups import open_parquet

    with open_parquet(dataset.tree, path) as file:
        rows = (row for batch in file.iter_batches(256) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield number, json.loads(json.dumps(row, default=str), parse_constant=lambda _: None)
