"""Keep the copies of a picture in one split. They are known only once every picture has been decoded."""

import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import xxhash

from packline.core.recipe.model import Recipe, SplitSettings
from packline.core.tiles import split_tile_id
from packline.dataset.stores import IndexedStore
from packline.pipeline.split.units import SplitKey, read_split_fields
from packline.sources.listing import Listing
from packline.workers.crash_marker import CrashMarker

# The ids of augmented copies: packline's own, and Roboflow's.
_COPY_SUFFIX = re.compile(r"#\d+$|(?<=\.rf\.)[0-9a-zA-Z]{20,}\.\w+$")

# The split of each item that belongs with the others, by its id.
CopyGroup = dict[str, str]


def find_copy_groups(
    marker: CrashMarker, stores: Sequence[IndexedStore], recipe: Recipe, scratch: Path
) -> list[CopyGroup]:
    """In a worker. Returns no group unless one of them is in two splits or two folds."""
    import numpy as np

    from packline.dataset.duplicates.search import group_turned, join_groups

    indexes, field = [store.open_index() for store in stores], recipe.split.group

    def list_items() -> Iterator[tuple[str, str, bool]]:
        for store, index in zip(stores, indexes, strict=True):
            yield from (
                (item, store.split, position is not None) for _, item, position in index.picture_places()
            )

    def join_by(keys: Iterator[object]) -> None:
        firsts: dict[object, int] = {}
        join_groups(
            leaders, [at if key is None else firsts.setdefault(key, at) for at, key in enumerate(keys)]
        )

    def list_groups() -> tuple[list[CopyGroup], bool]:
        groups, splits = defaultdict[int, CopyGroup](dict), defaultdict[int, set[object]](set)
        has_copy = (np.bincount(leaders) > 1)[leaders]
        for leader, (item, split, is_record) in itertools.compress(
            zip(leaders, list_items(), strict=True), has_copy
        ):
            groups[leader][item] = split
            splits[leader].update([(split, folds.get(item))] * is_record)
        return list(groups.values()), any(len(own) > 1 for own in splits.values())

    leaders = group_turned(lambda: itertools.chain(*(index.pictures() for index in indexes)), scratch)
    if any("#" in item or ".rf." in item for item, _, _ in list_items()):
        join_by(_COPY_SUFFIX.sub("", str(json.loads(item))) for item, _, _ in list_items())
    if recipe.tile:
        join_by(_COPY_SUFFIX.sub("", split_tile_id(item)[0]) for item, _, _ in list_items())
    folds = dict(itertools.chain(*(index.list_places() for index in indexes))) if recipe.split.folds else {}
    groups, leaks = list_groups()
    if leaks and field:
        rows = (next(index.rows_of(item)) for index in indexes for _, item, _ in index.picture_places())
        join_by(json.dumps(read_split_fields(row.id, row.as_listed).get(field)) for row in rows)
        groups, _ = list_groups()
    return groups if leaks else []


def pin_copies(
    listing: Listing,
    settings: SplitSettings,
    groups: Sequence[CopyGroup],
    published: Mapping[str, IndexedStore],
) -> None:
    """Choose a split for each group, and hold its items there. `published` has the earlier store of each split."""
    indexes = {split: store.open_index() for split, store in published.items() if store.has_whole_index()}
    pins = dict(listing.query("SELECT id, pin FROM items WHERE pin NOT NULL AND split = 'train'"))
    keys = {
        item: SplitKey(*json.loads(pins[item])) if item in pins else SplitKey(item, {})
        for one in groups
        for item in one
    }
    is_counted = any(isinstance(size, int) and size for size in (settings.valid, settings.test))
    room = Counter({"valid": int(settings.valid or 0), "test": int(settings.test or 0)})

    def choose_split(group: CopyGroup) -> str:
        earlier = {split for split, index in indexes.items() for item in group if any(index.rows_of(item))}
        # A model has seen train, so what is like it can no longer be held out.
        if held := earlier or {split for item in group if (split := keys[item].split)}:
            return "train" if "train" in held else min(held)
        if is_counted:
            return next(
                (split for split in sorted(set(group.values())) if room[split] >= len(group)), "train"
            )
        # Any one of them will do, as long as the choice favours no split.
        return group[min(group, key=lambda item: xxhash.xxh3_64_intdigest(f"copies {item}".encode()))]

    # A count is filled up from the other items, and those must have no copies.
    # Stratifying and folds deal the other items out again, which must not part any copies.
    pins_all = is_counted or settings.stratify or settings.folds
    for group in (one for one in groups if pins_all or len(set(one.values())) > 1):
        split = choose_split(group)
        room[split] -= len(group)
        keys |= {item: keys[item]._replace(split=split, leader=min(group)) for item in group}
    listing.set_pins((item, json.dumps(key)) for item, key in keys.items() if key.split)
