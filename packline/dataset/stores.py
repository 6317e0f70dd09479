"""References to stores, which any process can open."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packline.core.errors import DataError, UsageError
from packline.core.splits import display_sort_key
from packline.dataset.index import Index
from packline.dataset.manifest import Manifest, StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.upgrade import recover_schema
from packline.formats import load_format, load_writer
from packline.formats.base import FormatReader, FormatWriter, Options
from packline.formats.containers.shards import split_key
from packline.storage.disk import file_checksum

_LARGE_INDEX_BYTES = 32 << 20


@dataclass(frozen=True, kw_only=True)
class StoreRef:
    """A store as its format's own reader sees it, whoever wrote it."""

    name: str
    split: str | None
    path: Path
    format: str
    options: Options

    def open(self) -> FormatReader:
        return load_format(self.format).reader(self.path, self.options)

    def without_damaged_index(self) -> "StoreRef":
        """The store without any index that is lost or damaged."""
        return self

    @property
    def is_companion(self) -> bool:
        writer = load_format(self.format).writer
        return bool(writer and writer.capabilities.companion)


@dataclass(frozen=True, kw_only=True)
class IndexedStore(StoreRef):
    """A store that packline wrote, or is writing."""

    split: str
    entry: StoreEntry
    index: Path

    @classmethod
    def of(cls, name: str, entry: StoreEntry, path: Path, index: Path) -> "IndexedStore":
        if not entry.schema and entry.index_checksum and index.is_file():
            with suppress(DataError, ValueError, TypeError):  # a damaged index is reported when it is used
                entry = replace(
                    entry, **recover_schema(Index(index), entry.options.get("image", "") is not None)
                )
        return cls(
            name=name,
            split=entry.split,
            path=path,
            format=entry.format,
            options=entry.options,
            entry=entry,
            index=index,
        )

    def writer(self) -> FormatWriter:
        return load_writer(self.format)(self.path, self.options)

    def open_index(self) -> Index:
        return Index(self.index)

    def list_files(self) -> set[str]:
        """Return the paths, within the store's folder, that packline wrote."""
        files = set(self.writer().list_container_files())
        # An LMDB's keys name no files, and it may have millions.
        if self.has_whole_index() and "data.mdb" not in files:
            files.update(split_key(key)[0].removeprefix("./") for key in self.open_index().keys())  # noqa: SIM118
        return files

    def without_index(self) -> StoreRef:
        return StoreRef(
            name=self.name, split=self.split, path=self.path, format=self.format, options=self.options
        )

    def without_damaged_index(self) -> StoreRef:
        return self if self.has_whole_index() else self.without_index()

    def has_whole_index(self) -> bool:
        if not self.index.is_file():
            return False
        # A staged index gets its checksum when it is published.
        if not self.entry.index_checksum:
            return True
        status = self.index.stat()
        if status.st_size < _LARGE_INDEX_BYTES:
            return self.entry.index_checksum == file_checksum(self.index)
        return self.entry.index_checksum == _checksum_while(self.index, status.st_ino, status.st_ctime_ns)


@functools.lru_cache(maxsize=16)
def _checksum_while(path: Path, inode: int, changed: int) -> str:
    """A run asks several times, and a large index takes seconds to read."""
    return file_checksum(path)


@dataclass(frozen=True)
class FoundStores:
    stores: Sequence[StoreRef]

    def titles(self) -> list[str]:
        """What reports call each store: its split, or its name where two stores share a split."""
        splits = [store.split for store in self.stores if not store.is_companion]
        return [
            store.name
            if splits.count(store.split) > (0 if store.is_companion else 1)
            else store.split or ("train" if len(self.stores) == 1 else store.name)
            for store in self.stores
        ]

    def by_split(self) -> dict[str, StoreRef]:
        """Two stores of one split hold the same items, so the newest stands for both."""
        stores: dict[str, StoreRef] = {}
        for title, store in zip(self.titles(), self.stores, strict=True):
            split = store.split if isinstance(store, IndexedStore) else title
            if split not in stores or not store.is_companion:
                stores[split] = store
        return stores

    def indexed(self) -> list[IndexedStore]:
        return [store for store in self.stores if isinstance(store, IndexedStore)]

    def require_whole_indexes(self) -> None:
        for store in self.indexed():
            if not store.has_whole_index():
                raise DataError(
                    f"The index of {store.path} is lost or damaged: `packline repair` restores it."
                )

    def refuse_inside(self, target: Path) -> None:
        """A file that packline writes there would count as damage."""
        if any(target.resolve().is_relative_to(store.path.resolve()) for store in self.indexed()):
            raise UsageError(f"{target} would lie inside a store: choose another place for it.")

    @property
    def is_pending(self) -> bool:
        return False


@dataclass(frozen=True)
class PublishedStores(FoundStores):
    """Those that a manifest lists."""

    stores: Sequence[IndexedStore]
    output: OutputFolder
    manifest: Manifest

    @property
    def is_pending(self) -> bool:
        return bool(self.manifest.pending)


def list_published(output: OutputFolder, manifest: Manifest) -> dict[str, IndexedStore]:
    """The stores that lie under their final names now, also while publishing is half done."""
    entries = dict(manifest.stores)
    for name, entry in manifest.pending.items():
        if output.store(name).exists() and output.store(name).stat().st_ino == entry.inode:
            entries[name] = entry
    return {
        name: IndexedStore.of(name, entry, output.store(name), output.index(entry.token))
        for name, entry in entries.items()
    }


def store_sort_key(store: StoreRef) -> tuple[bool, bool, bool]:
    return store.is_companion, *display_sort_key(store.split)
