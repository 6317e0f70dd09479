"""Keep a renamed or moved file in its split, and every item in its split and its fold as the data grows."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping

from packline.core.recipe.model import SplitSettings
from packline.core.tiles import SOURCE_ID
from packline.dataset.stores import IndexedStore
from packline.pipeline.split.units import SplitKey
from packline.sources.listing import Listing

_MOVED = """SELECT items.id, former_id, min(known.store), picture FROM items
    CROSS JOIN known ON known.id = former_id AND known.content = items.content
    WHERE former_id NOT NULL AND split = 'train' AND known.store IN (SELECT value FROM json_each(?))
    GROUP BY items.rowid"""


def _takes_pins(settings: SplitSettings) -> bool:
    """Only fractions do. With groups or counts, a rename that would change a file's split is refused."""
    return float in (type(settings.valid), type(settings.test)) and not settings.group


def restore_pins(
    listing: Listing, settings: SplitSettings, stores: Mapping[str, IndexedStore], *, overwrite: bool = False
) -> None:
    def restore(item_id: str, pin: str) -> tuple[str, str | None]:
        key = SplitKey(*json.loads(pin))
        key = key if _takes_pins(settings) else key._replace(id=item_id, stratum={})
        key = key if settings.group_copies and not overwrite else key._replace(split=None, leader=None)
        return item_id, None if key == SplitKey(item_id, {}) else json.dumps(key)

    for store in stores.values():
        if (settings.valid or settings.test or settings.folds) and store.has_whole_index():
            listing.set_pins(itertools.starmap(restore, store.open_index().pins()))


def restore_places(
    listing: Listing, settings: SplitSettings, stores: Mapping[str, IndexedStore], *, rest: str | None = None
) -> None:
    """Note each packed item's split and fold, where those depend on the other items.

    `rest` is the split of any item that no index lists.
    """
    with listing.connect() as db:
        for store in stores.values() if settings.stratify or settings.folds else ():
            if store.has_whole_index() and not store.is_companion:
                keeps_folds = store.entry.recipe["split"].get("folds") == settings.folds
                rows = (
                    (id, store.split, fold if keeps_folds else None)
                    for id, fold in store.open_index().list_places()
                )
                db.executemany("INSERT INTO earlier VALUES (?, ?, ?)", rows)
        others = [store for store in stores.values() if store.split != rest]
        if (
            rest
            and settings.stratify
            and not (settings.only or settings.limit)
            and all(one.has_whole_index() for one in others)
        ):
            db.execute("INSERT INTO earlier SELECT id, ?, NULL FROM items", (rest,))


def pin_moved_files(listing: Listing, settings: SplitSettings, stores: Mapping[str, IndexedStore]) -> None:
    if not _takes_pins(settings):
        return
    # A file that was in one of the source's own held-out splits was taken out of it on purpose.
    own = listing.metadata.own_splits.keys() - {"train"}
    indexes = {
        name: store.open_index()
        for name, store in stores.items()
        if store.split not in own and store.has_whole_index()
    }

    def pinned(moved: Iterable[tuple[str, str, str, str | None]]) -> Iterator[tuple[str, str]]:
        for item_id, former_id, name, picture in moved:
            pin = indexes[name].pin_of(former_id)
            if pin is None:
                if picture:  # a tile is split by its picture's id
                    former_id = json.dumps(
                        json.loads(next(indexes[name].rows_of(former_id)).fields)[SOURCE_ID]
                    )
                pin = json.dumps(SplitKey(former_id, {}))
            yield item_id, pin

    with listing.connect() as db:
        # A pin goes with the bytes, and is not left to whatever has taken their place.
        db.execute(
            """UPDATE items SET pin = NULL WHERE pin NOT NULL AND (former_id NOT NULL
            OR id IN (SELECT former_id FROM items WHERE former_id NOT NULL))"""
        )
        moved = db.execute(_MOVED, (json.dumps(list(indexes)),))
        db.executemany("UPDATE items SET pin = ?2 WHERE id = ?1 AND split = 'train'", pinned(moved))
