"""Take over numbered stores that an old script left, by giving each an index and an entry in the manifest.

The stores themselves are only read. The next pack copies what is good in them, and decodes the rest.
"""

import dataclasses
import json
import secrets
import tempfile
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path

from packline.compat.old_stores import (
    OldStoreSummary,
    checksums_in,
    find_first_difference,
    summarize_old_store,
)
from packline.core.errors import UsageError
from packline.core.messages import format_count
from packline.core.progress import current_listener
from packline.core.recipe.model import ResolvedRecipe
from packline.core.threads import thread_map
from packline.dataset.hashing import CHECKSUM_BYTES
from packline.dataset.index import IndexRow, SourceInfo, open_index_writer
from packline.dataset.manifest import StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.stores import StoreRef
from packline.formats import load_writer
from packline.formats.containers.lmdb import data_file
from packline.pipeline.destinations import open_destination
from packline.pipeline.discover.list_source import list_source
from packline.pipeline.split.assign import split_listing
from packline.pipeline.split.store_plans import plan_store, store_name
from packline.sources.listing import PlannedItem
from packline.storage.disk import file_checksum, link_or_copy
from packline.workers.cores import usable_cores
from packline.workers.pool import Pool, Workers

_SAMPLE = 32
_RANGE = 500
# Stands in the index for a record that is absent or does not decode, so that no check passes it.
_NO_CHECKSUM = bytes(CHECKSUM_BYTES)


def adopt(recipe: ResolvedRecipe, splits: Sequence[str], known_bad: Collection[int]) -> None:
    """Adopt all of these splits' stores that the manifest does not list, or none of them."""
    destination = open_destination(recipe)
    output, manifest = destination.output, destination.output.manifest()
    names = {split: store_name(recipe, split) for split in splits}
    paths = {
        split: output.store(name)
        for split, name in names.items()
        if name not in manifest.stores | manifest.pending and destination.is_occupied(name)
    }
    if not paths:
        return
    stamps = list(map(_stamp, paths.values()))
    workers = Pool(recipe.run.workers or usable_cores(), recipe.run.image_seconds)
    with closing(workers), tempfile.TemporaryDirectory(prefix="packline-") as scratch:
        stores = [_OldStore(output, workers, recipe, split, Path(scratch, split)) for split in paths]
        for store in stores:
            store.compare_sample(known_bad)
        entries = {store.name: store.write_index() for store in stores}
        with destination.lock(workers, None):
            if stamps != list(map(_stamp, paths.values())):
                raise UsageError(f"Something is still writing in {output.path}: stop it, and run again.")
            manifest = output.manifest()
            for store in stores:
                link_or_copy(store.index, output.index(entries[store.name].token))
            manifest.stores = entries | manifest.stores
            destination.write_manifest(manifest)


def _stamp(path: Path) -> tuple[int, int]:
    status = (data_file(path) if data_file(path).exists() else path).lstat()
    return status.st_ino, status.st_mtime_ns


class _OldStore:
    def __init__(
        self, output: OutputFolder, workers: Workers, recipe: ResolvedRecipe, split: str, scratch: Path
    ) -> None:
        self._workers, self._split = workers, split
        self.name = store_name(recipe, split)
        self.index = scratch / "index.sqlite"
        self._path = output.store(self.name)
        self._found: OldStoreSummary = workers.run(summarize_old_store, self._path, recipe)
        self._listing = list_source(recipe, scratch / "listing.sqlite")

        wanted = split_listing(self._listing, _narrow(recipe, split, None, None))[0][split]
        if self._found.reach > wanted:
            raise UsageError(
                f"{self._path} has {format_count(self._found.reach, 'record')}, and only {wanted:,} files fall in "
                f"{split}: restore the folder and the counts that it was made with, or move the store away."
            )
        self._count = max(self._found.reach, min(self._found.declared or 0, wanted))
        self._recipe = _narrow(recipe, split, self._count or None, self._found.digits)
        split_listing(self._listing, self._recipe)
        self._entry = plan_store(self._recipe, self._listing, split, self._count, lambda _: None).entry
        self._store = StoreRef(
            name=self.name,
            split=split,
            path=self._path,
            format=self._entry.format,
            options=self._entry.options,
        )

    def compare_sample(self, known_bad: Collection[int]) -> None:
        """A file that came or went shifts every later one, so the last record tells most."""
        present = [position for position in self._found.positions if position not in known_bad]
        spread = present[:: max(1, len(present) // _SAMPLE)]
        # Several from the end, in case the very last was cut off as it was written.
        ranks = sorted({*spread, *present[-4:]}, reverse=True)
        sample = [next(self._listing.chosen(self.name, rank, rank + 1)) for rank in ranks]
        if item := self._workers.run(find_first_difference, self._store, self._recipe, sample):
            raise UsageError(
                f"Record {item.rank} in {self._path} is not {json.loads(item.id)}, so {self._recipe.source.path} "
                "has changed since that store was made: restore the folder, or move the store away."
            )

    def write_index(self) -> StoreEntry:
        form, listener = self._store.open(), current_listener()
        listener.begin(f"adopt {self.name}", self._count)
        spans = [range(start, min(start + _RANGE, self._count)) for start in range(0, self._count, _RANGE)]
        parts = thread_map(
            lambda span: self._workers.run(checksums_in, self._store, span), spans, self._workers.size
        )
        writer = load_writer(self._entry.format)(self._path, self._entry.options)
        is_whole = not form.count_key or self._found.declared == self._count
        with open_index_writer(self.index) as index:
            for span, sums in zip(spans, parts, strict=True):
                is_whole &= all(sums)
                items = zip(self._listing.chosen(self.name, span.start, span.stop), sums, strict=True)
                index.add(_row(item, form.keys_at(item.rank), own or _NO_CHECKSUM) for item, own in items)
                listener.advance(len(span))
            index.set_closing(writer.closing_entries(self._count, iter(())))
        return dataclasses.replace(
            self._entry,
            records=self._count,
            token=secrets.token_hex(8),
            index_checksum=file_checksum(self.index),
            # With the digest of its inputs, a whole store is current and is not even copied.
            inputs=self._entry.inputs if is_whole and self._count else "",
            listing=self._entry.listing if is_whole and self._count else "",
        )


def _row(item: PlannedItem, keys: list[str], checksums: bytes) -> IndexRow:
    """The source was not read, so nothing is known of the original."""
    listed = (item.rank, item.id, item.fingerprint, item.fields)
    return IndexRow(
        *listed, item.rank, json.dumps(keys), checksums, None, None, 0, None, **SourceInfo()._asdict()
    )


def _narrow(recipe: ResolvedRecipe, split: str, limit: int | None, digits: int | None) -> ResolvedRecipe:
    return recipe.model_copy(
        update={
            "split": recipe.split.model_copy(update={"only": (split,), "limit": limit}),
            "output": recipe.output.model_copy(update={"digits": digits or recipe.output.digits}),
        }
    )
