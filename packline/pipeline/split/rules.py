"""The ways to take `valid` and `test` out of `train`: by counts, by a hash, by groups, and evenly by label."""

import math
import sqlite3
from collections.abc import Callable, Mapping

from packline.core.errors import UsageError
from packline.core.messages import format_count
from packline.core.recipe.model import SplitSettings
from packline.pipeline.split.stratify import assign_splits
from packline.pipeline.split.units import HASHES, Units, hash_text, read_split_fields
from packline.sources.listing import PINNED_SPLIT, SourceMetadata

# Takes an item's split in the source, its place there, its id and its row. Returns its split, or None.
SplitRule = Callable[[str, int, str, int], str | None]


def list_splits(settings: SplitSettings, own: Mapping[str, int]) -> list[str]:
    """The source's own splits and those taken out of train, less any that are asked to have no items."""
    sizes = {"train": settings.train, "valid": settings.valid, "test": settings.test}
    taken = [name for name in ("valid", "test") if sizes[name] and name not in own]
    return [name for name in (*own, *taken) if sizes.get(name) != 0]


def list_divided_splits(settings: SplitSettings, own: Mapping[str, int]) -> list[str]:
    """The splits that packline makes of the source's train split. It is empty if that stays whole."""
    taken = [name for name in list_splits(settings, own) if name not in own]
    return ["train", *taken] if taken else []


def build_split_rule(
    settings: SplitSettings,
    db: sqlite3.Connection,
    metadata: SourceMetadata,
    notices: list[str],
    *,
    checks_groups: bool,
) -> SplitRule:
    own = metadata.own_splits
    asked = {
        name: size for name, size in (("valid", settings.valid), ("test", settings.test)) if size is not None
    }
    taken = {name: size for name, size in asked.items() if size and name not in own}
    caps = {name: size for name, size in asked.items() if name not in taken and isinstance(size, int)}
    for name in asked:
        if name not in taken and name not in caps:
            notices.append(
                f"The source has a {name} split of its own, which is kept: the fraction is not used. "
                "To split anew, add --set split.resplit=true."
            )
    if taken:
        _check_enough(1, own.get("train", 0), " and ".join(taken))
    elif settings.train is not None:
        caps["train"] = settings.train
    for name, cap in caps.items():
        _check_enough(cap, own.get(name, 0), name)
    room = dict.fromkeys(own, math.inf) | caps

    if settings.group and len(own) > 1 and checks_groups:
        _check_groups_apart(db, settings.group)
    if not taken:
        return lambda split, place, item_id, row: split if place < room[split] else None
    if any(isinstance(size, float) for size in taken.values()):
        divide = _divide_by_fractions(settings, db, metadata, taken.get("valid", 0), taken.get("test", 0))
    else:
        valid, test = int(taken.get("valid", 0)), int(taken.get("test", 0))
        least = 1 if settings.train is None else settings.train
        _check_enough(least + valid + test, own["train"], " and ".join(["train", *taken]))
        train = own["train"] - valid - test if settings.train is None else settings.train
        sizes = (("train", train), ("valid", valid), ("test", test))
        pinned = dict(
            db.execute(f"SELECT {PINNED_SPLIT}, count(*) FROM items WHERE split = 'train' GROUP BY 1")
        )
        divide = _divide_by_counts(*(max(0, size - pinned.get(name, 0)) for name, size in sizes))

    def rule(split: str, place: int, item_id: str, row: int) -> str | None:
        if split == "train":
            return divide(place, item_id, row)
        return split if place < room[split] else None

    return rule


_Divide = Callable[[int, str, int], str | None]


def _divide_by_counts(train: int, valid: int, test: int) -> _Divide:
    def divide(place: int, item_id: str, row: int) -> str | None:
        if place < train + valid:
            return "train" if place < train else "valid"
        return "test" if place < train + valid + test else None

    return divide


def _divide_by_fractions(
    settings: SplitSettings, db: sqlite3.Connection, metadata: SourceMetadata, valid: float, test: float
) -> _Divide:
    # The two shares lie at opposite ends, so that changing one moves nothing into or out of the other.
    def pick_split(number: int) -> str:
        return "valid" if number < valid * HASHES else "test" if HASHES - number <= test * HASHES else "train"

    if not (settings.group or settings.stratify):
        return lambda place, item_id, row: pick_split(hash_text(item_id, settings))
    units = Units(db, settings, metadata)
    earlier = "CASE WHEN earlier.split IN ('train', {}) THEN earlier.split END".format(
        ", ".join(f"'{name}'" for name, share in (("valid", valid), ("test", test)) if share)
    )
    units.load("items.split = 'train'", f"coalesce({PINNED_SPLIT}, {earlier})", joins_copies=False)
    if settings.stratify:
        assign_splits(units, valid, test)

    def divide(place: int, item_id: str, row: int) -> str:
        unit, split = units.find_unit(row)
        return str(split or pick_split(int.from_bytes(unit)))

    return divide


def _check_groups_apart(db: sqlite3.Connection, field: str) -> None:
    """The source's own splits are kept, so a group that is in two of them would leak."""
    db.create_function(
        "group_of",
        2,
        lambda *item: None if (value := read_split_fields(*item).get(field)) in (None, "") else str(value),
    )
    sql = """SELECT group_of(id, fields) AS name FROM items WHERE reason IS NULL
        GROUP BY name HAVING name NOT NULL AND count(DISTINCT split) > 1"""
    if shared := [name for (name,) in db.execute(sql)]:
        raise UsageError(
            f"The source's own splits share {format_count(len(shared), 'value')} of {field}, such as "
            f"{', '.join(shared[:10])}. Add --set split.resplit=true to split anew, "
            "or leave out split.group to pack them as they are."
        )


def _check_enough(wanted: int, present: int, purpose: str) -> None:
    if wanted > present:
        raise UsageError(
            f"The split needs {format_count(wanted, 'item')} for {purpose}, "
            f"and the source has only {present:,}: ask for fewer."
        )
