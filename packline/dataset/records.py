"""Random access to the records of any store."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from packline.annotations.guessing import guess_schema
from packline.core.errors import DataError, Rejected, UsageError
from packline.core.schema import Schema
from packline.dataset.hashing import checksum
from packline.dataset.index import IndexRow
from packline.dataset.stores import IndexedStore, StoreRef

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_SCHEMA_SAMPLE = 16


class Records:
    """One open store. With an index, ids and fields come from there and each image's checksum is checked."""

    def __init__(self, store: StoreRef) -> None:
        self.store = store
        self.format = store.open()
        self.format.container  # noqa: B018 (opened now, so that a repack cannot come between store and index)
        self.index = store.open_index() if isinstance(store, IndexedStore) else None
        self.entry = store.entry if isinstance(store, IndexedStore) else None
        self.count = self.entry.records if self.entry else self.format.count()

    @cached_property
    def schema(self) -> Schema:
        if self.entry and self.entry.schema:
            return Schema(self.entry.schema, self.entry.skeletons)
        sample = []
        for position in range(0, self.count, 1 + self.count // _SCHEMA_SAMPLE):
            with suppress(DataError):
                sample.append(self.details(position))
        return Schema({**guess_schema(sample).types, **self.format.parts})

    def image(self, position: int, size: int) -> bytes:
        """A bundle, where the record has parts."""
        if self.index is not None:
            return self.checked_image(self.index.at(position), size)
        keys = self.format.select_size(self.format.keys_at(position), size)
        return self.format.picture([self.format.fetch(key) for key in keys])

    def checked_image(self, row: IndexRow, size: int) -> bytes:
        values = []
        for key, expected in self.format.select_size(row.entries(), size):
            values.append(self.format.fetch(key))
            if checksum(values[-1]) != expected:
                name = self.format.key_text(key)
                raise DataError(f"{name} in {self.store.path} is damaged: `packline repair` restores it.")
        return self.format.picture(values)

    def shapes(self) -> "NDArray[np.int64] | None":
        """Where the records were packed in buckets: a number for each, which those of one shape share."""
        import numpy as np

        if not (self.index and self.entry and self.entry.recipe["resize"]["mode"] == "buckets"):
            return None
        buckets = (json.loads(row.fields)["bucket"] for row in self.index.between(0, self.count))
        return np.fromiter((width << 16 | height for width, height in buckets), np.int64, self.count)

    def list_values(self, field: str) -> Iterator[Any]:
        """Yield each record's value of a field, or None where it has none."""
        if self.index:
            return self.index.list_values(field)
        return (self.details(position).get(field) for position in range(self.count))

    def details(self, position: int) -> dict[str, Any]:
        """The record's id and fields."""
        return _details(self.index.at(position)) if self.index else self.format.details(position)

    def record(self, position: int, size: int, *, alpha: bool = False) -> dict[str, Any]:
        if self.index is None:
            details, image = self.format.details(position), self.image(position, size)
        else:
            row = self.index.at(position)
            details, image = _details(row), self.checked_image(row, size)
        try:
            return {
                **self.schema.for_size(details, self.format.sizes[size]),
                **self.format.unpack(image, alpha=alpha),
            }
        except Rejected as error:
            raise DataError(f"Record {position} in {self.store.path} does not decode ({error}).") from None


def _details(row: IndexRow) -> dict[str, Any]:
    return {"id": json.loads(row.id), **json.loads(row.fields)}


def dump_fields(fields: Any) -> str:
    """Another tool's fields as JSON. An array becomes a list, and bytes become text that encodes back to them."""
    return json.dumps(
        fields,
        default=lambda one: (
            one.decode("utf-8", "surrogateescape") if isinstance(one, bytes) else one.tolist()
        ),
    )


def find_size_index(store: StoreRef, size: int | str | None) -> int:
    """Which of a record's images has that size. The default is the largest."""
    sizes: list[str] = store.options["labels"]
    if size is None:
        return len(sizes) - 1
    if str(size) not in sizes:
        raise UsageError(f"{store.path} has no size {size}: it was packed at {', '.join(sizes)}.")
    return sizes.index(str(size))
