"""The map-style dataset that `packline.open` returns."""

import json
import operator
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex

from packline.core.errors import DataError, UsageError
from packline.core.pixel_settings import PartSettings
from packline.core.schema import FOLD, ClassList, FieldType, Schema, sort_by_label
from packline.core.splits import parse_split_name
from packline.dataset.manifest import StoreEntry
from packline.dataset.opening import open_at_url, open_on_disk
from packline.dataset.records import Records, find_size_index
from packline.dataset.streaming import StreamedRecords
from packline.storage.file_cache import parse_byte_size
from packline.storage.urls import is_url

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Transform = Callable[[dict[str, Any]], Any]


class UnknownId(UsageError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class Reader:
    """A map-style dataset. It pickles, and works in forked and spawned workers."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str | None,
        size: int | str | None,
        transform: Transform | Sequence[Any] | None,
        cache: str | int,
        fold: int | None = None,
    ) -> None:
        """With a `fold`, train is without it, and valid is that fold of train."""
        is_held_out = fold is not None and parse_split_name(split or "") == "valid"
        fold = fold if is_held_out or parse_split_name(split or "train") == "train" else None
        split = "train" if is_held_out else split
        self._split, limit = split, parse_byte_size(cache)
        found = open_at_url(str(path), split, limit) if is_url(path) else Path(path).expanduser().absolute()
        self._path = found if isinstance(found, Path) else str(path)
        records = open_on_disk(found, split) if isinstance(found, Path) else found
        self._records: Records | None = records
        self._cache_bytes, self._identity, self._count = limit, _identity(records), records.count
        self._schema, self._size = records.schema, find_size_index(records.store, size)
        self.transform = as_callable(transform, self._schema, records.entry)
        self._alpha = bool(records.entry and records.entry.recipe["image"]["alpha"] == "keep")
        self._fold = fold
        self._classes: ClassList | None = None
        # The place in the store of each of its records, if those are not all.
        self.positions = None if fold is None else _select_fold(records, fold, is_held_out=is_held_out)
        self._count = self._count if self.positions is None else len(self.positions)

    def _open(self) -> Records:
        if self._records is None:
            if isinstance(self._path, Path):
                reopened: Records | Path = open_on_disk(self._path, self._split)
            else:
                reopened = open_at_url(self._path, self._split, self._cache_bytes)
            if isinstance(reopened, Path) or _identity(reopened) != self._identity:
                raise DataError(f"{self._path} was packed again since it was opened: open it again.")
            self._records = reopened
        return self._records

    @property
    def schema(self) -> dict[str, str]:
        """The type of each field."""
        arrays = self._open().format.array_layout()
        return (dict.fromkeys(arrays, "array") if arrays else {"image": "photo"}) | self._schema.as_json()

    @property
    def classes(self) -> list[str]:
        """The names of the whole output's classes, in the order of their labels."""
        return [name for _, name in self.list_classes()]

    @property
    def fingerprint(self) -> str:
        """A hash of the whole output's ids, splits, pictures and labels, as its report gives it."""
        from packline.dataset.contents.fingerprint import find_fingerprint
        from packline.dataset.contents.rows import locate_indexes

        opened, found = self._open(), locate_indexes(self._path)
        if opened.entry and all(store.entry.token != opened.entry.token for store in found.indexed()):
            raise DataError(f"{self._path} was packed again since it was opened: open it again.")
        return find_fingerprint(found)

    def list_classes(self) -> list[list[Any]]:
        """Each class as its label and its name."""
        records = self._open()
        if self._classes:
            return sort_by_label(self._classes.names)
        if records.entry and records.entry.schema:
            return list(map(list, records.entry.classes))
        fields = map(records.details, range(records.count if self._schema.has_classes else 0))
        return sort_by_label(dict(chain.from_iterable(map(self._schema.classes_in, fields))))

    def use_labels(self, classes: ClassList) -> None:
        """Give the classes the labels that they have in another list."""
        self._classes = classes

    def list_values(self, field: str) -> Iterator[Any]:
        """Yield each record's value of a field, without decoding."""
        values = self._open().list_values(field)
        if self.positions is None:
            return values
        wanted = set(self.positions.tolist())
        return (value for position, value in enumerate(values) if position in wanted)

    def index_of(self, id: str | int) -> int:
        """Find the index of the record with that id, or of its first copy."""
        records = self._open()
        if records.index:
            found = (
                row.position for row in records.index.rows_of(json.dumps(id)) if row.position is not None
            )
        else:
            found = (at for at in range(records.count) if records.details(at)["id"] == id)
        if self.positions is not None:
            found = (int(self.positions.searchsorted(at)) for at in found if at in self.positions)
        if (position := next(found, None)) is None:
            raise UnknownId(f"{self._path} has no record with the id {id!r}.")
        return position

    # For a loader

    @property
    def inputs_digest(self) -> str:
        """Changes when the store is packed from other records or with other settings."""
        entry = self._open().entry
        digest = entry.inputs if entry else str(self._count)
        return digest if self._fold is None else f"{digest} fold {self._fold} of {self._count}"

    @property
    def stream(self) -> StreamedRecords | None:
        """The shards in object storage, or None for a store on disk."""
        records = self._open()
        return records if isinstance(records, StreamedRecords) else None

    def count_tag_labels(self) -> int:
        """The width of a batch of tags: one more than the highest label. 0 if the records have no tags."""
        if FieldType.TAGS not in self._schema.types.values():
            return 0
        return 1 + max((label for label, _ in self.list_classes() if isinstance(label, int)), default=-1)

    def shard_lengths(self) -> list[int]:
        """The number of records in each shard. Empty if the store has no shards."""
        index = self._open().index
        lengths = [shard.records for shard in index.shards()] if index else []
        if self.positions is None:
            return lengths
        ends = self.positions.searchsorted([0, *accumulate(lengths)]).tolist()
        return [stop - start for start, stop in pairwise(ends)]

    def bucket_ids(self) -> "NDArray[np.int64] | None":
        """A number for each record's aspect bucket. None if the store has no buckets."""
        shapes = self._open().shapes()
        return shapes if shapes is None or self.positions is None else shapes[self.positions]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_records": None}

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self._count))

    def __getitem__(self, index: SupportsIndex) -> Any:
        record = self.read_record(index)
        return self.transform(record) if self.transform else record

    def read_record(self, index: SupportsIndex) -> dict[str, Any]:
        """As it is before the transform."""
        position = operator.index(index)
        if not -self._count <= position < self._count:
            raise IndexError(f"There is no record {position}: the store has {self._count:,}.")
        position = position % self._count if self.positions is None else int(self.positions[position])
        record = self._open().record(position, self._size, alpha=self._alpha)
        if self._classes:
            record = self._schema.relabel(record, self._classes.find_label)
        if self._schema.masks:
            from packline.annotations.objects import add_mask_array

            record = add_mask_array(record, self._schema)
        return record

    def __repr__(self) -> str:
        return f"<packline reader of {self._path}, {self._count:,} records>"


def _select_fold(records: Records, fold: int, *, is_held_out: bool) -> "NDArray[np.int64]":
    import numpy as np

    folds = np.fromiter((one if type(one) is int else -1 for one in records.list_values(FOLD)), np.int64)
    if not (known := np.unique(folds[folds >= 0]).tolist()):
        raise UsageError(f"{records.store.path} has no folds: pack it with --set split.folds=5.")
    if type(fold) is bool or fold not in known:
        raise UsageError(f"{records.store.path} has the folds {known[0]} to {known[-1]}, and not {fold!r}.")
    return np.flatnonzero((folds == fold) == is_held_out)


def as_callable(
    transform: Transform | Sequence[Any] | None, schema: Schema, entry: StoreEntry | None
) -> Transform | None:
    if transform is None:
        return None
    from packline.imaging.augment.pipeline import Pipeline, is_albumentations
    from packline.imaging.augment.torchvision import TorchvisionPipeline, is_torchvision

    if is_torchvision(transform):
        return TorchvisionPipeline(transform, schema)
    if is_albumentations(transform):
        source = entry.recipe["source"] if entry else {}
        return Pipeline(transform, schema, source.get("ignore_label", PartSettings(types={}).ignore_label))
    if not callable(transform):
        raise UsageError("transform takes a function, or transforms of albumentations or torchvision.")
    return transform


def _identity(records: Records) -> str | tuple[int, ...]:
    """A value that changes with a repack. Another tool's store has no token, and inodes are reused."""
    store = records.store
    if records.entry:
        return records.entry.token
    data = [store.path / name for name in ("data.mdb", "imgs/data.mdb") if (store.path / name).is_file()]
    status = (data[0] if data else store.path).stat()
    return records.count, status.st_ino, status.st_mtime_ns if stat.S_ISREG(status.st_mode) else 0
