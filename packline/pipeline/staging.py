"""A stage: the folder in which one store is built, with its index, its chunks and their cached results."""

import dataclasses
import json
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from packline.core.errors import DataError
from packline.dataset.manifest import StoreEntry
from packline.dataset.output_folder import OutputFolder, StagingFolder
from packline.dataset.stores import StoreRef, from_entry
from packline.formats import format_class
from packline.formats.containers.files import is_being_read
from packline.sources.listing import Listing
from packline.storage.disk import write_atomically

if TYPE_CHECKING:
    from packline.core.recipe.model import Recipe


class StagingBroken(DataError):
    """What an earlier run left in the stage is lost or damaged."""


@dataclass(frozen=True, kw_only=True)
class StagingInfo:
    name: str
    entry: StoreEntry
    # A later run cuts the same chunks whatever its own workers, so that it finds them in the cache.
    workers: int
    # Ranks to decode again even where a donor has them.
    remake: list[int]

    def located(self, output: OutputFolder) -> StoreRef:
        folder = output.stage(self.entry.token)
        return from_entry(self.name, self.entry, folder.store, folder.index)


class StagedStore:
    """One store to build in this run. Not a dataclass, so that Prefect does not walk through it."""

    def __init__(
        self, output: OutputFolder, note: StagingInfo, recipe: "Recipe", listing: Listing, items: int
    ) -> None:
        self.output = output
        self.note = note
        self.recipe = recipe
        self.listing = listing
        self.items = items
        self.donors: list[StoreRef] = []

    @property
    def name(self) -> str:
        return self.note.name

    @property
    def folder(self) -> StagingFolder:
        return self.output.stage(self.note.entry.token)

    @property
    def is_sharded(self) -> bool:
        return format_class(self.note.entry.format).is_sharded()

    @property
    def drops_duplicates(self) -> bool:
        return self.recipe.split.duplicates == "drop"

    @property
    def located(self) -> StoreRef:
        return self.note.located(self.output)

    def update(self, **changes: Any) -> None:
        self.note = dataclasses.replace(self.note, entry=dataclasses.replace(self.note.entry, **changes))

    def begin(self) -> None:
        """Start from nothing, under a new token, which no cached result belongs to."""
        self.update(token=secrets.token_hex(8), prefix="", objects="")
        self.folder.path.mkdir(parents=True)
        write_atomically(self.folder.note, json.dumps(dataclasses.asdict(self.note)).encode())

    def begin_again(self) -> None:
        """What is still whole in the broken stage is copied from it."""
        self.donors.append(self.located)
        self.begin()


def left_behind(output: OutputFolder) -> Iterator[StagingInfo]:
    """The stages of earlier runs that did not publish."""
    for folder in map(StagingFolder, sorted(output.stages.glob("*"))):
        try:
            document = json.loads(folder.note.read_bytes())
            note = StagingInfo(**{**document, "entry": StoreEntry(**document["entry"])})
        except (OSError, ValueError, LookupError, TypeError):
            continue
        if note.entry.token == folder.path.name:
            if folder.index.exists():
                # Rolls back a transaction that a kill cut short.
                with suppress(sqlite3.Error), closing(sqlite3.connect(folder.index)) as db:
                    db.execute("SELECT 1 FROM records LIMIT 1")
            yield note


def sweep(output: OutputFolder, names: set[str]) -> None:
    """Delete the stages of these stores, and replaced stores that no one reads any more."""
    wanted = {note.entry.token for note in left_behind(output) if note.name not in names}
    for folder in map(StagingFolder, output.stages.glob("*")):
        if folder.path.name not in wanted and folder.path.is_dir():
            folder.note.unlink(missing_ok=True)
            if not any(is_being_read(child) for child in folder.path.iterdir() if child.is_dir()):
                shutil.rmtree(folder.path, ignore_errors=True)
