"""Predict how many of a store's records a repack keeps, and which of them would change split."""

import json
from typing import NamedTuple

from packline.core.messages import format_count
from packline.dataset.stores import IndexedStore
from packline.sources.listing import BY_FORMER_ID, BY_ITEM, Listing

# A record matches the item that has its bytes under a new name, or else the items that have its id.
_MATCHES = """
CREATE TEMP TABLE matches AS SELECT packed.rowid AS record, items.rowid AS item
    FROM packed CROSS JOIN items ON former_id = packed.id AND items.content = packed.content;
INSERT INTO matches SELECT packed.rowid, items.rowid FROM packed CROSS JOIN items USING (id)
    WHERE former_id IS NULL AND packed.rowid NOT IN (SELECT record FROM matches);
CREATE TEMP VIEW new_places AS SELECT record, store, items.* FROM matches
    CROSS JOIN items ON items.rowid = matches.item CROSS JOIN places USING (item);
"""
_KEPT = "SELECT count(DISTINCT record) FROM new_places WHERE +store = ? AND reason IS NULL"
# An id that the source gives to items in two splits names two things, and has not moved.
# A file that was moved into or out of one of the source's own held-out splits was moved on purpose.
_MOVED = """SELECT count(DISTINCT record), min(id) FROM new_places
    WHERE record NOT IN (SELECT record FROM new_places WHERE +store = ?1) AND CASE WHEN former_id IS NULL
    THEN (SELECT count(DISTINCT split) FROM items WHERE items.id = new_places.id) = 1
    ELSE split = 'train' AND NOT ?2 END"""


class StoreChanges(NamedTuple):
    kept: int
    moved: str | None  # names the records that would change split, for a message


def predict_changes(store: IndexedStore, listing: Listing) -> StoreChanges:
    is_held_out_by_source = store.split in listing.metadata.own_splits.keys() - {"train"}
    with listing.connect() as db:
        db.execute("CREATE TEMP TABLE packed (id TEXT, content TEXT)")
        db.executemany("INSERT INTO packed VALUES (?, ?)", store.open_index().packed_files())
        db.executescript(f"{BY_ITEM}; {BY_FORMER_ID}; {_MATCHES}")
        (kept,) = db.execute(_KEPT, (store.name,)).fetchone()
        moved, example = db.execute(_MOVED, (store.name, is_held_out_by_source)).fetchone()
    return StoreChanges(
        kept,
        f"{format_count(moved, 'record')} of {store.path}, such as {json.loads(example)}," if moved else None,
    )
