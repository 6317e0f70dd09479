"""A store as a source, whoever wrote it, so that any format converts to another."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from packline.core.errors import DataError, Reason, Rejected
from packline.core.items import ArrayLayout, Item, Listed, Text
from packline.core.recipe.model import SourceSettings
from packline.core.schema import FRAME, Fields, for_size, has_boxes
from packline.dataset.checks import has_whole_index
from packline.dataset.index import checksum
from packline.dataset.reader import Records, size_number
from packline.dataset.stores import StoreRef, is_store, locate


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
            usable = store if has_whole_index(store) else store.without_index()
            by_split.setdefault(store.split or store.name, usable)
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
            if records.index is None:
                yield from (
                    self._fitted(item, store)
                    for item in self._from_store(records, split, with_fields=layout is None)
                )
                yield from (
                    Text(split, text.id, text.text, text.image_ids) for text in records.format.texts()
                )
            else:
                yield from self._from_index(records, split)

    def _fitted(self, item: Item, store: StoreRef) -> Item:
        """Boxes will follow the image through another resize, and augmented copies get ids of their own."""
        item.fields = fields = for_size(
            dict(item.fields), store.options["labels"][size_number(store, self._size)]
        )
        if has_boxes(fields) and _are_packlines(fields):
            fields[FRAME] = [0, 0, False]
        if (
            type(fields.get("copy")) is int
            and fields["copy"]
            and (not store.entry or store.entry.recipe.get("augment"))
        ):
            item.id = f"{item.id}#{fields['copy']}"
        return item

    def _from_index(self, records: Records, split: str | None) -> Iterator[Listed]:
        assert records.index
        label = size_number(records.located, self._size)
        for row in records.index.between(0, records.count):
            item = Item(
                id=json.loads(row.id),
                location=[records.located.name, row.position],
                fingerprint=row.entries()[label][1].hex(),
                size=row.width * row.height // 4,
                split=split,
                fields=json.loads(row.fields),
            )
            yield self._fitted(item, records.located)
        for text in records.index.query("SELECT * FROM texts"):
            text_id, words, image_ids = map(json.loads, text)
            yield Text(split, text_id, words, tuple(image_ids))

    def _from_store(self, records: Records, split: str | None, *, with_fields: bool) -> Iterator[Item]:
        label = size_number(records.located, self._size)
        for position in range(records.count):
            item = Item(id=position, location=[records.located.name, position], split=split)
            try:
                fields = json.loads(json.dumps(records.format.details(position), default=_plain))
                item.id = fields.pop("id") if isinstance(fields["id"], str | int) else position
                image = records.image(position, label)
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
            label = size_number(records.located, self._size)
            image = records.image(position, label)
            found = records.index.at(position).entries()[label][1] if records.index else checksum(image)
        except DataError as error:
            raise Rejected(Reason.UNREADABLE, str(error)) from None
        if found.hex() != fingerprint:
            raise Rejected(Reason.MISSING, "the store changed after it was listed")
        return image


def _are_packlines(fields: Fields) -> bool:
    """Boxes that packline placed, as opposed to a table's column of that name, whose convention nobody knows."""
    return {"boxes", "labels", "classes", "crowd"} <= fields.keys()


def _plain(value: Any) -> Any:
    """Fields are JSON, so an array becomes a list, and bytes become text that encodes back to them."""
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else value.tolist()
