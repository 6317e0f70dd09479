"""Keep a renamed or moved file in its split, by storing the id and the class that first decided the split."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping

from packline.core.recipe.model import SplitSettings
from packline.dataset.stores import IndexedStore
from packline.pipeline.split.rules import SplitKey, read_split_fields, stratum_field
from packline.sources.listing import Listing

_MOVED = """SELECT items.id, former_id, min(known.store) FROM items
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
        key = key if _takes_pins(settings) else SplitKey(item_id, {}, key.split)
        key = key if settings.group_copies and not overwrite else key._replace(split=None)
        return item_id, None if key == SplitKey(item_id, {}) else json.dumps(key)

    for store in stores.values():
        if (settings.valid or settings.test) and store.has_whole_index():
            listing.set_pins(itertools.starmap(restore, store.open_index().pins()))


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
    field = stratum_field(settings, listing.metadata)

    def pinned(moved: Iterable[tuple[str, str, str]]) -> Iterator[tuple[str, str]]:
        for item_id, former_id, name in moved:
            pin = indexes[name].pin_of(former_id)
            if pin is None:
                row = next(indexes[name].rows_of(former_id)) if field else None
                values = read_split_fields(former_id, row.as_listed) if row else {}
                pin = json.dumps(SplitKey(former_id, {key: values[key] for key in values.keys() & {field}}))
            yield item_id, pin

    with listing.connect() as db:
        # A pin goes with the bytes, and is not left to whatever has taken their place.
        db.execute(
            """UPDATE items SET pin = NULL WHERE pin NOT NULL AND (former_id NOT NULL
            OR id IN (SELECT former_id FROM items WHERE former_id NOT NULL))"""
        )
        moved = db.execute(_MOVED, (json.dumps(list(indexes)),))
        db.executemany("UPDATE items SET pin = ?2 WHERE id = ?1 AND split = 'train'", pinned(moved))
