"""What the page asks for, apart from HTTP: screens of records, one record, and marks."""

import os
import threading
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from packline.core.errors import UsageError
from packline.core.messages import escape_unprintable, format_count
from packline.core.own_files import MANIFEST
from packline.dataset.key_checks import locate_safely
from packline.dataset.locating import on_disk
from packline.dataset.stores import IndexedStore, PublishedStores
from packline.storage.urls import is_url
from packline.view import drawing
from packline.view.filtering import Filter, select_records
from packline.view.findings import find_records
from packline.view.marks import MarkFile
from packline.view.repack import write_commands
from packline.view.snapshot import Snapshot
from packline.workers.fork_server import ForkServer
from packline.workers.pool import Pool, Workers

SCREEN = 60


class Outdated(Exception):
    """The page is of an earlier pack, so its numbers name other records now."""


class Viewer:
    """Of one snapshot."""

    def __init__(self, output: str, snapshot: Snapshot, workers: Workers, exclude: Path | None) -> None:
        self.output, self.snapshot, self._workers = output, snapshot, workers
        self.recipe = next((store.entry.recipe for store in snapshot.found.indexed()), {})
        beside = f"{output.rpartition('/')[2] if is_url(output) else output}.exclude.txt"
        path = Path(os.path.abspath(exclude or self.recipe.get("filter", {}).get("exclude") or beside))
        snapshot.found.refuse_inside(path)
        encoding = self.recipe.get("source", {}).get("encoding")
        self.marks = MarkFile(path, [split.name for split in snapshot.splits], encoding)

    def _ask(self, function: Any, number: int) -> Any:
        if not 0 <= number < self.snapshot.count:
            raise UsageError(f"There is no record {number}: the output has {self.snapshot.count:,}.")
        split = self.snapshot.find_split(number)
        return self._workers.run(function, split.store, self.snapshot.version, number - split.numbers.start)

    def _describe(self, numbers: Sequence[int]) -> list[dict[str, Any]]:
        tiles: dict[int, dict[str, Any]] = {}
        for split in self.snapshot.splits:
            if own := [number for number in numbers if number in split.numbers]:
                positions = [number - split.numbers.start for number in own]
                found = self._workers.run(
                    drawing.describe_tiles, split.store, self.snapshot.version, positions
                )
                tiles |= {
                    n: tile | {"number": n, "split": split.name} for n, tile in zip(own, found, strict=True)
                }
        return [tiles[number] for number in numbers if number in tiles]

    def list_screen(self, wanted: Filter) -> dict[str, Any]:
        marked = self.marks.read()
        matches = select_records(self.snapshot, wanted, marked)
        places = range(wanted.start - 1, min(wanted.start - 1 + SCREEN, len(matches.numbers)))
        tiles = [
            tile
            | {
                "note": escape_unprintable(matches.explain(place)),
                "is_marked": marked.has_record(tile["split"], tile["id"]),
            }
            for place, tile in zip(
                places, self._describe(matches.numbers[places.start : places.stop].tolist()), strict=True
            )
        ]
        count, total = len(matches.numbers), format_count(self.snapshot.count, "record")
        lead = (
            f"{total}." if count == self.snapshot.count and not wanted.finding else f"{count:,} of {total}."
        )
        return {
            "tiles": tiles,
            "status": " ".join([lead, *matches.remarks]),
            "next": places.stop + 1 if places.stop < count else None,
            "is_final": matches.is_final,
        }

    def draw_tile(self, number: int) -> bytes | None:
        picture: bytes | None = self._ask(drawing.draw_tile, number)
        return picture

    def describe_record(self, number: int) -> dict[str, Any]:
        record, split = self._ask(drawing.describe_record, number), self.snapshot.find_split(number)
        source = split.store.entry.recipe["source"] if isinstance(split.store, IndexedStore) else {}
        return dict(record) | {
            "split": split.name,
            "position": number - split.numbers.start,
            "sources": [
                escape_unprintable(path)
                for path in (source.get("path"), *source.get("more_paths", ()))
                if path
            ],
            "is_marked": self.marks.read().has_record(split.name, record["id"]),
        }

    def mark(self, numbers: Sequence[int], is_marked: bool) -> None:
        records = [(tile["split"], tile["id"]) for tile in self._describe(numbers)]
        if not is_marked:
            self.marks.remove(records)
            return
        indexes = {
            one.name: one.store.open_index()
            for one in self.snapshot.splits
            if isinstance(one.store, IndexedStore)
        }

        def is_shared(split: str, item_id: str) -> bool:
            """Stores with no index mostly number their records from 0."""
            others = (indexes.get(other.name) for other in self.snapshot.splits if other.name != split)
            return any(index is None or any(index.rows_of(item_id)) for index in others)

        self.marks.add((*record, is_shared(*record)) for record in records)

    @cached_property
    def _commands(self) -> list[str]:
        return write_commands(self.snapshot.found, self.output, self.marks.path)

    def describe_marks(self) -> dict[str, Any]:
        """Counts those that are still in the output, and so are yet to be applied."""
        marked = self.marks.read()
        count = len(find_records(self.snapshot, "marked", marked).numbers) if marked.lines else 0
        return {
            "count": count,
            "file": escape_unprintable(str(self.marks.path)),
            "commands": self._commands if count else [],
        }


class Viewers:
    """Gives the viewer of what is published now."""

    def __init__(self, output: str, forks: ForkServer, size: int, exclude: Path | None) -> None:
        self._output, self._path = output, os.fspath(on_disk(output))
        self._forks, self._exclude, self._start_pool = forks, exclude, partial(Pool, size, forks=forks)
        self._workers = self._start_pool()
        self._lock = threading.Lock()
        self._stamp = (0, 0)
        self._viewer = self._open()

    def _open(self) -> Viewer:
        found = self._workers.run(locate_safely, self._path)
        output = self._output
        if isinstance(found, PublishedStores) and not is_url(output):
            output = str(found.output.path)  # the path may name one of its stores
        return Viewer(output, Snapshot(found, self._workers, self._start_pool), self._workers, self._exclude)

    def get(self, version: str | None = None) -> Viewer:
        with self._lock:
            found = self._viewer.snapshot.found
            if isinstance(found, PublishedStores) and self._has_changed(found):
                self._viewer.snapshot.is_replaced = True
                self._viewer = self._open()
            if version not in (None, self._viewer.snapshot.version):
                raise Outdated
            return self._viewer

    def close(self) -> None:
        self._workers.close()
        self._forks.close()

    def _has_changed(self, found: PublishedStores) -> bool:
        status = (found.output.home / MANIFEST).stat()
        if (stamp := (status.st_ino, status.st_mtime_ns)) == self._stamp:
            return False
        if found.output.manifest() != found.manifest:
            return True
        self._stamp = stamp
        return False
