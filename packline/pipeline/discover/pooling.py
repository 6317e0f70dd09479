"""`split.resplit`: put the source's own splits together, so that they can be divided anew."""

import json

from packline.core.schema import Schema
from packline.sources.listing import Listing

_UNLABELLED = "unlabelled"
# Two splits may each count their images from 0. Those of train keep their ids.
_TELL_IDS_APART = """UPDATE items SET id = json_id(split, id) WHERE split NOT IN ('train', ?1) AND EXISTS
    (SELECT 1 FROM items AS other WHERE other.id = items.id AND other.split NOT IN (items.split, ?1))"""


def pool_splits(listing: Listing) -> None:
    """A test split that has no labels stays apart, since training would take its pictures for background."""
    metadata = listing.metadata
    is_apart = (
        "test" in metadata.own_splits and not _has_labels(listing, "test") and _has_labels(listing, "train")
    )
    with listing.connect() as db:
        db.create_function("json_id", 2, lambda split, item_id: json.dumps(f"{split}/{json.loads(item_id)}"))
        if is_apart:
            db.execute("UPDATE items SET split = ? WHERE split = 'test'", (_UNLABELLED,))
            metadata.warnings.append(
                f"The source's test split has no labels, so it stays apart as {_UNLABELLED}."
            )
        db.execute(_TELL_IDS_APART, (_UNLABELLED,))
        db.execute("UPDATE items SET split = 'train' WHERE split != ?", (_UNLABELLED,))
        db.execute("UPDATE texts SET split = 'train'")
        metadata.own_splits = dict(db.execute("SELECT split, count(*) FROM items GROUP BY split"))


def _has_labels(listing: Listing, split: str) -> bool:
    schema = Schema(listing.metadata.types)
    for location, text in listing.query("SELECT location, fields FROM items WHERE split = ?", split):
        fields = json.loads(text)
        if location.startswith("{") or fields.get("captions") or any(schema.classes_in(fields)):
            return True
    return False
