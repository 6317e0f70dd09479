"""The ways to take `valid` and `test` out of `train`: by counts, by a hash, by groups, and evenly by label."""

import json
import sqlite3
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import xxhash

from packline.core.errors import UsageError
from packline.core.messages import format_count
from packline.core.recipe.model import SplitSettings
from packline.core.schema import FieldType
from packline.sources.listing import PINNED_SPLIT, SourceMetadata

# Takes an item's split in the source, its place there, its id and its row. Returns its split, or None.
SplitRule = Callable[[str, int, str, int], str | None]

_HASHES = 2**64


class SplitKey(NamedTuple):
    """What a file is split by, where that is not its own id and fields. The index stores it."""

    # Its id before it was renamed or moved.
    id: str
    # The field of `split.stratify`, if there was one.
    stratum: dict[str, Any]
    # The split that it shares with its copies.
    split: str | None = None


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
                f"The source has a {name} split of its own, which is kept: the fraction is not used."
            )
    if taken:
        _check_enough(1, own.get("train", 0), " and ".join(taken))
    elif settings.train is not None:
        caps["train"] = settings.train
    for name, cap in caps.items():
        _check_enough(cap, own.get(name, 0), name)
    room = own | caps

    if settings.group and len(own) > 1 and checks_groups:
        _check_groups_apart(db, settings.group)
    if not taken:
        return lambda split, place, item_id, row: split if place < room[split] else None
    if any(isinstance(size, float) for size in taken.values()):
        divide = _divide_by_fractions(
            settings, db, stratum_field(settings, metadata), taken.get("valid", 0), taken.get("test", 0)
        )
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
    settings: SplitSettings, db: sqlite3.Connection, stratum: str | None, valid: float, test: float
) -> _Divide:
    seed = settings.seed % _HASHES

    def hash_text(text: str) -> int:
        return xxhash.xxh3_64_intdigest(text.encode(), seed)

    # The two shares lie at opposite ends, so that changing one moves nothing into or out of the other.
    def pick_split(number: int) -> str:
        return (
            "valid" if number < valid * _HASHES else "test" if _HASHES - number <= test * _HASHES else "train"
        )

    if not (settings.group or settings.stratify):
        return lambda place, item_id, row: pick_split(hash_text(item_id))

    # A unit is what has to stay together: a group, or else one item.
    db.execute("CREATE TEMP TABLE units (item INTEGER PRIMARY KEY, unit BLOB, stratum TEXT)")
    items = db.execute("SELECT rowid, id, fields, reason, pin FROM items WHERE split = 'train'")
    units = ((row, *_read_unit_and_stratum(settings.group, stratum, *item)) for row, *item in items)
    db.executemany(
        "INSERT INTO units VALUES (?, ?, ?)",
        ((row, hash_text(unit).to_bytes(8), of) for row, unit, of in units),
    )
    if not settings.stratify:
        unit_of = "SELECT unit FROM units WHERE item = ?"
        return lambda place, item_id, row: pick_split(
            int.from_bytes(db.execute(unit_of, (row,)).fetchone()[0])
        )

    db.execute("CREATE TEMP TABLE ranks (unit BLOB PRIMARY KEY, place INTEGER, among INTEGER) WITHOUT ROWID")
    db.execute(
        """INSERT INTO ranks SELECT unit, row_number() OVER (PARTITION BY stratum ORDER BY unit) - 1,
        count(*) OVER (PARTITION BY stratum) FROM (SELECT unit, min(stratum) AS stratum FROM units GROUP BY unit)"""
    )

    def divide(place: int, item_id: str, row: int) -> str:
        sql = "SELECT place, among FROM units JOIN ranks USING (unit) WHERE item = ?"
        place, among = db.execute(sql, (row,)).fetchone()
        # Each label keeps one for train, however few it has.
        held = min(int(valid * among + 0.5), among - 1)
        if place < held:
            return "valid"
        return "test" if among - place <= min(int(test * among + 0.5), among - held - 1) else "train"

    return divide


def stratum_field(settings: SplitSettings, metadata: SourceMetadata) -> str | None:
    """A class's name gives the same strata as its label, and stays the same when classes are numbered anew."""
    by_class = (
        settings.stratify == "label" and not settings.group and metadata.types.get("class") == FieldType.CLASS
    )
    return "class" if by_class else settings.stratify


def read_split_fields(item_id: str, fields: str) -> dict[str, Any]:
    """What `split.group` and `split.stratify` can name."""
    values: dict[str, Any] = json.loads(fields)
    path = values.get("file_name", json.loads(item_id))
    if isinstance(path, str) and "/" in path:
        values.setdefault("folder", path.rpartition("/")[0])
    return values


def _read_unit_and_stratum(
    group: str | None, stratum: str | None, item_id: str, fields: str, reason: str | None, pin: str | None
) -> tuple[str, str]:
    first = SplitKey(*json.loads(pin)) if pin else SplitKey(item_id, {})
    values, name = read_split_fields(item_id, fields) | first.stratum, json.loads(item_id)

    def value_of(key: str, field: str) -> str:
        if values.get(field) not in (None, ""):
            return json.dumps(values[field], sort_keys=True)
        if reason:  # it is rejected wherever it goes
            return item_id if key == "group" else ""
        has = ", ".join(values) or "no fields"
        raise UsageError(
            f"split.{key} goes by {field}, and {name} has none (it has {has}): name another field."
        )

    return value_of("group", group) if group else first.id, value_of("stratify", stratum) if stratum else ""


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
            f"{', '.join(shared[:10])}. Put each in one split there, or leave out split.group to pack them as they are."
        )


def _check_enough(wanted: int, present: int, purpose: str) -> None:
    if wanted > present:
        raise UsageError(
            f"The split needs {format_count(wanted, 'item')} for {purpose}, "
            f"and the source has only {present:,}: ask for fewer."
        )
