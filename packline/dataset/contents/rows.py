"""The records of any store, as the rows of an index."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from packline.core.errors import DataError
from packline.core.schema import Schema
from packline.dataset.hashing import hash_images
from packline.dataset.index import IndexRow, SourceInfo
from packline.dataset.local_copies import copy_indexes
from packline.dataset.locating import locate
from packline.dataset.records import Records, dump_fields
from packline.dataset.stores import FoundStores, IndexedStore, StoreRef
from packline.storage.urls import is_url

_opened: dict[tuple[str, str], "StoreRows"] = {}


def open_cached(store: StoreRef, version: str) -> "StoreRows":
    """For a worker that is called many times. It lets go of the stores of any other version."""
    for key in [key for key in _opened if key[0] != version]:
        del _opened[key]
    if (version, store.name) not in _opened:
        _opened[version, store.name] = StoreRows(store)
    return _opened[version, store.name]


def locate_indexes(path: str | os.PathLike[str]) -> FoundStores:
    """Of an output at a URL, the stores are fetched only if the indexes do not tell enough."""
    return locate((is_url(path) and copy_indexes(str(path))) or path)


class StoreRows:
    """The store itself is opened only for what its index lacks."""

    def __init__(self, store: StoreRef) -> None:
        self.store = store
        self.entry = store.entry if isinstance(store, IndexedStore) else None
        self.index = store.open_index() if isinstance(store, IndexedStore) else None

    @cached_property
    def records(self) -> Records:
        return Records(self.store)

    @cached_property
    def count(self) -> int:
        return self.entry.records if self.entry else self.records.count

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.entry.schema, self.entry.skeletons) if self.entry else self.records.schema

    def __iter__(self) -> Iterator[IndexRow]:
        return self.between(0, self.count)

    def between(self, start: int, stop: int) -> Iterator[IndexRow]:
        return self.index.between(start, stop) if self.index else map(self.at, range(start, stop))

    def at(self, position: int) -> IndexRow:
        if self.index:
            return self.index.at(position)
        fields = {"id": position}
        with suppress(DataError):  # its picture shows that it is damaged
            fields = self.records.details(position)
        item = position, dump_fields(fields.pop("id")), "", dump_fields(fields)
        return IndexRow(*item, position, None, None, None, None, 0, None, **SourceInfo()._asdict())

    def find_image_hash(self, row: IndexRow) -> str:
        if row.image_hash:
            return row.image_hash
        sizes = range(len(self.records.format.sizes))
        return hash_images(self.records.image(row.position or 0, size) for size in sizes)
