"""Put each listed item in a split."""

import json
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from packline.core.errors import DataError, UsageError
from packline.core.recipe.model import Recipe
from packline.core.wording import unknown
from packline.pipeline.split_rules import rule_for
from packline.sources.listing import Listing, insert_chosen


def choose(listing: Listing, recipe: Recipe, store_of: Callable[[str], str]) -> dict[str, int]:
    """Fill the listing's `chosen` table, and return how many items each split got."""
    settings, by_name = recipe.split, recipe.output.index == "filename"
    with listing.connect() as db:
        rule, splits = rule_for(settings, db, listing.own_splits, listing.notices)
        for name in settings.only:
            if name not in splits:
                raise UsageError(unknown("split", name, splits))
        counts = {split: 0 for split in splits if split in (settings.only or splits)}
        stores = {split: store_of(split) for split in counts}
        copies = {split: range(recipe.copies_in(split)) for split in counts}

        def chosen(items: Iterator[Any]) -> Iterator[tuple[Any, ...]]:
            seen, limit = dict.fromkeys(listing.own_splits, 0), settings.limit
            for item, own_split, item_id in items:
                split = rule(own_split, seen[own_split], item_id, item)
                seen[own_split] += 1
                if split in counts and (count := counts[split]) != limit:
                    if by_name:
                        _check_number(item_id, count)
                    for copy in (own := copies[split]):
                        yield stores[split], count * len(own) + copy, copy, item
                    counts[split] = count + 1

        db.create_function("number_in", 1, _number_in, deterministic=True)
        db.execute("DELETE FROM places")
        order = "number_in(id), rowid" if by_name else "rowid"
        insert_chosen(db, chosen(db.execute(f"SELECT rowid, split, id FROM items ORDER BY {order}")))
    return counts


def _number_in(item_id: str) -> int:
    stem = PurePosixPath(str(json.loads(item_id))).stem
    return int(stem) if stem.isdecimal() and len(stem) < 18 else -1


def _check_number(item_id: str, rank: int) -> None:
    name, number = json.loads(item_id), _number_in(item_id)
    if number < 0:
        raise UsageError(f"output.index is filename, and {name} is not named by a number: rename it.")
    if number > rank:
        raise DataError(f"output.index is filename, and there is a gap: no file has the number {rank}.")
    if number < rank:
        raise DataError(f"output.index is filename, and {name} is the second file with the number {number}.")
