"""Plan a repair: the same items as the index lists, with the source looked at only for those that need it."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from packline.core.errors import DataError, PacklineError, Rejected, UsageError
from packline.core.items import Source
from packline.core.recipe.model import Recipe
from packline.core.splits import split_named
from packline.core.wording import counted, unknown
from packline.dataset.checks import CheckResult, Depth, check_store, has_whole_index
from packline.dataset.digests import for_manifest
from packline.dataset.index import Index, IndexRow, content_hash
from packline.dataset.output_folder import OutputFolder
from packline.dataset.stores import StoreRef, find_published
from packline.pipeline.plan import describe_stage, inputs_digest, open_stages, split_listing
from packline.pipeline.resolve import full_path, resolve_source
from packline.pipeline.run import Job
from packline.pipeline.staging import StagedStore, StagingInfo
from packline.sources import open_source
from packline.sources.listing import Listing, PlannedItem, insert_unlisted


def find_repairable(path: str, splits: Sequence[str], source: str | None) -> tuple[OutputFolder, list[str]]:
    """The output at a path, and the names of its stores that the splits mean."""
    found = find_published(Path(full_path(path)))
    if not (found and found.output and found.manifest):
        raise UsageError(
            f"{path} has no manifest of packline's, so its source is unknown: pack the source into a new output."
        )
    if source and not os.path.exists(full_path(source)):
        raise UsageError(f"There is no source at {source}: check the path.")
    entries = found.manifest.stores | found.manifest.pending
    names = [store.name for store in found.stores] or list(entries)
    wanted = [split_named(split) or split for split in splits]
    known = {title: None for name in names for title in (entries[name].split, name)}
    for split in wanted:
        if split not in known:
            raise UsageError(unknown("split", split, known))
    return found.output, [
        name for name in names if not wanted or name in wanted or entries[name].split in wanted
    ]


def plan_repair(job: Job, names: list[str], indices: Collection[int], source: str | None) -> None:
    stores = [store for name, store in job.published().items() if name in names]
    most = max((store.entry.records for store in stores if store.entry), default=0)
    for index in indices:
        if not 0 <= index < most:
            raise UsageError(f"There is no record {index}: the largest store has {counted(most, 'record')}.")
    job.found = job.rejects_allowed = 0
    job.problems, job.planned, stages = [], [], []
    for store in stores:
        assert store.entry
        named = {index for index in indices if index < store.entry.records}
        findings = check_store(job.workers, store, Depth.VERIFY)
        if not named and findings.ok:
            continue
        recipe = Recipe.model_validate(store.entry.recipe)
        recipe = recipe.model_copy(
            update={
                "source": recipe.source.model_copy(update={"path": source or recipe.source.path}),
                "output": recipe.output.model_copy(update={"path": str(job.output.path)}),
            }
        )
        if has_whole_index(store):
            stage = _from_index(job, store, recipe, findings, named)
            job.rejects_allowed += store.open_index().count_rejects() if stage else 0
        else:
            if stage := _from_recipe(job, store, recipe):
                job.planned.append(stage)
                job.rejects_allowed += (stage.items - store.entry.records) // recipe.copies_in(
                    store.entry.split
                )
        if stage:
            stages.append(stage)
    open_stages(job, stages)
    for stage in stages:
        # Also where the pixel code has changed since: what is whole must stay as it is.
        stage.donors[:0] = [store for store in stores if store.name == stage.name and has_whole_index(store)]
    job.names = [store.name for store in stores]


def _listed(job: Job, store: StoreRef, recipe: Recipe) -> tuple[Recipe, Listing]:
    recipe = recipe.model_copy(update={"source": resolve_source(recipe.source)})
    return recipe, job.list_source(recipe, store.name)


def _source_gone(store: StoreRef, error: PacklineError) -> str:
    return (
        f"The source of {store.path} is gone, so it cannot be repaired: "
        f"if it has moved, give its path with --source. {error}"
    )


def _from_recipe(job: Job, store: StoreRef, recipe: Recipe) -> StagedStore | None:
    """With the index lost, only a source that is just as it was can vouch for the records."""
    assert store.entry
    try:
        recipe, listing = _listed(job, store, recipe)
        items = split_listing(listing, recipe).get(store.entry.split, 0)
    except (UsageError, DataError) as error:
        job.problems.append(_source_gone(store, error))
        return None
    stage = describe_stage(job, recipe, listing, store.entry.split, items)
    if stage.note.entry.inputs == store.entry.inputs:
        return stage
    job.problems.append(
        f"{store.path} has lost its index and the source has changed: pack again to rebuild it."
    )
    return None


def _from_index(
    job: Job, store: StoreRef, recipe: Recipe, findings: CheckResult, named: set[int]
) -> StagedStore | None:
    assert store.entry and store.index
    index, needed = Index(store.index), findings.lost_images | named
    try:
        recipe, listing = _listed(job, store, recipe)
    except PacklineError as error:
        if needed:
            job.problems.append(_source_gone(store, error))
            return None
        listing = Listing(job.listings / f"{store.name}.sqlite")
        listing.write([], recipe.source)

    matcher = _Matcher(job, open_source(recipe.source), store.entry.split, needed, named)
    with listing.connect() as db:
        for row in index.rows():
            insert_unlisted(db, store.name, matcher.chosen(db, row))
        db.execute("DELETE FROM texts")
        db.executemany("INSERT INTO texts VALUES (?, ?, ?, ?)", _texts(index, store.entry.split))
    if matcher.lost:
        some = ", ".join(matcher.lost[:10]) + (", and more" if len(matcher.lost) > 10 else "")
        job.problems.append(
            f"{store.path} is left as it was, since the source of {counted(len(matcher.lost), 'record')} "
            f"has changed or gone: {some}. Restore the source, or pack again to take it as it is now."
        )
        return None

    note = StagingInfo(name=store.name, entry=store.entry, workers=job.workers.size, remake=matcher.remake)
    stage = StagedStore(job.output, note, recipe, listing, index.value("SELECT count(*) FROM records"))
    stage.update(recipe=for_manifest(recipe), index_checksum="")
    if matcher.has_new_fingerprints:
        stage.update(inputs=inputs_digest(stage))
    return stage


def _texts(index: Index, split: str) -> Iterator[tuple[str, ...]]:
    return ((split, *text) for text in index.query("SELECT * FROM texts ORDER BY rowid"))


class _Matcher:
    """Finds each record's item in the source as it is now."""

    def __init__(self, job: Job, source: Source, split: str, needed: set[int], named: set[int]) -> None:
        self._job, self._source, self._split = job, source, split
        self._needed, self._named = needed, named
        self.lost: list[str] = []
        self.remake: list[int] = []
        self.has_new_fingerprints = False

    def chosen(self, db: sqlite3.Connection, row: IndexRow) -> PlannedItem:
        sql = """SELECT location, fingerprint, size FROM items WHERE id = ? AND reason IS NULL AND split NOT NULL
            ORDER BY split != ?"""
        location, fingerprint, size = db.execute(sql, (row.id, self._split)).fetchone() or ("null", None, 0)
        if row.position in self._needed:
            self._vouch(row, location, fingerprint)
        elif fingerprint != row.fingerprint:
            location, fingerprint = "null", row.fingerprint
        fields = row.listed_fields or row.fields
        return PlannedItem(
            row.rank, row.copy, row.id, location, fingerprint or "", size, fields, row.reason, row.detail
        )

    def _vouch(self, row: IndexRow, location: str, fingerprint: str | None) -> None:
        """A copied file has a new time and the same bytes, and an edited one may have kept its time."""
        name = json.loads(row.id)
        self.remake.append(row.rank)
        self.has_new_fingerprints |= fingerprint != row.fingerprint
        if fingerprint is None:
            self.lost.append(f"{name} is gone")
            return
        try:
            now = content_hash(self._source.read(json.loads(location), fingerprint))
        except Rejected as error:
            self.lost.append(f"{name} is {error.reason}")
            return
        if now == row.content_hash or (row.content_hash is None and fingerprint == row.fingerprint):
            return
        if row.position in self._named:
            self._job.warn(
                f"{name} has changed since it was packed, and its record is remade from the new file."
            )
        else:
            self.lost.append(f"{name} has changed")
