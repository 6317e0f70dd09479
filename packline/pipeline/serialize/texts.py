"""The texts of a store, for formats that hold them apart from the images."""

import json
from collections.abc import Iterator

from packline.core.items import Id, Text
from packline.dataset.index import IndexWriter
from packline.sources.listing import Listing


def store_texts(index: IndexWriter, listing: Listing, split: str) -> Iterator[Text]:
    """Copy the source's texts into the staged index, and return them. With none, each caption is a text."""
    return index.texts() if index.set_texts(_list_texts(index, listing, split)) > 0 else _from_captions(index)


def _list_texts(index: IndexWriter, listing: Listing, split: str) -> Iterator[Text]:
    """Texts follow their images into a split. One that names no image stays in its own."""
    is_own_split = listing.value("SELECT 1 FROM texts WHERE split = ? LIMIT 1", split) or listing.value(
        "SELECT 1 FROM items WHERE split = ? LIMIT 1", split
    )
    own_split = split if is_own_split else "train"
    for row in listing.query(
        "SELECT id, text, image_ids FROM texts WHERE split = ? ORDER BY rowid", own_split
    ):
        text_id, text, named = map(json.loads, row)
        packed = tuple(found for name in named if (found := _find_packed_id(index, name)) is not None)
        if packed or (not named and own_split == split):
            yield Text(split, text_id, text, packed)


def _find_packed_id(index: IndexWriter, name: Id) -> Id | None:
    """The name as written where it finds the image's key, or else the id that has the same number."""
    text = str(name)
    number = text.lstrip("0") or "0"
    spellings = [text] if not text.isdecimal() else [text, *(number.zfill(width) for width in range(1, 21))]
    for spelling in dict.fromkeys(spellings):
        if row := index.first_among(spelling if spelling.isascii() else "", json.dumps(spelling)):
            return None if row[1] is None else name if spelling == text else json.loads(row[0])
    return None


def _from_captions(index: IndexWriter) -> Iterator[Text]:
    count = 0
    for image_id, fields in index.ids_and_fields():
        captions = json.loads(fields).get("captions") or []
        for caption in captions if isinstance(captions, list) else [captions]:
            yield Text(None, count, str(caption), (json.loads(image_id),))
            count += 1
