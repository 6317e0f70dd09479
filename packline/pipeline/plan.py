"""The split stage: decide which stores to build, and what each may reuse."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any

import xxhash

from packline.core.errors import DataError, UsageError
from packline.core.recipe.model import Recipe
from packline.core.schema import FRAME
from packline.core.splits import held_out_first
from packline.dataset.checks import has_whole_index
from packline.dataset.digests import digest_of, for_manifest, pixel_digest
from packline.dataset.index import Index
from packline.dataset.manifest import StoreEntry
from packline.dataset.ownership import name_taken
from packline.dataset.stores import StoreRef
from packline.formats import format_class
from packline.imaging.augment.transforms import transforms_of
from packline.pipeline import guards
from packline.pipeline.rejects import retryable_rejects
from packline.pipeline.resize import ResizeRequest, any_passes
from packline.pipeline.run import Job
from packline.pipeline.split import choose
from packline.pipeline.staging import StagedStore, StagingInfo, left_behind
from packline.sources.listing import Listing
from packline.workers.crash_marker import CrashMarker

_SINGLE = "store"
_ROWS_A_PIECE = 500


class _Contents:
    def __init__(self, job: Job, listing: Listing, name: str, is_augmented: bool) -> None:
        self._added = {"copy": 0} if is_augmented else {}
        self._listing = listing
        self._name = name
        self.array_layout = listing.array_layout
        self.warn = job.warn

    def _column(self, column: str) -> Iterator[Any]:
        sql = f"SELECT {column} FROM chosen WHERE store = ? AND reason IS NULL ORDER BY rank"
        return (json.loads(value) for (value,) in self._listing.query(sql, self._name))

    def ids(self) -> Iterator[Any]:
        return self._column("id")

    def fields(self) -> Iterator[dict[str, Any]]:
        for fields in self._column("fields"):
            fields.pop(FRAME, None)
            yield fields | self._added

    def source_has_captions(self) -> bool:
        sql = """SELECT EXISTS (SELECT 1 FROM texts)
            OR EXISTS (SELECT 1 FROM items WHERE instr(fields, '"captions": ["'))"""
        return bool(self._listing.value(sql))


def store_name(recipe: Recipe, split: str) -> str:
    return _SINGLE if recipe.output.single else format_class(recipe.output.format).store_name(split)


def split_listing(listing: Listing, recipe: Recipe) -> dict[str, int]:
    """Choose the items, and return how many each split got."""
    source, rules = recipe.source.path, format_class(recipe.output.format).rules
    assert rules
    if not listing.value("SELECT count(*) FROM items"):
        raise UsageError(f"There are no images in {source}: check the path, and that its disk is mounted.")
    if listing.array_layout is not None and (not rules.holds_arrays or recipe.resize.size or recipe.augment):
        raise UsageError(f"{source} holds arrays and no images: pack it with --format tfrecord and no size.")
    named: list[str] = []

    def store_of(split: str) -> str:
        named.append(split)
        if recipe.output.single and len(named) > 1:
            raise UsageError(f"{recipe.output.path} can hold one split: choose it with --splits.")
        return store_name(recipe, split)

    counts = choose(listing, recipe, store_of)
    if not any(counts.values()):
        raise UsageError(f"The split leaves no item of {source} to pack: ask for more.")
    return counts


def plan_pack(job: Job, recipe: Recipe, listing: Listing) -> None:
    counts = split_listing(listing, recipe)
    stores = job.published()
    counts |= _vanished_splits(stores, recipe, counts)
    job.warnings = list(dict.fromkeys(listing.notices))
    job.found, job.ignored = sum(counts.values()), listing.ignored
    job.rejects_allowed = 0 if recipe.output.index == "filename" else recipe.run.rejects_allowed(job.found)
    job.standing_rejects, job.scanned = 0, set()
    check_transforms(job, recipe)
    splits = sorted(counts, key=held_out_first)
    stages = [describe_stage(job, recipe, listing, split, counts[split]) for split in splits]
    _guard(job, recipe, listing, stages, stores)
    stale = [stage for stage in stages if not _is_current(job, stage, stores.get(stage.name))]
    open_stages(job, stale)
    job.names, job.planned = [stage.name for stage in stages], stages


def check_transforms(job: Job, recipe: Recipe) -> None:
    """In a worker, which spares the flow loading albumentations."""
    if recipe.augment:
        job.workers.run(_build_transforms, recipe.augment.transforms)


def _build_transforms(marker: CrashMarker, transforms: Sequence[Any]) -> None:
    transforms_of(transforms)


def _vanished_splits(stores: dict[str, StoreRef], recipe: Recipe, counts: dict[str, int]) -> dict[str, int]:
    """Splits that this very recipe once found in the source. They are now empty, not out of the run."""
    now = for_manifest(recipe)
    return {
        store.entry.split: 0
        for store in stores.values()
        if store.entry and store.entry.recipe == now and store.entry.split not in counts
        if not recipe.output.single
    }


def describe_stage(job: Job, recipe: Recipe, listing: Listing, split: str, items: int) -> StagedStore:
    name, form = store_name(recipe, split), format_class(recipe.output.format)
    if not items:
        job.warn(f"No item falls in {split}, so that store is empty.")
    contents = _Contents(job, listing, name, recipe.augment_in(split) is not None)
    entry = StoreEntry(
        split=split,
        format=recipe.output.format,
        records=0,
        options=json.loads(json.dumps(form.choose_options(recipe, split, contents))),
        recipe=for_manifest(recipe),
        token="",
        index_checksum="",
        pixels=pixel_digest(recipe, split),
        inputs="",
    )
    note = StagingInfo(name=name, entry=entry, workers=job.width, remake=[])
    stage = StagedStore(job.output, note, recipe, listing, items * recipe.copies_in(split))
    stage.update(inputs=inputs_digest(stage))
    return stage


def inputs_digest(stage: StagedStore) -> str:
    """Changes whenever anything changes that could change the store."""
    entry, digest = stage.note.entry, xxhash.xxh3_128()
    # Read in pieces, since a row at a time takes twice as long.
    items = """SELECT group_concat(id || char(31) || fingerprint || char(31) || fields || char(10), '')
        FROM (SELECT * FROM chosen WHERE store = ? AND rank >= ?2 AND rank < ?2 + ?3 ORDER BY rank)"""
    with stage.listing.connect() as db:
        for start in range(0, stage.items, _ROWS_A_PIECE):
            digest.update(db.execute(items, (stage.name, start, _ROWS_A_PIECE)).fetchone()[0].encode())
    for text in stage.listing.query(
        "SELECT * FROM texts WHERE split IN (?, 'train') ORDER BY rowid", entry.split
    ):
        digest.update("\0".join(text).encode() + b"\n")
    limits = [stage.recipe.image.max_pixels, stage.recipe.split.duplicates]
    return digest_of([digest.hexdigest(), entry.format, entry.options, entry.pixels, *limits])


def _guard(
    job: Job, recipe: Recipe, listing: Listing, stages: list[StagedStore], stores: dict[str, StoreRef]
) -> None:
    for stage in stages:
        if stage.name not in stores and job.destination.is_occupied(stage.name):
            raise name_taken(job.output.store(stage.name))
        rivals = [
            store for store in stores.values() if guards.is_rival(store, stage.note.entry.split, recipe)
        ]
        if not job.overwrite:
            for store in [stores[stage.name]] if stage.name in stores else rivals:
                guards.check_content(store, recipe)

    items = {stage.name: stage.items for stage in stages}
    inputs = {stage.name: stage.note.entry.inputs for stage in stages}
    for name, store in stores.items():
        assert store.entry
        if store.entry.inputs == inputs.get(name):
            continue  # it would hold the same items
        is_written, whole_index = name in items, has_whole_index(store)
        is_sibling = name == store_name(recipe, store.entry.split) and store.format == recipe.output.format
        moved = whole_index and (is_written or is_sibling) and guards.moved_items(listing, store)
        if (
            moved
            and not is_written
            and (job.overwrite or store.entry.recipe["source"]["path"] != recipe.source.path)
        ):
            job.warn(f"{moved} have ids that are now in another split too. That store is left as it was.")
        elif moved and not job.overwrite:
            raise UsageError(
                f"{moved} would change split: use --overwrite, or split by a plain fraction, which moves nothing."
            )
        if is_written and not job.overwrite:
            guards.check_loss(store, guards.kept_records(listing, store) if whole_index else items[name])


def _is_current(job: Job, stage: StagedStore, store: StoreRef | None) -> bool:
    """Whether the published store is just what building the stage would give."""
    if not (store and store.entry and store.index) or store.entry.inputs != stage.note.entry.inputs:
        return False
    if not job.has_every_key(store):
        return False
    if rows := retryable_rejects(Index(store.index)):
        rejects = [
            (next(stage.listing.chosen(stage.name, row.rank, row.rank + 1)), row.reason) for row in rows
        ]
        order = ResizeRequest(
            recipe=stage.recipe, target=store, arrays=stage.listing.array_layout is not None
        )
        if job.workers.run(any_passes, order, rejects):
            return False
    job.scanned.add(stage.name)
    job.standing_rejects += store.open_index().count_rejects()
    return True


def open_stages(job: Job, stages: list[StagedStore]) -> None:
    """Go on with an earlier run's stage where it was building the same thing, or else begin one."""
    stores, earlier = job.published(), list(left_behind(job.output))
    fresh = []
    for stage in stages:
        same = [note for note in earlier if _can_resume(job, stage, note)]
        if same:
            earlier.remove(same[0])
            stage.note = dataclasses.replace(stage.note, workers=same[0].workers)
            stage.update(token=same[0].entry.token)
        else:
            fresh.append(stage)
    rebuilt = [(stores[stage.name], stage) for stage in fresh if stage.name in stores]
    alike = [(old, new) for old, new in rebuilt if old.entry and old.entry.pixels == new.note.entry.pixels]
    guards.check_room(job.output, sum(guards.room_to_rebuild(old, new.items) for old, new in alike))
    for stage in fresh:
        stage.begin()
    donors = [*filter(has_whole_index, stores.values()), *(note.located(job.output) for note in earlier)]
    for donor in donors:
        assert donor.entry
        takers = [stage for stage in stages if stage.note.entry.pixels == donor.entry.pixels]
        if takers and donor in stores.values():
            job.destination.fetched(donor)
        elif takers:
            job.destination.gather_shards(donor.entry.token)
        for stage in takers:
            stage.donors.insert(0 if donor.name == stage.name else len(stage.donors), donor)
    job.stages = list({stage.name: stage for stage in (*job.stages, *stages)}.values())


def _can_resume(job: Job, stage: StagedStore, note: StagingInfo) -> bool:
    if (note.name, note.entry.inputs, note.remake) != (
        stage.name,
        stage.note.entry.inputs,
        stage.note.remake,
    ):
        return False
    index = note.located(job.output).index
    assert index
    try:
        # A reject that now passes would move every later record.
        return not index.exists() or not index.stat().st_size or not retryable_rejects(Index(index))
    except DataError:
        return False
