"""What a new listing makes of a store's records: how many stay, and which would change split."""

import json
from typing import NamedTuple

from packline.core.messages import format_count
from packline.dataset.stores import IndexedStore
from packline.sources.listing import BY_FORMER_ID, BY_ITEM, Listing

# A record's heirs are the item that has its bytes under a new name, or else the items that have its id.
_HEIRS = """
CREATE TEMP TABLE heirs AS SELECT packed.rowid AS record, items.rowid AS item
    FROM packed CROSS JOIN items ON former_id = packed.id AND items.content = packed.content;
INSERT INTO heirs SELECT packed.rowid, items.rowid FROM packed CROSS JOIN items USING (id)
    WHERE former_id IS NULL AND packed.rowid NOT IN (SELECT record FROM heirs);
CREATE TEMP VIEW fates AS SELECT record, store, items.* FROM heirs
    CROSS JOIN items ON items.rowid = heirs.item CROSS JOIN places USING (item);
"""
_KEPT = "SELECT count(DISTINCT record) FROM fates WHERE +store = ? AND reason IS NULL"
# An id that the source gives to items in two splits names two things, and has not moved.
# A file that was moved into or out of one of the source's own held-out splits was moved on purpose.
_MOVED = """SELECT count(DISTINCT record), min(id) FROM fates
    WHERE record NOT IN (SELECT record FROM fates WHERE +store = ?1) AND CASE WHEN former_id IS NULL
    THEN (SELECT count(DISTINCT split) FROM items WHERE items.id = fates.id) = 1
    ELSE split = 'train' AND NOT ?2 END"""


class StoreChanges(NamedTuple):
    kept: int
    moved: str | None  # half a sentence


def predict_changes(store: IndexedStore, listing: Listing) -> StoreChanges:
    is_held_out_by_source = store.split in listing.facts.own_splits.keys() - {"train"}
    with listing.connect() as db:
        db.execute("CREATE TEMP TABLE packed (id TEXT, content TEXT)")
        db.executemany("INSERT INTO packed VALUES (?, ?)", store.open_index().packed_files())
        db.executescript(f"{BY_ITEM}; {BY_FORMER_ID}; {_HEIRS}")
        (kept,) = db.execute(_KEPT, (store.name,)).fetchone()
        moved, example = db.execute(_MOVED, (store.name, is_held_out_by_source)).fetchone()
    return StoreChanges(
        kept,
        f"{format_count(moved, 'record')} of {store.path}, such as {json.loads(example)}," if moved else None,
    )
