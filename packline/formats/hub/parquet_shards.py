"""Parquet files as shards. A record's value is its row: each picture's bytes, and the other columns as JSON."""

import json
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, cast

import pyarrow as pa
import pyarrow.parquet as pq

from packline.core.bundles import pack_members, unpack_members
from packline.core.errors import DataError
from packline.formats.base import Options
from packline.formats.containers.shards import ShardCodec, ShardContainer, ShardFormat, split_key
from packline.formats.hub.columns import Kind
from packline.imaging.signatures import suffix_for

# As Hugging Face cuts images. A record is read with its whole group.
_GROUP_ROWS, _GROUP_BYTES = 100, 32 << 20
_PICTURE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_RUNS = pa.struct([("size", pa.list_(pa.int64())), ("counts", pa.list_(pa.int64()))])
ROW = ".row"
DAMAGE = (pa.ArrowException, OSError, UnicodeError)


def arrow_type(kind: Kind) -> Any:
    if isinstance(kind, list):
        return pa.list_(arrow_type(kind[0]))
    if isinstance(kind, dict):
        return pa.struct([(key, arrow_type(one)) for key, one in kind.items()])
    return _RUNS if kind == "runs" else pa.type_for_alias("string" if kind == "json" else kind)


def value_of(row: dict[str, Any], pictures: dict[str, bytes]) -> bytes:
    return pack_members({**pictures, ROW: json.dumps(row, sort_keys=True).encode()})


class ParquetShardFormat(ShardFormat):
    overhead = 0

    def __init__(self, options: Options) -> None:
        self._options, self.pictures = options, ["image", *options.get("parts", ())]

    @cached_property
    def schema(self) -> Any:
        options, names = self._options, [name for _, name in self._options["classes"]]
        label = {"names": names, "_type": "ClassLabel"}
        features: dict[str, Any] = {name: {"_type": "Image"} for name in self.pictures}
        for name in filter(options["columns"].__contains__, options["class_columns"]):
            is_list = isinstance(options["columns"][name], list)
            features[name] = {"feature": label, "_type": "Sequence"} if is_list else label
        own = {key: options[key] for key in ("columns", "classes", "types", "skeletons")}
        return pa.schema(
            [(name, _PICTURE) for name in self.pictures]
            + [(name, arrow_type(kind)) for name, kind in options["columns"].items()],
            {"huggingface": json.dumps({"info": {"features": features}}), "packline": json.dumps(own)},
        )

    def file_name(self, name: str, number: int) -> str:
        return f"{name}-{number:05}.parquet"

    def encoded_length(self, value: bytes) -> int:
        return len(value)

    def write(self, file: BinaryIO, first_position: int, values: Iterable[bytes]) -> None:
        with pq.ParquetWriter(file, self.schema, use_dictionary=False, write_statistics=False) as writer:
            for rows in self._groups(first_position, values):
                writer.write_table(pa.Table.from_pylist(rows, self.schema))

    def _groups(self, first_position: int, values: Iterable[bytes]) -> Iterator[list[dict[str, Any]]]:
        rows: list[dict[str, Any]] = []
        size = 0
        for position, value in enumerate(values, first_position):
            if rows and (len(rows) == _GROUP_ROWS or size + len(value) > _GROUP_BYTES):
                yield rows
                rows, size = [], 0
            members, size = unpack_members(value), size + len(value)
            rows.append(json.loads(members.pop(ROW)))
            for name, data in members.items():
                rows[-1][name] = {"bytes": data, "path": f"{position:08}{suffix_for(data)}"}
        yield rows


class ParquetShards(ShardContainer):
    def __init__(self, folder: Path, sizing: ParquetShardFormat) -> None:
        super().__init__(folder, cast(ShardCodec, sizing), lambda file: file.endswith(".parquet"), [])
        self._sizing = sizing
        self._footers: dict[str, tuple[Any, list[int]]] = {}
        self._group: tuple[str, int, Any] | None = None

    def _file(self, shard: str) -> BinaryIO:
        return os.fdopen(self._open(shard), "rb")

    def _offsets_of(self, shard: str) -> tuple[Sequence[int], bool]:
        if shard not in self._offsets and shard in self._files:
            try:
                with self._file(shard) as file:
                    footer = pq.read_metadata(file)
                schema, expected = footer.schema.to_arrow_schema(), self._sizing.schema
                is_sound = schema.equals(expected) and schema.metadata == expected.metadata
                ends = list(accumulate(footer.row_group(at).num_rows for at in range(footer.num_row_groups)))
            except DAMAGE:
                is_sound = False
            if is_sound and ends and ends[-1] == footer.num_rows:
                self._footers[shard], self._offsets[shard] = (footer, ends), (range(ends[-1] + 1), False)
        return self._offsets.get(shard, ([0], shard in self._files))

    def get(self, key: str) -> bytes | None:
        shard, number = split_key(key)
        if number is None or key not in self:
            return None
        footer, ends = self._footers[shard]
        group = bisect_right(ends, number)
        try:
            if not self._group or self._group[:2] != (shard, group):
                with self._file(shard) as file:
                    table = pq.ParquetFile(file, metadata=footer).read_row_group(group, use_threads=False)
                self._group = shard, group, table
            (row,) = self._group[2].slice(number - (ends[group - 1] if group else 0), 1).to_pylist()
            pictures = {name: own["bytes"] for name in self._sizing.pictures if (own := row.pop(name))}
            return value_of(row, pictures)
        except (*DAMAGE, ValueError, TypeError):
            raise DataError(f"{self._folder / shard} is damaged in row group {group}.") from None
