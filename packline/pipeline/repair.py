"""Plan a repair: the same items as the index lists, with the source looked at only for those that need it."""

import json
import os
import sqlite3
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from packline.core.errors import DataError, PacklineError, Rejected, UsageError
from packline.core.links import is_linked
from packline.core.messages import did_you_mean, escape_unprintable, format_count
from packline.core.recipe.model import FilterSettings, ResolvedRecipe
from packline.core.schema import Schema
from packline.core.splits import parse_split_name
from packline.core.steps import StepCode
from packline.dataset.checks import check_store
from packline.dataset.classes import Classes, find_class_problems
from packline.dataset.digests import dump_for_manifest, pixel_digest
from packline.dataset.hashing import content_hash, hash_tile
from packline.dataset.index import IndexRow
from packline.dataset.key_checks import Depth
from packline.dataset.locating import find_published
from packline.dataset.manifest import FORMAT_VERSION
from packline.dataset.output_folder import OutputFolder
from packline.dataset.stores import IndexedStore
from packline.pipeline.discover.list_source import edit_listing, list_for_run
from packline.pipeline.resolve import resolve_source
from packline.pipeline.run import Run
from packline.pipeline.split.assign import split_listing
from packline.pipeline.split.classes import number_classes
from packline.pipeline.split.resume import stage_stores
from packline.pipeline.split.stable_splits import restore_pins, restore_places
from packline.pipeline.split.store_plans import add_digests, plan_store
from packline.pipeline.stage_results import Plan, RejectLimit
from packline.pipeline.staging import PlannedStore
from packline.sources import open_source
from packline.sources.listing import Listing, PlannedItem, insert_unlisted
from packline.sources.listing_writer import write_listing
from packline.storage.paths import full_path


def find_repairable(path: str, splits: Sequence[str], source: str | None) -> tuple[OutputFolder, list[str]]:
    """The output at a path, and the names of its stores that the splits mean."""
    found = find_published(Path(full_path(path)))
    if not found:
        raise UsageError(
            f"{path} has no manifest of packline's, so its source is unknown: pack the source into a new output."
        )
    if source and not os.path.exists(full_path(source)):
        raise UsageError(f"There is no source at {source}: check the path.")
    entries = found.manifest.stores | found.manifest.pending
    names = [store.name for store in found.stores] or list(entries)
    wanted = [parse_split_name(split) or split for split in splits]
    known = {title: None for name in names for title in (entries[name].split, name)}
    for split in wanted:
        if split not in known:
            raise UsageError(did_you_mean("split", split, known))
    return found.output, [
        name for name in names if not wanted or name in wanted or entries[name].split in wanted
    ]


class _Unrepairable(Exception):
    """One store cannot be repaired. The others still are."""


def plan_repair(
    run: Run, names: Sequence[str], indices: Collection[int], source: str | None, code: Sequence[StepCode]
) -> Plan:
    run.progress.begin("diagnose")
    stores = [run.destination.fetch(store) for name, store in run.published().items() if name in names]
    most = max((store.entry.records for store in stores), default=0)
    for index in indices:
        if not 0 <= index < most:
            raise UsageError(
                f"There is no record {index}: the largest store has {format_count(most, 'record')}."
            )
    from_index, from_recipe, rejects = [], [], 0
    warnings: list[str] = []
    problems: list[str] = []
    classes: dict[str, Classes] = {}
    restored: list[str] = []
    for store in stores:
        named = {index for index in indices if index < store.entry.records}
        result = check_store(run.workers, store, Depth.VERIFY)
        classes[store.name] = result.classes
        if not named and result.ok:
            continue
        recipe = _restore_recipe(store, run.output, source, code)
        try:
            if store.has_whole_index():
                from_index.append(
                    _plan_from_index(run, store, recipe, result.lost_images, named, warnings.append)
                )
                rejects += store.open_index().count_rejects()
            else:
                from_recipe.append(planned := _plan_from_recipe(run, store, recipe, warnings.append))
                rejects += (planned.items - store.entry.records) // recipe.copies_in(store.split)
            restored += [f"{store.name}: {key}" for key in (*result.missing, *result.damaged)]
            restored += [f"{store.name}: record {index}" for index in sorted(named - result.lost_images)]
            restored += [] if store.has_whole_index() else [f"{store.name}: its index"]
        except _Unrepairable as problem:
            problems.append(str(problem))
    whole = {store.name: [store] for store in stores if store.has_whole_index()}
    return Plan(
        names=[store.name for store in stores],
        planned=from_recipe,
        # Also where the pixel code has changed since: what is whole must stay as it is.
        staged=[
            replace(one, reusable_stores=[*whole.get(one.name, []), *one.reusable_stores])
            for one in stage_stores(run, [*from_index, *from_recipe])
        ],
        reject_limit=RejectLimit(rejects, "so the store cannot be remade as it was"),
        warnings=list(dict.fromkeys(warnings)),
        problems=problems or find_class_problems(classes),
        summary={"restored": {"total": len(restored), "examples": restored[:10]}},
    )


def _restore_recipe(
    store: IndexedStore, output: OutputFolder, source: str | None, code: Sequence[StepCode]
) -> ResolvedRecipe:
    """A manifest may come from anywhere, so the code of its steps has to come from the caller."""
    kept = store.entry.recipe
    paths = {"source": source or kept["source"]["path"], "output": str(output.path)}
    given = {name: kept[name] | {"path": path} for name, path in paths.items()}
    recipe = ResolvedRecipe.model_validate(kept | given | {"code": code if kept.get("steps") else ()})
    if (
        recipe.steps
        and pixel_digest(recipe, store.split, Schema(store.entry.schema).parts) != store.entry.pixels
    ):
        raise UsageError(
            f"{store.path} was packed with steps ({escape_unprintable(', '.join(recipe.steps))}): "
            "give its recipe with --recipe, with their code as it was, or pack again."
        )
    return recipe.working_in(output.listings)


def _list_source(run: Run, store: IndexedStore, recipe: ResolvedRecipe) -> tuple[ResolvedRecipe, Listing]:
    recipe = recipe.model_copy(update={"source": resolve_source(recipe.source)})
    edit_listing(run.workers, recipe, listing := list_for_run(run, recipe, store.name), run.progress)
    return recipe, listing


def _source_gone_error(store: IndexedStore, error: PacklineError) -> _Unrepairable:
    return _Unrepairable(
        f"The source of {store.path} is gone, so it cannot be repaired: "
        f"if it has moved, give its path with --source. {error}"
    )


def _plan_from_recipe(
    run: Run, store: IndexedStore, recipe: ResolvedRecipe, warn: Callable[[str], None]
) -> PlannedStore:
    """With the index lost, the store can be rebuilt only if the source is unchanged."""
    try:
        recipe, listing = _list_source(run, store, recipe)
        number_classes(listing, recipe, {store.name: store.entry.classes})
        restore_pins(listing, recipe.split, run.published())
        restore_places(listing, recipe.split, run.published(), rest=store.split)
        items = split_listing(listing, recipe)[0].get(store.split, 0)
    except (UsageError, DataError) as error:
        raise _source_gone_error(store, error) from None
    planned = plan_store(recipe, listing, store.split, items, warn)
    if planned.entry.inputs != store.entry.inputs and planned.entry.listing != store.entry.listing:
        raise _Unrepairable(
            f"{store.path} has lost its index and the source has changed: pack again to rebuild it."
        )
    return planned


def _plan_from_index(
    run: Run,
    store: IndexedStore,
    recipe: ResolvedRecipe,
    lost: set[int],
    named: set[int],
    warn: Callable[[str], None],
) -> PlannedStore:
    index, filters = store.open_index(), recipe.filter
    try:
        # The index says what was excluded, whatever that file says now.
        recipe, listing = _list_source(run, store, recipe.model_copy(update={"filter": FilterSettings()}))
        recipe = recipe.model_copy(update={"filter": filters})
    except PacklineError as error:
        if lost or named:
            raise _source_gone_error(store, error) from None
        listing = write_listing(run.output.listings / f"{store.name}.sqlite", [], 0)
    matcher = _Matcher(recipe, store.split, lost | named, named, warn)
    with listing.connect() as db:
        for row in index.rows():
            insert_unlisted(db, store.name, matcher.match(db, row))
    listing.set_texts(store.split, index.texts())
    listing.set_pins(index.pins())
    if matcher.lost:
        some = ", ".join(matcher.lost[:10]) + (", and more" if len(matcher.lost) > 10 else "")
        raise _Unrepairable(
            f"{store.path} is left as it was, since the source of {format_count(len(matcher.lost), 'record')} "
            f"has changed or gone: {some}. Restore the source, or pack again to take it as it is now."
        )
    entry = replace(store.entry, version=FORMAT_VERSION, recipe=dump_for_manifest(recipe), index_checksum="")
    planned = PlannedStore(
        name=store.name,
        entry=entry,
        recipe=recipe,
        listing=listing,
        items=index.count_rows(),
        remake=matcher.remake,
    )
    return add_digests(planned) if matcher.has_new_fingerprints else planned


class _Matcher:
    """Finds each record's item in the source as it is now."""

    def __init__(
        self,
        recipe: ResolvedRecipe,
        split: str,
        needed: set[int],
        named: set[int],
        warn: Callable[[str], None],
    ) -> None:
        self._warn, self._source, self._split = warn, open_source(recipe.source), split
        self._has_tiles = bool(recipe.tile)
        self._needed, self._named = needed, named
        self.lost: list[str] = []
        self.remake: list[int] = []
        self.has_new_fingerprints = False

    def match(self, db: sqlite3.Connection, row: IndexRow) -> PlannedItem:
        sql = """SELECT location, fingerprint, size FROM items WHERE id = ? AND reason IS NULL AND split NOT NULL
            ORDER BY split != ?"""
        location, fingerprint, size = db.execute(sql, (row.id, self._split)).fetchone() or ("null", None, 0)
        if row.position in self._needed:
            self._check_source(row, location, fingerprint)
        elif fingerprint != row.fingerprint:
            location, fingerprint = "null", row.fingerprint
        file = location, fingerprint or "", row.stamp or "", row.size or size
        return PlannedItem(
            row.rank, row.copy, row.id, *file, row.as_listed, row.reason, row.detail, row.content_hash
        )

    def _check_source(self, row: IndexRow, location: str, fingerprint: str | None) -> None:
        """A copied file has a new time and the same bytes, and an edited one may have kept its time."""
        name = json.loads(row.id)
        self.remake.append(row.rank)
        self.has_new_fingerprints |= fingerprint != row.fingerprint
        if fingerprint is None:
            self.lost.append(f"{name} is gone")
            return
        if is_linked(fingerprint):  # the download stage compares it
            return
        try:
            now = content_hash(self._source.read(json.loads(location), fingerprint))
        except Rejected as error:
            self.lost.append(f"{name} is {error.reason}")
            return
        now = hash_tile(now, row.id) if self._has_tiles else now
        if now == row.content_hash or (row.content_hash is None and fingerprint == row.fingerprint):
            return
        if row.position in self._named:
            self._warn(f"{name} has changed since it was packed, and its record is remade from the new file.")
        else:
            self.lost.append(f"{name} has changed")
