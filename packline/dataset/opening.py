"""Open one split of an output or a store, on disk or at a URL."""

import dataclasses
import tempfile
import warnings
from pathlib import Path

from packline.core.errors import DataError, UsageError
from packline.core.splits import parse_split_name
from packline.dataset.local_copies import fetch_manifest, index_copy, local_copy, store_url
from packline.dataset.locating import find_published, is_store, locate
from packline.dataset.output_folder import OutputFolder
from packline.dataset.records import Records
from packline.dataset.stores import (
    FoundStores,
    IndexedStore,
    PublishedStores,
    StoreRef,
    list_published,
    store_sort_key,
)
from packline.dataset.streaming import StreamedRecords, can_stream
from packline.storage import objects
from packline.storage.file_cache import FileCache
from packline.storage.urls import cache_folder, check_url_syntax


def choose_store(found: FoundStores, split: str | None) -> StoreRef:
    titles = found.titles()
    if len(found.stores) == 1 and (split is None or found.stores[0].split is None):
        return found.stores[0]
    wanted = parse_split_name(split or "train") or split
    # If stores of several formats hold the split, the newest counts.
    for newest in reversed(found.indexed()):
        if newest.split == wanted and not newest.is_companion:
            return newest
    for title, store in zip(titles, found.stores, strict=True):
        if wanted in (title, store.name):
            return store
    # An old script's store may lie beside those that the manifest lists.
    if isinstance(found, PublishedStores) and wanted in ("train", "valid", "test"):
        beside = found.output.path / wanted
        if not find_published(beside) and is_store(beside):
            return choose_store(locate(beside), None)
    if not found.stores:
        raise DataError("Nothing is published there yet: run the pack again to finish it.")
    raise UsageError(
        f"There is no split '{wanted}' in {found.stores[0].path.parent}: use {' or '.join(titles)}."
    )


def open_on_disk(path: Path, split: str | None) -> Records:
    """Look again after opening, in case a pack published in between."""
    store = choose_store(locate(path), split)
    while True:
        try:
            records: Records | DataError = Records(_with_index_if_there(store))
        except DataError as error:
            records = error
        before, store = store, choose_store(locate(path), split) if isinstance(store, IndexedStore) else store
        if before == store:
            if isinstance(records, DataError):
                raise records
            _check_count_key(records)
            return records


def open_at_url(url: str, split: str | None, cache: int) -> StreamedRecords | Path:
    """Shards of packline's are streamed. Of any other store, this gives a local copy."""
    url = check_url_syntax(url)
    with tempfile.TemporaryDirectory(prefix="packline-") as scratch:
        manifest = fetch_manifest(url, Path(scratch))
    name = None
    if manifest:
        output = OutputFolder(Path(url.partition("://")[2]))
        store = choose_store(
            FoundStores(sorted(list_published(output, manifest).values(), key=store_sort_key)), split
        )
        assert isinstance(store, IndexedStore)
        name, store = store.name, dataclasses.replace(store, index=index_copy(url, store.entry))
        url_of_store = store_url(url, name, store.entry)
        if can_stream(store):
            return StreamedRecords(store, url_of_store, FileCache(cache_folder() / "shards", cache))
    size = sum(one.size for one in objects.list_objects(url_of_store if manifest else url))
    if size > cache:
        warnings.warn(
            f"{url} is read from a whole local copy of {size / 1e6:,.1f} MB, which is more than the cache's "
            f"{cache / 1e6:,.1f} MB: only the tfrecord and webdataset outputs of this version are streamed.",
            stacklevel=4,
        )
    return local_copy(url, only=name)


def _check_count_key(records: Records) -> None:
    key, path = records.format.count_key, records.store.path
    if key is None or records.format.declared_count() is not None:
        return
    lack = f"{path} has no `{records.format.key_text(key)}`"
    if records.index:
        raise DataError(f"{lack}: `packline repair` restores it.")
    warnings.warn(
        f"{lack}, so it may be unfinished: reading the {records.count:,} records that its keys show."
        " `packline pack` makes a complete store of them.",
        stacklevel=4,
    )


def _with_index_if_there(store: StoreRef) -> StoreRef:
    if not isinstance(store, IndexedStore) or store.index.exists():
        return store
    bare = store.without_index()
    if bare.open().count() != store.entry.records:
        raise DataError(f"{store.path} has lost its index and some records: `packline repair` restores them.")
    warnings.warn(f"{store.path} has lost its index: `packline repair` restores it.", stacklevel=5)
    return bare
