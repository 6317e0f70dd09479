"""Hugging Face's Parquet: `data/<split>-00000-of-00003.parquet`, and a card."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from packline.core.bundles import join_bundle, split_bundle, unpack_members
from packline.core.items import Record
from packline.formats.base import Contents, Format, FormatCapabilities, Options
from packline.formats.containers.base import Entry
from packline.formats.containers.shards import ShardContainer, ShardFormat
from packline.formats.hub.columns import choose_columns, from_row, hub_split, make_card, to_row
from packline.formats.sharded import ShardReader, ShardWriter
from packline.formats.shared import Link, PublishedStore, Shared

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

        return from_row(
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
    data_files = r".*\.parquet"

    @cached_property
    def shard_format(self) -> ShardFormat:  # type: ignore[override]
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
            (str(position), value_of(to_row(record.id, record.fields, self.options["columns"]), pictures))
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
            "README.md": make_card(stores, [f"data/{hub_split(store.split)}-*" for store in stores])
        }


PARQUET = Format(ParquetReader, ParquetWriter)
