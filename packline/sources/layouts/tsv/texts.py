"""A split's `_texts.jsonl`, joined with the images that its texts name."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from packline.core.errors import Reason, Rejected
from packline.core.items import Id, Item, ListingEntry, SourceWarning, Text
from packline.sources.layouts.table.csv_file import plain_name
from packline.sources.lines import bad_line
from packline.sources.names import id_from_json
from packline.storage.scratch import from_blob, to_blob

SCHEMA = """
    CREATE TABLE pairs (image BLOB, text_id TEXT, text BLOB);
    CREATE TABLE text_ids (id TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE absent (id BLOB PRIMARY KEY) WITHOUT ROWID;
"""


def number_key(id: str) -> str | None:
    """What `"7"` and `"007"` have in common."""
    return id.lstrip("0") if id.isascii() and id.isdecimal() else None


class Texts:
    """Works beside a filled `images` table with the columns `id` and `number`."""

    def __init__(self, database: sqlite3.Connection, split: str) -> None:
        self._database = database
        self._split = split

    def load(
        self, name: str, objects: Iterable[tuple[int, dict[str, Any] | Rejected]]
    ) -> Iterator[ListingEntry]:
        """Yield every text, and an item for each bad line and each absent image."""
        execute = self._database.execute
        execute("CREATE INDEX by_id ON images (id)")
        execute("CREATE INDEX by_number ON images (number, id)")
        repeated = None
        for number, found in objects:
            text = found if isinstance(found, Rejected) else self._text(found, name, number)
            if isinstance(text, Rejected):
                yield Item(id=f"{name}:{number}", split=self._split, problem=text)
                continue
            yield text
            text_id = json.dumps(text.id)
            if not execute("INSERT OR IGNORE INTO text_ids VALUES (?)", (text_id,)).rowcount:
                repeated = repeated or number
            for image_id in text.image_ids:
                keys = self._images_named(image_id)
                if len(keys) == 1:
                    execute("INSERT INTO pairs VALUES (?, ?, ?)", (keys[0], text_id, to_blob(text.text)))
                elif execute("INSERT OR IGNORE INTO absent VALUES (?)", (to_blob(str(image_id)),)).rowcount:
                    fault = f"could be {' or '.join(map(from_blob, keys))}" if keys else "is not in the TSV"
                    detail = f"line {number} of {name} names this image, which {fault}"
                    yield Item(id=image_id, split=self._split, problem=Rejected(Reason.MISSING, detail))
        execute("CREATE INDEX by_image ON pairs (image)")
        if repeated:
            yield SourceWarning(
                f"Some texts in {name} share a text_id, first on line {repeated}. All are kept."
            )

    def read_fields(self, image: bytes) -> dict[str, list[Any]]:
        query = "SELECT text_id, text FROM pairs WHERE image = ? ORDER BY rowid"
        pairs = self._database.execute(query, (image,)).fetchall()
        return {
            "captions": [from_blob(text) for _, text in pairs],
            "text_ids": [json.loads(text_id) for text_id, _ in pairs],
        }

    def _text(self, found: dict[str, Any], name: str, number: int) -> Text | Rejected:
        values = {plain_name(key): value for key, value in found.items()}
        id, text, named = id_from_json(values.get("textid")), values.get("text"), values.get("imageids")
        if id is None or type(text) not in (str, int, float):
            return bad_line(name, number, 'needs a "text_id" and a "text"')
        named = named if isinstance(named, list) else [] if named is None else [named]
        image_ids = tuple(image_id for value in named if (image_id := id_from_json(value)) is not None)
        if len(image_ids) < len(named):
            return bad_line(name, number, 'has "image_ids" that are neither whole numbers nor text')
        return Text(self._split, id, str(text), image_ids)

    def _images_named(self, id: Id) -> list[bytes]:
        """The image whose id is written the same, or else those that are the same number."""
        key = to_blob(str(id))
        if self._database.execute("SELECT 1 FROM images WHERE id = ?", (key,)).fetchone():
            return [key]
        query = "SELECT DISTINCT id FROM images WHERE number = ? ORDER BY id LIMIT 2"
        return [key for (key,) in self._database.execute(query, (number_key(str(id)),))]
