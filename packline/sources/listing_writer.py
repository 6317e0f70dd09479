"""Write what a source yields into a listing."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from packline.annotations.guessing import declare_masks
from packline.core.errors import Reason, Rejected, UsageError
from packline.core.fields_json import encode_fields
from packline.core.items import (
    ArrayLayout,
    FieldDeclaration,
    Id,
    IgnoredFiles,
    Item,
    ItemWarning,
    ListingEntry,
    MergedClasses,
    SkippedFile,
    SourceWarning,
    Text,
)
from packline.core.links import is_linked
from packline.core.schema import FRAME, FieldType, Frame, Schema, infer_types
from packline.dataset.index import EXCLUDED
from packline.sources.listing import LISTED_BAD, TABLES, Listing, SourceMetadata, insert_text
from packline.sources.unused_files import WarningGroups

_as_json = json.JSONEncoder(check_circular=False).encode


def write_listing(path: Path, listed: Iterable[ListingEntry], max_bytes: int) -> Listing:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    listing = Listing(path, SourceMetadata())
    with listing.connect() as db:
        db.executescript(TABLES)
        # Python's sqlite3 binds text more quickly than None.
        db.executemany(
            "INSERT INTO items (split, id, location, fingerprint, stamp, size, fields, reason, detail) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, nullif(?, ''), nullif(?, ''))",
            _Collector(db, listing.metadata, max_bytes).rows(listed),
        )
        _reject_repeated_ids(db)
    return listing


def _reject_repeated_ids(db: sqlite3.Connection) -> None:
    with suppress(sqlite3.IntegrityError):
        db.execute("CREATE UNIQUE INDEX by_id ON items (id, split)")
        return
    db.execute("CREATE INDEX by_id ON items (id, split)")
    db.execute(
        """UPDATE items SET reason = ?1, fingerprint = ?2 || ?1, detail = '"an earlier item has this id"'
        WHERE id IN (SELECT id FROM items GROUP BY id, split HAVING count(*) > 1) AND reason IS NULL
        AND rowid > (SELECT min(rowid) FROM items AS first
                     WHERE first.id = items.id AND first.split = items.split AND first.reason IS NULL)""",
        (Reason.DUPLICATE_ID.value, LISTED_BAD),
    )


class _Collector:
    """Turns items into rows, and gathers the metadata as they pass."""

    def __init__(self, db: sqlite3.Connection, metadata: SourceMetadata, max_bytes: int) -> None:
        self._db, self._metadata, self._max_bytes = db, metadata, max_bytes
        self._declared = Schema({})
        self._warnings = WarningGroups()
        # Further fields of boxes that do not have an entry for each object.
        self._regions: dict[str, str] = {}
        self._known_classes: set[tuple[Id, str]] = set()
        self._undeclared_classes: dict[str, dict[Id, str]] = {}

    def rows(self, listed: Iterable[ListingEntry]) -> Iterator[tuple[Any, ...]]:
        metadata, last, fields = self._metadata, None, ""
        for one in listed:
            if not isinstance(one, Item):
                self._note(one)
                continue
            split = one.split or "train"
            metadata.own_splits[split] = metadata.own_splits.get(split, 0) + 1
            metadata.has_urls = metadata.has_urls or is_linked(one.fingerprint)
            # The items of one class may share their fields.
            if one.fields is not last or one.frame:
                last, fields = one.fields, self._fields_of(one, split)
            yield self._row(one, split, fields)
        metadata.own_splits = dict(sorted(metadata.own_splits.items()))
        metadata.warnings += self._warnings.warnings()
        metadata.types |= declare_masks(self._declared.types) | self._regions
        metadata.classes += self._undeclared_classes.values()

    def _note(self, listed: ListingEntry) -> None:
        metadata = self._metadata
        match listed:
            case Text():
                metadata.has_captions = True
                insert_text(self._db, listed.split or "train", listed)
            case IgnoredFiles():
                metadata.ignored += listed.count
            case ItemWarning():
                metadata.ignored += listed.count if isinstance(listed, SkippedFile) else 0
                self._warnings.add(listed)
            case SourceWarning():
                metadata.warnings.append(listed.message)
            case FieldDeclaration():
                if not listed.types.items() <= self._declared.types.items():
                    self._declared = Schema({**self._declared.types, **listed.types})
                self._known_classes.update(listed.classes.items())
                metadata.classes += [dict(listed.classes)] if listed.classes else []
                metadata.skeletons |= listed.skeletons
            case MergedClasses():
                metadata.has_merged_classes = True
            case ArrayLayout():
                layout = json.loads(json.dumps(listed.layout))
                if metadata.array_layout not in (None, layout):
                    raise UsageError("The source's splits have different layouts: pack them one at a time.")
                metadata.array_layout = layout

    def _fields_of(self, item: Item, split: str) -> str:
        if not item.fields:
            return "{}"
        metadata, fields = self._metadata, dict(item.fields)
        infer_types(metadata.types, fields, self._declared.types)
        if isinstance(captions := fields.get("captions"), list) and captions and isinstance(captions[0], str):
            metadata.has_captions = True
        if self._declared.has_classes:
            for label, name in set(self._declared.classes_in(fields)) - self._known_classes:
                self._undeclared_classes.setdefault(split, {})[label] = name
        if self._declared.boxes and isinstance(boxes := fields.get(self._declared.boxes), list):
            fields[FRAME] = (item.frame or Frame()).as_json()
            for name, kind in self._declared.shapes.items():
                if (
                    kind == FieldType.BOXES
                    and fields.get(name) is not None
                    and len(fields[name]) != len(boxes)
                ):
                    self._regions[name] = FieldType.REGIONS
        text = encode_fields(fields, self._declared)
        metadata.longest_fields = max(metadata.longest_fields, len(text))
        return text

    def _row(self, item: Item, split: str, fields: str) -> tuple[Any, ...]:
        problem = item.problem
        if problem is None and item.size > self._max_bytes:
            over = f"{item.size:,} bytes is over source.max_bytes ({self._max_bytes:,})"
            problem = Rejected(Reason.TOO_LARGE, over)
        item_id = _as_json(item.id)
        reason, detail = (problem.reason.value, problem.detail) if problem else ("", "")
        if item.excluded_by:
            reason, detail = EXCLUDED, item.excluded_by
        return (
            split,
            item_id,
            item_id if item.location is item.id else _as_json(item.location),
            LISTED_BAD + reason if reason else item.fingerprint,
            "" if reason else item.stamp,
            item.size,
            fields,
            reason,
            json.dumps(detail) if reason else "",
        )
