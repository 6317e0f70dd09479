"""Random access to the records of any store."""

import json
import operator
import os
import stat
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, SupportsIndex

from packline.core.errors import DataError, Rejected, UsageError
from packline.core.schema import for_size
from packline.core.splits import split_named
from packline.dataset.index import Index, IndexRow, checksum
from packline.dataset.stores import FoundStores, StoreRef, find_published, is_store, locate

Transform = Callable[[dict[str, Any]], Any]


class Records:
    """One open store. With an index, ids and fields come from there and each image's checksum is checked."""

    def __init__(self, located: StoreRef) -> None:
        self.located = located
        self.format = located.open()
        self.format.store  # noqa: B018 (opened now, so that a repack cannot come between store and index)
        self.index = Index(located.index) if located.index else None
        self.count = located.entry.records if located.entry else self.format.count()

    def image(self, position: int, label: int) -> bytes:
        if self.index is None:
            return self.format.image(self.format.fetch(self.format.keys_at(position)[label]))
        return self.checked_image(*self.index.at(position).entries()[label])

    def checked_image(self, key: str, expected: bytes) -> bytes:
        value = self.format.fetch(key)
        if checksum(value) != expected:
            name = self.format.key_text(key)
            raise DataError(f"{name} in {self.located.path} is damaged: `packline repair` restores it.")
        return self.format.image(value)

    def details(self, position: int) -> dict[str, Any]:
        """The record's id and fields."""
        return _details(self.index.at(position)) if self.index else self.format.details(position)

    def record(self, position: int, label: int, *, alpha: bool = False) -> dict[str, Any]:
        if self.index is None:
            details, image = self.format.details(position), self.image(position, label)
        else:
            row = self.index.at(position)
            details, image = _details(row), self.checked_image(*row.entries()[label])
        try:
            return {**for_size(details, self.format.labels[label]), **self.format.unpack(image, alpha=alpha)}
        except Rejected as error:
            raise DataError(f"Record {position} in {self.located.path} does not decode ({error}).") from None


def _details(row: IndexRow) -> dict[str, Any]:
    return {"id": json.loads(row.id), **json.loads(row.fields)}


def size_number(located: StoreRef, size: int | None) -> int:
    """Which of a record's images has that size. The default is the largest."""
    labels: list[str] = located.options["labels"]
    if size is None:
        return len(labels) - 1
    if str(size) not in labels:
        raise UsageError(f"{located.path} has no size {size}: it was packed at {', '.join(labels)}.")
    return labels.index(str(size))


def choose_store(found: FoundStores, split: str | None) -> StoreRef:
    titles = found.titles()
    if len(found.stores) == 1 and (split is None or found.stores[0].split is None):
        return found.stores[0]
    wanted = split_named(split or "train") or split
    for title, store in zip(titles, found.stores, strict=True):
        if wanted in (title, store.name):
            return store
    # An old script's store may lie beside those that the manifest lists.
    beside = found.output.path / wanted if found.output and wanted in ("train", "valid", "test") else None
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
        self._transform = _callable(transform)
        records = self._open()
        self._records: Records | None = records
        self._identity = _identity(records)
        self._count = records.count
        self._label = size_number(records.located, size)
        entry = records.located.entry
        self._alpha = bool(entry and entry.recipe["image"]["alpha"] == "keep")
        _check_count_key(records)

    def _open(self) -> Records:
        """Look again after opening, in case a pack published in between."""
        located = choose_store(locate(self._path), self._split)
        while True:
            try:
                records: Records | DataError = Records(_with_index_if_there(located))
            except DataError as error:
                records = error
            before, located = (
                located,
                choose_store(locate(self._path), self._split) if located.entry else located,
            )
            if before == located:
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
                raise DataError(
                    f"{reopened.located.path} was packed again since it was opened: open it anew."
                )
            self._records = reopened
        record = self._records.record(position % self._count, self._label, alpha=self._alpha)
        if "masks" in record:
            from packline.imaging.masks import as_arrays

            record = as_arrays(record)
        return self._transform(record) if self._transform else record

    def __repr__(self) -> str:
        return f"<packline reader of {self._path}, {self._count:,} records>"


def _callable(transform: Transform | Sequence[Any] | None) -> Transform | None:
    if transform is None:
        return None
    from packline.imaging.augment.pipeline import Pipeline, is_albumentations

    if is_albumentations(transform):
        return Pipeline(transform)
    if not callable(transform):
        raise UsageError("transform takes a function, an albumentations pipeline, or a list of transforms.")
    return transform


def _identity(records: Records) -> str | tuple[int, ...]:
    """Anyone else's store has no token, and an inode alone may be given out again."""
    located = records.located
    if located.entry:
        return located.entry.token
    data = [located.path / name for name in ("data.mdb", "imgs/data.mdb") if (located.path / name).is_file()]
    status = (data[0] if data else located.path).stat()
    return records.count, status.st_ino, status.st_mtime_ns if stat.S_ISREG(status.st_mode) else 0


def _check_count_key(records: Records) -> None:
    key, path = records.format.count_key, records.located.path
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


def _with_index_if_there(located: StoreRef) -> StoreRef:
    if located.entry is None or (located.index and located.index.exists()):
        return located
    bare = located.without_index()
    if bare.open().count() != located.entry.records:
        raise DataError(
            f"{located.path} has lost its index and some records: `packline repair` restores them."
        )
    warnings.warn(f"{located.path} has lost its index: `packline repair` restores it.", stacklevel=5)
    return bare
