"""Hugging Face's Parquet: `data/<split>-00000-of-00003.parquet`, and a card."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from packline.core.bundles import join_bundle, split_bundle, unpack_members
from packline.core.items import Record
from packline.formats.base import Contents, Format, FormatCapabilities, Link, Options, PublishedStore, Shared
from packline.formats.containers.base import Entry
from packline.formats.containers.shards import ShardContainer, ShardFormat
from packline.formats.hub.columns import card_of, choose_columns, fields_of, hub_split, row_of
from packline.formats.sharded import ShardReader, ShardWriter

# Arrow is imported only where it is used, since finding any store loads this module.


class ParquetReader(ShardReader):
    def open_container(self) -> ShardContainer:
        from packline.formats.hub.parquet_shards import ParquetShardFormat, ParquetShards

        return ParquetShards(self.path, ParquetShardFormat(self.options))

    def image(self, value: bytes) -> bytes:
        members = unpack_members(value)
        return join_bundle(
            members.get("image", b""), {name: members[name] for name in self.parts if name in members}
        )

    def details(self, position: int) -> dict[str, Any]:
        from packline.formats.hub.parquet_shards import ROW

        return fields_of(
            json.loads(unpack_members(self.fetch(self.keys_at(position)[0]))[ROW]), self.options["columns"]
        )


class ParquetWriter(ShardWriter):
    capabilities = FormatCapabilities(
        keeps_unsized=True,
        holds_parts=True,
        shuffles_train=True,
        shared_folder="data",
        output_keys=frozenset({"shard_records"}),
    )

    @cached_property
    def framing(self) -> ShardFormat:  # type: ignore[override]
        from packline.formats.hub.parquet_shards import ParquetShardFormat

        return ParquetShardFormat(self.options)

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
        return choose_columns(contents) | {
            "name": contents.split,
            "shard_records": contents.recipe.output.shard_records,
            "types": contents.schema.declared_types(),
            "skeletons": contents.schema.skeletons,
        }

    def entries(self, position: int, record: Record) -> list[Entry]:
        from packline.formats.hub.parquet_shards import value_of

        image, parts = split_bundle(record.images[0])
        pictures = {"image": image} | {
            name: parts[name] for name in self.options.get("parts", ()) if name in parts
        }
        return [
            (str(position), value_of(row_of(record.id, record.fields, self.options["columns"]), pictures))
        ]

    @classmethod
    def shared_files(cls, stores: Sequence[PublishedStore]) -> Mapping[str, Shared]:
        stores = [store for store in stores if store.shards]
        links: dict[str, Shared] = {
            f"data/{hub_split(store.split)}-{number:05}-of-{store.shards:05}.parquet": Link(
                f"{store.place}/{store.split}-{number:05}.parquet", is_file=True
            )
            for store in stores
            for number in range(store.shards)
        }
        return links | {
            "README.md": card_of(stores, [f"data/{hub_split(store.split)}-*" for store in stores])
        }

    def owns(self, name: str) -> bool:
        return bool(re.fullmatch(rf"{re.escape(self.options['name'])}-[0-9]{{5,}}\.parquet", name))

    def would_read(self, name: str) -> bool:
        return name.endswith(".parquet")


PARQUET = Format(ParquetReader, ParquetWriter)
