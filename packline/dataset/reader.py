"""What `packline.open` returns."""

import operator
import os
import stat
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, SupportsIndex

from packline.core.errors import DataError, UsageError
from packline.core.pixel_settings import PartSettings
from packline.core.schema import Schema
from packline.core.splits import split_named
from packline.dataset.locating import find_published, is_store, locate
from packline.dataset.manifest import StoreEntry
from packline.dataset.records import Records, size_number
from packline.dataset.stores import FoundStores, IndexedStore, PublishedStores, StoreRef

Transform = Callable[[dict[str, Any]], Any]


def choose_store(found: FoundStores, split: str | None) -> StoreRef:
    titles = found.titles()
    if len(found.stores) == 1 and (split is None or found.stores[0].split is None):
        return found.stores[0]
    wanted = split_named(split or "train") or split
    # Version 1 left a store in place when one of another format was packed over it.
    for newest in reversed(found.indexed()):
        if newest.split == wanted and not newest.is_companion:
            return newest
    for title, store in zip(titles, found.stores, strict=True):
        if wanted in (title, store.name):
            return store
    # An old script's store may lie beside those that the manifest lists.
    beside = (
        found.output.path / wanted
        if isinstance(found, PublishedStores) and wanted in ("train", "valid", "test")
        else None
    )
    if beside and not find_published(beside) and is_store(beside):
        return choose_store(locate(beside), None)
    if not found.stores:
        raise DataError("Nothing is published there yet: run the pack again to finish it.")
    raise UsageError(
        f"There is no split '{wanted}' in {found.stores[0].path.parent}: use {' or '.join(titles)}."
    )


class Reader:
    """A map-style dataset. It pickles, and works in forked and spawned workers."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str | None,
        size: int | None,
        transform: Transform | Sequence[Any] | None,
    ) -> None:
        self._path = Path(path).expanduser().absolute()
        self._split = split
        records = self._open()
        self._schema = records.schema
        self._transform = _callable(transform, self._schema, records.entry)
        self._records: Records | None = records
        self._identity = _identity(records)
        self._count = records.count
        self._size = size_number(records.store, size)
        entry = records.entry
        self._alpha = bool(entry and entry.recipe["image"]["alpha"] == "keep")
        _check_count_key(records)

    def _open(self) -> Records:
        """Look again after opening, in case a pack published in between."""
        store = choose_store(locate(self._path), self._split)
        while True:
            try:
                records: Records | DataError = Records(_with_index_if_there(store))
            except DataError as error:
                records = error
            before, store = (
                store,
                choose_store(locate(self._path), self._split) if isinstance(store, IndexedStore) else store,
            )
            if before == store:
                if isinstance(records, DataError):
                    raise records
                return records

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_records": None}

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self._count))

    def __getitem__(self, index: SupportsIndex) -> Any:
        position = operator.index(index)
        if not -self._count <= position < self._count:
            raise IndexError(f"There is no record {position}: the store has {self._count:,}.")
        if self._records is None:
            reopened = self._open()
            if _identity(reopened) != self._identity:
                raise DataError(f"{reopened.store.path} was packed again since it was opened: open it anew.")
            self._records = reopened
        record = self._records.record(position % self._count, self._size, alpha=self._alpha)
        if self._schema.masks:
            from packline.imaging.masks import as_arrays

            record = as_arrays(record, self._schema)
        return self._transform(record) if self._transform else record

    def __repr__(self) -> str:
        return f"<packline reader of {self._path}, {self._count:,} records>"


def _callable(
    transform: Transform | Sequence[Any] | None, schema: Schema, entry: StoreEntry | None
) -> Transform | None:
    if transform is None:
        return None
    from packline.imaging.augment.pipeline import Pipeline, is_albumentations

    if is_albumentations(transform):
        source = entry.recipe["source"] if entry else {}
        return Pipeline(transform, schema, source.get("ignore_label", PartSettings(types={}).ignore_label))
    if not callable(transform):
        raise UsageError("transform takes a function, an albumentations pipeline, or a list of transforms.")
    return transform


def _identity(records: Records) -> str | tuple[int, ...]:
    """Anyone else's store has no token, and an inode alone may be given out again."""
    store = records.store
    if records.entry:
        return records.entry.token
    data = [store.path / name for name in ("data.mdb", "imgs/data.mdb") if (store.path / name).is_file()]
    status = (data[0] if data else store.path).stat()
    return records.count, status.st_ino, status.st_mtime_ns if stat.S_ISREG(status.st_mode) else 0


def _check_count_key(records: Records) -> None:
    key, path = records.format.count_key, records.store.path
    if key is None or records.format.declared_count() is not None:
        return
    lack = f"{path} has no `{records.format.key_text(key)}`"
    if records.index:
        raise DataError(f"{lack}: `packline repair` restores it.")
    warnings.warn(
        f"{lack}, so it may be unfinished: reading the {records.count:,} records that its keys show."
        " `packline pack` makes a complete store of them.",
        stacklevel=4,
    )


def _with_index_if_there(store: StoreRef) -> StoreRef:
    if not isinstance(store, IndexedStore) or store.index.exists():
        return store
    bare = store.without_index()
    if bare.open().count() != store.entry.records:
        raise DataError(f"{store.path} has lost its index and some records: `packline repair` restores them.")
    warnings.warn(f"{store.path} has lost its index: `packline repair` restores it.", stacklevel=5)
    return bare
