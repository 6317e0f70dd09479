"""A store as a source, whoever wrote it, so that any format converts to another."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from packline.core.errors import DataError, Reason, Rejected
from packline.core.items import ArrayLayout, Declared, Item, Listed, Text
from packline.core.recipe.model import SourceSettings
from packline.dataset.index import Index, checksum
from packline.dataset.locating import is_store, locate
from packline.dataset.records import Records, size_number
from packline.dataset.stores import StoreRef


class StoreSource:
    fills_folder = True

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        self._path = path
        self._size = settings.size
        self._open: dict[str, Records] = {}

    @staticmethod
    def recognises(path: Path) -> bool:
        return is_store(path)

    @cached_property
    def _stores(self) -> dict[str, StoreRef]:
        """One store for each split."""
        by_split: dict[str | None, StoreRef] = {}
        for store in locate(self._path).stores:
            by_split.setdefault(store.split or store.name, store.trusted())
        return {store.name: store for store in by_split.values()}

    def list_items(self, skip: frozenset[Path]) -> Iterator[Listed]:
        for store in self._stores.values():
            split = store.split or (store.name if len(self._stores) > 1 else None)
            if split is not None:
                split = re.sub(r"[^a-z0-9_-]", "_", split.lower()).lstrip("_-") or None
            records = Records(store)
            layout = records.format.array_layout()
            if layout is not None:
                yield ArrayLayout(layout)
            yield Declared(
                records.schema.meant(), dict(map(tuple, records.entry.classes)) if records.entry else {}
            )
            if records.index:
                items, texts = self._from_index(records, records.index), records.index.texts
            else:
                items, texts = self._from_store(records, with_fields=layout is None), records.format.texts
            yield from (self._fitted(item, records, split) for item in items)
            yield from (Text(split, text.id, text.text, text.image_ids) for text in texts())

    def _fitted(self, item: Item, records: Records, split: str | None) -> Item:
        """Its objects fit the size that is taken, and augmented copies get ids of their own."""
        size = records.format.sizes[size_number(records.store, self._size)]
        item.split, item.fields = split, records.schema.for_size(dict(item.fields), size)
        copy = item.fields.get("copy")
        if type(copy) is int and copy and (not records.entry or records.entry.recipe.get("augment")):
            item.id = f"{item.id}#{copy}"
        return item

    def _from_index(self, records: Records, index: Index) -> Iterator[Item]:
        size = size_number(records.store, self._size)
        for row in index.between(0, records.count):
            yield Item(
                id=json.loads(row.id),
                location=[records.store.name, row.position],
                fingerprint=row.entries()[size][1].hex(),
                size=row.width * row.height // 4,
                fields=json.loads(row.fields),
            )

    def _from_store(self, records: Records, *, with_fields: bool) -> Iterator[Item]:
        size = size_number(records.store, self._size)
        for position in range(records.count):
            item = Item(id=position, location=[records.store.name, position])
            try:
                fields = json.loads(json.dumps(records.format.details(position), default=_plain))
                item.id = fields.pop("id") if isinstance(fields["id"], str | int) else position
                image = records.image(position, size)
                item.fingerprint, item.size = checksum(image).hex(), len(image)
                item.fields = {name: value for name, value in fields.items() if with_fields and name != "id"}
            except DataError as error:
                item.problem = Rejected(Reason.CORRUPT, str(error))
            yield item

    def read(self, location: Any, fingerprint: str) -> bytes:
        name, position = location
        try:
            if name not in self._open:
                self._open[name] = Records(self._stores[name])
            records = self._open[name]
            size = size_number(records.store, self._size)
            image = records.image(position, size)
            found = records.index.at(position).entries()[size][1] if records.index else checksum(image)
        except DataError as error:
            raise Rejected(Reason.UNREADABLE, str(error)) from None
        if found.hex() != fingerprint:
            raise Rejected(Reason.MISSING, "the store changed after it was listed")
        return image


def _plain(value: Any) -> Any:
    """Fields are JSON, so an array becomes a list, and bytes become text that encodes back to them."""
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else value.tolist()
