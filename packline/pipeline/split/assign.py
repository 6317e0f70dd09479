"""Put each listed item in a split."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

import xxhash

from packline.core.errors import DataError, UsageError
from packline.core.messages import did_you_mean
from packline.core.recipe.model import Recipe, ResolvedRecipe, SplitSettings
from packline.dataset.digests import is_shuffled
from packline.formats import load_writer
from packline.pipeline.resize.filters import check_filter
from packline.pipeline.split.rules import build_split_rule, list_divided_splits, list_splits
from packline.pipeline.split.store_plans import store_name
from packline.pipeline.split.stratify import assign_folds
from packline.pipeline.split.units import SplitKey, Units
from packline.sources.listing import PINNED_SPLIT, Listing, SourceMetadata, insert_chosen


def split_listing(listing: Listing, recipe: ResolvedRecipe) -> tuple[dict[str, int], list[str]]:
    """Choose the items. Returns how many each split got, and the warnings so far."""
    source, capabilities = recipe.source.path, load_writer(recipe.output.format).capabilities
    if not listing.metadata.own_splits:
        why = "".join(f" {notice}" for notice in listing.metadata.warnings[:1])
        raise UsageError(
            f"There are no images in {source}: check the path, and that its disk is mounted.{why}"
        )
    if listing.metadata.array_layout is not None and (
        not capabilities.holds_arrays or recipe.resize.size or recipe.augment or recipe.steps
    ):
        raise UsageError(f"{source} holds arrays and no images: pack it with --format tfrecord and no size.")
    named: list[str] = []

    def store_of(split: str) -> str:
        named.append(split)
        if recipe.output.single and len(named) > 1:
            raise UsageError(f"{recipe.output.path} can hold one split: choose it with --splits.")
        return store_name(recipe, split)

    check_filter(recipe.filter, listing.metadata)
    warnings = list(listing.metadata.warnings)
    counts = choose(listing, recipe, store_of, warnings)
    if not any(counts.values()):
        raise UsageError(f"The split takes no image of {source}: raise its counts.")
    return counts, warnings


def choose(
    listing: Listing, recipe: Recipe, store_of: Callable[[str], str], warnings: list[str]
) -> dict[str, int]:
    """Fill the listing's `chosen` table, and return how many items each split got."""
    settings, by_name = recipe.split, recipe.output.index == "filename"
    with listing.connect() as db:
        rule = build_split_rule(
            settings, db, listing.metadata, warnings, checks_groups=recipe.source.is_current
        )
        divided = list_divided_splits(settings, listing.metadata.own_splits)
        splits = list_splits(settings, listing.metadata.own_splits)
        for name in settings.only:
            if name not in splits:
                raise UsageError(did_you_mean("split", name, splits))
        counts = {split: 0 for split in splits if split in (settings.only or splits)}
        stores = {split: store_of(split) for split in counts}
        copies = {split: range(recipe.copies_in(split)) for split in counts}

        def chosen(items: Iterator[Any]) -> Iterator[tuple[Any, ...]]:
            seen, limit = dict.fromkeys(listing.metadata.own_splits, 0), settings.limit
            for item, own_split, item_id, pin in items:
                key = SplitKey(*json.loads(pin)) if pin else None
                if key and key.split in divided and own_split == "train":
                    split: str | None = key.split
                else:
                    split = rule(own_split, seen[own_split], key.id if key else item_id, item)
                    seen[own_split] += 1
                if split in counts and (count := counts[split]) != limit:
                    if by_name:
                        _check_number(item_id, count)
                    for copy in (own := copies[split]):
                        yield stores[split], count * len(own) + copy, copy, item
                    counts[split] = count + 1

        db.create_function("file_number", 1, _parse_file_number, deterministic=True)
        db.execute("DELETE FROM places")
        order = "file_number(id), rowid" if by_name else "rowid"
        insert_chosen(
            db,
            chosen(
                db.execute(f"SELECT rowid, split, coalesce(picture, id), pin FROM items ORDER BY {order}")
            ),
        )
        if settings.folds and "train" in counts:
            _assign_folds(db, settings, listing.metadata, stores["train"])
        for split in counts:
            if is_shuffled(recipe, split):
                _shuffle(db, stores[split], settings.seed)
    held_out = {split: counts[split] for split in divided[1:] if split in counts and not recipe.tile}
    warnings += _warn_of_shares(listing, settings, held_out)
    return counts


def _assign_folds(
    db: sqlite3.Connection, settings: SplitSettings, metadata: SourceMetadata, train: str
) -> None:
    assert settings.folds
    db.execute("CREATE TEMP TABLE train AS SELECT DISTINCT item FROM places WHERE store = ?", (train,))
    units = Units(db, settings, metadata)
    units.load("items.rowid IN temp.train AND reason IS NULL", "earlier.fold", joins_copies=True)
    (count,) = db.execute("SELECT count(*) FROM units").fetchone()
    if count < settings.folds:
        raise UsageError(
            f"split.folds is {settings.folds}, and train has only {count:,} "
            f"{f'values of {settings.group}' if settings.group else 'different pictures'}: ask for fewer."
        )
    assign_folds(units, settings.folds)
    db.execute(
        "UPDATE items SET fold = (SELECT part FROM item_units JOIN units USING (unit) WHERE item = items.rowid)"
    )


def _warn_of_shares(listing: Listing, settings: SplitSettings, counts: Mapping[str, int]) -> Iterator[str]:
    for split, count in () if settings.limit else counts.items():
        size = getattr(settings, split)
        wanted = size if isinstance(size, int) else round(size * listing.metadata.own_splits["train"])
        is_far = count != size if isinstance(size, int) else abs(count - wanted) > max(2, wanted / 3)
        if is_far and (pinned := listing.value(f"SELECT count(*) FROM items WHERE {PINNED_SPLIT} NOT NULL")):
            yield (
                f"{split} has {count:,} items where its share is {wanted:,}, since {pinned:,} copies stay together. "
                "The report shows them."
            )


def _shuffle(db: sqlite3.Connection, store: str, seed: int) -> None:
    """Order a store by a hash of the id, so that items keep their order when others are added or removed.

    A picture's tiles stay together, since they share one decode.
    """
    # Not the split's own hash, which is low for all of valid.
    db.create_function(
        "shuffle_key", 1, lambda id: xxhash.xxh3_64_digest(f"order {seed} {id}".encode()), deterministic=True
    )
    db.execute(
        """CREATE TEMP TABLE shuffled AS
        SELECT row_number() OVER (ORDER BY shuffle_key(coalesce(picture, id)), rank) - 1 AS rank, copy, item
        FROM places CROSS JOIN items ON items.rowid = item WHERE store = ?""",
        (store,),
    )
    db.execute("REPLACE INTO places SELECT ?, rank, copy, item, NULL, NULL, NULL FROM shuffled", (store,))
    db.execute("DROP TABLE shuffled")


def _parse_file_number(item_id: str) -> int:
    stem = PurePosixPath(str(json.loads(item_id))).stem
    return int(stem) if stem.isdecimal() and len(stem) < 18 else -1


def _check_number(item_id: str, rank: int) -> None:
    name, number = json.loads(item_id), _parse_file_number(item_id)
    if number < 0:
        raise UsageError(f"output.index is filename, and {name} is not named by a number: rename it.")
    if number > rank:
        raise DataError(f"output.index is filename, and there is a gap: no file has the number {rank}.")
    if number < rank:
        raise DataError(f"output.index is filename, and {name} is the second file with the number {number}.")
