"""Put each listed item in a split."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

import xxhash

from packline.errors import DataError, UsageError
from packline.packing.listing import Listing, insert_chosen
from packline.recipe.model import Recipe, SplitSettings
from packline.wording import counted, unknown

# From an item's own split, its place in that split and its id, to its split, or None to leave it out.
Rule = Callable[[str, int, str], str | None]


def choose(listing: Listing, recipe: Recipe, store_of: Callable[[str], str]) -> dict[str, int]:
    """Fill the listing's `chosen` table, and return how many items each split got."""
    settings = recipe.split
    own: dict[str, int] = dict(listing.query("SELECT split, count(*) FROM items GROUP BY split"))
    rule, splits = _rule(settings, own, listing.notices)
    for name in settings.only:
        if name not in splits:
            raise UsageError(unknown("split", name, splits))
    counts = {split: 0 for split in splits if split in (settings.only or splits)}
    stores = {split: store_of(split) for split in counts}
    by_name = recipe.output.index == "filename"

    def chosen(items: Iterator[Any]) -> Iterator[tuple[Any, ...]]:
        seen: Counter[str] = Counter()
        for own_split, *item in items:
            split = rule(own_split, seen[own_split], item[0])
            seen[own_split] += 1
            if split in counts and counts[split] != settings.limit:
                if by_name:
                    _check_number(item[0], counts[split])
                yield stores[split], counts[split], *item
                counts[split] += 1

    with listing.connect() as db:
        db.create_function("number_in", 1, _number_in, deterministic=True)
        db.execute("DELETE FROM chosen")
        order = "number_in(id), rowid" if by_name else "rowid"
        insert_chosen(db, chosen(db.execute(f"SELECT * FROM items ORDER BY {order}")))
    return counts


def _rule(settings: SplitSettings, own: dict[str, int], notices: list[str]) -> tuple[Rule, list[str]]:
    """The rule, and the splits that it makes."""
    train, valid = settings.train, settings.valid
    if "valid" in own or not valid:
        if isinstance(valid, float):
            notices.append(
                "The source has a valid split of its own, which is kept: the fraction is not used."
            )
        caps = {name: cap for name, cap in (("train", train), ("valid", valid)) if isinstance(cap, int)}
        for name, cap in caps.items():
            _check_enough(cap, own.get(name, 0), name)
        splits = [name for name in own if caps.get(name) != 0]
        return lambda split, place, _: split if place < caps.get(split, own[split]) else None, splits

    _check_enough(1, own.get("train", 0), "valid")
    splits = [*own, "valid"]
    if isinstance(valid, float):
        threshold, seed = valid * 2**64, settings.seed % 2**64

        def by_hash(split: str, place: int, item_id: str) -> str:
            is_valid = split == "train" and xxhash.xxh3_64_intdigest(item_id.encode(), seed) < threshold
            return "valid" if is_valid else split

        return by_hash, splits

    _check_enough((1 if train is None else train) + valid, own["train"], "train and valid")
    cut = own["train"] - valid if train is None else train

    def by_count(split: str, place: int, item_id: str) -> str | None:
        if split != "train" or place < cut:
            return split
        return "valid" if place < cut + valid else None

    return by_count, [name for name in splits if name != "train" or cut]


def _check_enough(wanted: int, present: int, purpose: str) -> None:
    if wanted > present:
        raise UsageError(
            f"It takes {counted(wanted, 'item')} for {purpose}, and the source has only {present:,}: ask for fewer."
        )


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
