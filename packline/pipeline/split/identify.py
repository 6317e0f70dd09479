"""Match listed files to earlier records by their content, so that a touched or renamed file is not decoded again.

A file is hashed only if it may be one that an earlier record was made from, and its stamp does not prove it.
"""

import secrets
import sqlite3
from collections.abc import Iterable
from contextlib import suppress

from packline.core.errors import DataError
from packline.core.links import LINKED
from packline.core.recipe.model import ResolvedRecipe
from packline.core.threads import thread_map
from packline.dataset.stores import IndexedStore
from packline.pipeline.resize.item_reader import hash_items, make_batches
from packline.pipeline.run import Run
from packline.pipeline.staging import list_unfinished
from packline.sources.listing import BY_FORMER_ID, Listing, PlannedItem

_BATCH_ITEMS = 2000

# `store` is null for one that was staged and never published.
_KNOWN = "CREATE TABLE known (store TEXT, id TEXT, fingerprint TEXT, stamp TEXT, size INTEGER, content TEXT)"
_BY_STAMP = """UPDATE items SET content = known.content FROM known WHERE reason IS NULL AND known.id = items.id
    AND known.fingerprint = items.fingerprint AND coalesce(known.stamp, '') = items.stamp"""
_UNMATCHED = "NOT EXISTS (SELECT 1 FROM items WHERE items.id = known.id AND items.content = known.content)"
# A URL cannot be hashed without a download, so it is known by its id alone.
_IS_FILE = f"fingerprint NOT GLOB '{LINKED}*'"
# An upgraded index has no sizes.
_TO_HASH = f"""CREATE TABLE to_hash AS WITH sizes AS MATERIALIZED (SELECT DISTINCT size FROM known WHERE {_UNMATCHED})
    SELECT rowid AS item FROM items WHERE content IS NULL AND reason IS NULL AND {_IS_FILE}
    AND (size IN sizes OR EXISTS (SELECT 1 FROM sizes WHERE size IS NULL))"""
# Where several files have the same bytes, the removed and the added ones are paired in order.
_MOVES = f"""WITH
    removed AS MATERIALIZED (SELECT id, content, row_number() OVER (PARTITION BY content ORDER BY id) AS place
        FROM known WHERE store NOT NULL AND {_UNMATCHED} GROUP BY id, content),
    added AS MATERIALIZED (SELECT rowid AS item, content, row_number() OVER (PARTITION BY content ORDER BY id) AS place
        FROM items WHERE content NOT NULL AND {_IS_FILE} AND NOT EXISTS
        (SELECT 1 FROM known WHERE known.id = items.id AND known.content = items.content AND store NOT NULL))
    UPDATE items SET former_id = removed.id FROM added JOIN removed USING (content, place) WHERE items.rowid = item"""


def identify_files(
    run: Run, recipe: ResolvedRecipe, listing: Listing, published: Iterable[IndexedStore]
) -> bool:
    """Fill in the listing's `content` and `former_id`. Returns whether any file has moved."""
    stores = [(store.name, store) for store in published if store.has_whole_index()]
    staged = [(None, info.store_in(run.output)) for info in list_unfinished(run.output)]
    if not stores and not staged:
        return False
    with listing.connect() as db:
        db.execute(_KNOWN)
        for name, store in (*stores, *staged):
            with suppress(DataError):
                files = ((name, *file) for file in store.open_index().files())
                db.executemany("INSERT INTO known VALUES (?, ?, ?, ?, ?, ?)", files)
        db.execute("CREATE INDEX known_by_id ON known (id)")
        db.execute(_BY_STAMP)
        db.execute(_TO_HASH)
        _hash_candidates(run, recipe, db)
        db.execute(_MOVES)
        db.execute(BY_FORMER_ID)
        return bool(db.execute("SELECT 1 FROM items WHERE former_id NOT NULL").fetchone())


def _hash_candidates(run: Run, recipe: ResolvedRecipe, db: sqlite3.Connection) -> None:
    (count,) = db.execute("SELECT count(*) FROM to_hash").fetchone()
    if not count:
        return
    run.progress.begin("hash", count)
    token = secrets.token_hex(8)
    sql = """SELECT item, 0, id, location, fingerprint, stamp, size, '', NULL, NULL
        FROM to_hash CROSS JOIN items ON items.rowid = item"""
    batches = make_batches((PlannedItem(*row) for row in db.execute(sql)), _BATCH_ITEMS)
    for hashes in thread_map(
        lambda items: run.workers.run(hash_items, recipe.source, token, items, bool(recipe.tile)),
        batches,
        run.workers.size,
    ):
        db.executemany("UPDATE items SET content = ? WHERE rowid = ?", hashes)
        run.progress.advance(len(hashes))
