"""A store as a source, whoever wrote it, so that any format converts to another."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from packline.core.errors import DataError, Reason, Rejected
from packline.core.items import (
    ArrayLayout,
    FieldDeclaration,
    Item,
    ItemWarning,
    ListingEntry,
    SkippedFile,
    SourceWarning,
    Text,
)
from packline.core.recipe.source import SourceSettings
from packline.core.recipe.values import Size
from packline.dataset.hashing import checksum
from packline.dataset.index import Index, IndexRow
from packline.dataset.locating import is_store, locate
from packline.dataset.records import Records, dump_fields, find_size_index
from packline.dataset.stores import FoundStores, PublishedStores, StoreRef
from packline.formats.shard_names import skips_numbers
from packline.formats.sharded import ShardReader
from packline.sources.base import Confidence, Layout, LayoutOptions, Match
from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.store import tf_objects
from packline.sources.probe import SourceProbe
from packline.sources.unused_files import list_unused
from packline.storage.scratch import open_scratch, to_blob
from packline.storage.trees.base import Skip
from packline.storage.trees.roots import folder_tree


class StoreLayout(Layout):
    class Options(LayoutOptions):
        size: Size | None = None

    needs_local_copy = True
    path: Path

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        self._open: dict[str, Records] = {}

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        is_found = probe.store_path and is_store(probe.store_path)
        return Match(Confidence.STORE, "it holds a store") if is_found else None

    @cached_property
    def found(self) -> FoundStores:
        return locate(self.path)

    @cached_property
    def _stores(self) -> dict[str, StoreRef]:
        """An output of packline's gives one store for each split, since two would hold the same items."""
        stores = self.found.stores
        if isinstance(self.found, PublishedStores):
            companions_first = sorted(stores, key=lambda one: not one.is_companion)
            stores = list({store.split: store for store in companions_first}.values())
        with_others = {store.split for store in stores if not store.is_companion}
        by_name: dict[str, StoreRef] = {}
        for number, store in enumerate(
            one for one in stores if not (one.is_companion and one.split in with_others)
        ):
            by_name[f"{store.name}:{number}" if store.name in by_name else store.name] = (
                store.without_damaged_index()
            )
        return by_name

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        for name, store in self._stores.items():
            split = store.split or (store.name if len(self._stores) > 1 else None)
            if split is not None:
                split = re.sub(r"[^a-z0-9_-]", "_", split.lower()).lstrip("_-") or None
            records = Records(store)
            layout = records.format.array_layout()
            if layout is not None:
                yield ArrayLayout(layout)
            classes = dict(map(tuple, records.entry.classes)) if records.entry else {}
            yield FieldDeclaration(records.schema.declared_types(), classes, records.schema.skeletons)
            if records.index:
                items, texts = self._from_index(name, records, records.index), records.index.texts
            else:
                items = self._from_store(name, records, with_fields=layout is None)
                texts = records.format.texts
            with open_scratch("CREATE TABLE ids (id BLOB PRIMARY KEY) WITHOUT ROWID") as seen:
                for item in items:
                    if tf_objects.has_objects(item, records.schema):
                        tf_objects.read_objects(dataset, item)
                    self._adapt(item, records, split)
                    yield from () if records.index else _make_id_unique(item, records, seen)
                    yield item
            yield from (Text(split, text.id, text.text, text.image_ids) for text in texts())
            yield from () if records.index else _list_skipped(records)
        if self.path.is_dir() and not isinstance(self.found, PublishedStores):
            yield from self._list_other_files(dataset.skip)

    def _list_other_files(self, skip: Skip) -> Iterator[ListingEntry]:
        files: set[str] = set()
        folders: set[Path] = set()
        for store in self.found.stores:
            within = "".join(f"{part}/" for part in store.path.relative_to(self.path).parts)
            if "files" in store.options:
                files |= {
                    within + name for name in (*store.options["files"], "layout.pkl", "label_map.pbtxt")
                }
            else:
                inner = [""] if store.options.get("alone") else store.options.get("folders", [""])
                folders |= {store.path / name for name in inner}
        if self.path not in folders:
            tree, advice = folder_tree(self.path, skip | folders), "give their folder as the source"
            why = "Images beside the stores are left out"
            rest = list_unused(tree, lambda path: path in files or path.endswith("-lock"), why, advice)
            yield from (one for one in rest if isinstance(one, SkippedFile))

    def _adapt(self, item: Item, records: Records, split: str | None) -> None:
        """Take the objects of the size that is read, and give each augmented copy an id of its own."""
        size = records.format.sizes[find_size_index(records.store, self.options.size)]
        item.split, item.fields = split, records.schema.for_size(dict(item.fields), size)
        copy = item.fields.get("copy")
        if type(copy) is int and copy and (not records.entry or records.entry.recipe.get("augment")):
            item.id = f"{item.id}#{copy}"

    def _from_index(self, name: str, records: Records, index: Index) -> Iterator[Item]:
        size = find_size_index(records.store, self.options.size)
        for row in index.between(0, records.count):
            yield Item(
                id=json.loads(row.id),
                location=[name, row.position],
                fingerprint=_fingerprint(records, row, size),
                # An upgraded index has no lengths, and arrays have no width either.
                size=row.length or row.width * row.height // 4 or _stored_size(records, row, size),
                fields=json.loads(row.fields),
            )

    def _from_store(self, name: str, records: Records, *, with_fields: bool) -> Iterator[Item]:
        size = find_size_index(records.store, self.options.size)
        for position in range(records.count):
            item = Item(id=position, location=[name, position])
            try:
                fields = json.loads(dump_fields(records.format.details(position)))
                item.id = fields.pop("id") if isinstance(fields["id"], str | int) else position
                image = records.image(position, size)
                item.fingerprint, item.size = checksum(image).hex(), len(image)
                item.fields = {key: value for key, value in fields.items() if with_fields and key != "id"}
            except DataError as error:
                item.problem = Rejected(Reason.CORRUPT, str(error))
            yield item

    def read(self, location: Any, fingerprint: str) -> bytes:
        name, position = location
        try:
            if name not in self._open:
                self._open[name] = Records(self._stores[name])
            records = self._open[name]
            size = find_size_index(records.store, self.options.size)
            image = records.image(position, size)
            found = (
                _fingerprint(records, records.index.at(position), size)
                if records.index
                else checksum(image).hex()
            )
        except DataError as error:
            raise Rejected(Reason.UNREADABLE, str(error)) from None
        if found != fingerprint:
            raise Rejected(Reason.MISSING, "the store changed after it was listed")
        return image


def _make_id_unique(item: Item, records: Records, seen: sqlite3.Connection) -> Iterator[ItemWarning]:
    """Many writers count each shard's samples from 0."""
    if not seen.execute("INSERT OR IGNORE INTO ids VALUES (?)", (to_blob(str(item.id)),)).rowcount:
        item.id = f"{records.format.keys_at(item.location[1])[0]}/{item.id}"
        yield ItemWarning(
            item.id, "Samples repeat an earlier one's key", "each has its place put before its id"
        )


def _fingerprint(records: Records, row: IndexRow, size: int) -> str:
    return "".join(own.hex() for _, own in records.format.select_size(row.entries(), size))


def _stored_size(records: Records, row: IndexRow, size: int) -> int:
    with suppress(DataError):
        return len(records.format.fetch(row.entries()[size][0]))
    return 0


def _list_skipped(records: Records) -> Iterator[ListingEntry]:
    with suppress(DataError):  # each damaged record is a reject already
        yield from records.format.list_skipped()
    if isinstance(records.format, ShardReader):
        if lost := list(records.format.lost_shards()):
            why = "Going by the others' numbers, shards are lost"
            yield ItemWarning(lost[0], why, "restore them if they should be there", len(lost))
        elif after := skips_numbers(records.format.container.shards()):
            yield SourceWarning(f"The shards' numbers have a gap before {after}: check that none is lost.")
