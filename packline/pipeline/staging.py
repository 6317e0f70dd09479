"""The stores that a run plans, and the folders in which they are built with their chunks and cached results."""

import dataclasses
import json
import secrets
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from packline.core.errors import DataError
from packline.core.recipe.model import ResolvedRecipe
from packline.dataset.index import recover_index
from packline.dataset.manifest import StoreEntry
from packline.dataset.output_folder import OutputFolder, StagingFolder
from packline.dataset.stores import IndexedStore
from packline.dataset.upgrade import upgrade_entry
from packline.formats import load_writer
from packline.formats.containers.files import is_being_read
from packline.formats.sharded import ShardWriter
from packline.sources.listing import Listing
from packline.storage.disk import write_atomically


class StagingDamaged(DataError):
    """What an earlier run left in a staging folder is lost or damaged."""


@dataclass(frozen=True, kw_only=True)
class PlannedStore:
    """What one store should hold. Its items are in the listing, under its name."""

    name: str
    entry: StoreEntry
    recipe: ResolvedRecipe
    listing: Listing
    items: int
    # Ranks to decode again even if an earlier store has their records.
    remake: Sequence[int] = ()

    @property
    def drops_duplicates(self) -> bool:
        return self.recipe.split.duplicates == "drop"

    def with_entry(self, **changes: Any) -> Self:
        return replace(self, entry=replace(self.entry, **changes))


@dataclass(frozen=True, kw_only=True)
class StagingInfo:
    """The description that a staging folder holds, from which a later run resumes."""

    name: str
    entry: StoreEntry
    # A later run cuts the same chunks whatever its own workers, so that it finds them in the cache.
    workers: int
    remake: list[int]

    def store_in(self, output: OutputFolder) -> IndexedStore:
        folder = output.stage(self.entry.token)
        return IndexedStore.of(self.name, self.entry, folder.store, folder.index)


@dataclass(frozen=True, kw_only=True)
class StagedStore(PlannedStore):
    """A planned store with the folder that it is built in."""

    output: OutputFolder
    workers: int
    reusable_stores: Sequence[IndexedStore]

    @property
    def folder(self) -> StagingFolder:
        return self.output.stage(self.entry.token)

    @property
    def is_sharded(self) -> bool:
        return issubclass(load_writer(self.entry.format), ShardWriter)

    @property
    def target(self) -> IndexedStore:
        return IndexedStore.of(self.name, self.entry, self.folder.store, self.folder.index)

    def start(self) -> Self:
        """Start from nothing, under a new token, which no cached result belongs to."""
        store = self.with_entry(token=secrets.token_hex(8), prefix="", objects="")
        info = StagingInfo(name=self.name, entry=store.entry, workers=self.workers, remake=list(self.remake))
        store.folder.path.mkdir(parents=True)
        write_atomically(store.folder.info, json.dumps(dataclasses.asdict(info)).encode())
        return store

    def restart(self) -> Self:
        """Start again in a new folder, reusing the undamaged records of this one."""
        return replace(self, reusable_stores=(*self.reusable_stores, self.target)).start()


def list_unfinished(output: OutputFolder) -> Iterator[StagingInfo]:
    """What earlier runs staged and did not publish."""
    for folder in map(StagingFolder, sorted(output.stages.glob("*"))):
        try:
            document = json.loads(folder.info.read_bytes())
            info = StagingInfo(**{**document, "entry": StoreEntry(**upgrade_entry(document["entry"]))})
        except (OSError, ValueError, LookupError, TypeError):
            continue
        if info.entry.token == folder.path.name:
            if folder.index.exists():
                recover_index(folder.index)
            yield info


def remove_stale_staging(output: OutputFolder, names: set[str]) -> None:
    """Delete the staging folders of these stores, and replaced stores that no one reads any more."""
    wanted = {info.entry.token for info in list_unfinished(output) if info.name not in names}
    for folder in map(StagingFolder, output.stages.glob("*")):
        if folder.path.name not in wanted and folder.path.is_dir():
            folder.info.unlink(missing_ok=True)
            if not any(is_being_read(child) for child in folder.path.iterdir() if child.is_dir()):
                shutil.rmtree(folder.path, ignore_errors=True)
