"""Writes records to numbered shards. They are staged in a hidden folder, and renamed into place whole."""

import fcntl
import io
import os
import shutil
import weakref
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from packline.core.arguments import require_at_least
from packline.core.errors import DataError, UsageError
from packline.formats.containers.tfrecord_frames import frame
from packline.formats.tfrecord.example import encode
from packline.formats.tfrecord.layout import LAYOUT_FILE, Layout, dump_layout, first_difference, layout_of
from packline.tfrecord.files import SHARD_NAME, PathLike, given_layout, shard_name


class Writer:
    """Writes `<name>-000.tfr`, ... and `layout.pkl`, in place of an earlier set of that name.

    The set appears on `close`, at the end of a `with` block, or when the writer is collected. If an error
    ends the block, nothing appears, unless the error is a refused record: then those before it do.
    """

    def __init__(self, folder: PathLike, name: str = "fg", shard_records: int = 64) -> None:
        self._shards = ShardSet(folder, name, shard_records)
        weakref.finalize(self, self._shards.close)

    def write(self, record: Mapping[str, Any]) -> None:
        """Add a record. Raises DataError, and changes nothing, if its layout is not the first record's."""
        try:
            if not isinstance(record, Mapping) or not record:
                raise DataError("A record is a dict with at least one field.")
            layout = layout_of(record)
            self._shards.add(encode(record, layout), layout)
        except DataError as error:
            # A mark on the error: a reference to it would keep the writer alive through the traceback.
            vars(error)["refused_by"] = id(self)
            raise

    def close(self) -> None:
        self._shards.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None or getattr(error, "refused_by", None) == id(self):
            self._shards.close()
        else:
            self._shards.discard()


class ShardSet:
    """The files behind a writer. Nothing on disk changes before the first record."""

    def __init__(self, folder: PathLike, name: str, shard_records: int) -> None:
        if not isinstance(name, str) or not name.isprintable() or name[:1] in ("", ".") or "/" in name:
            raise UsageError(f"The name {name!r} cannot start a file name: use a plain word such as 'train'.")
        self._folder = Path(folder).expanduser().absolute()
        self._name = name
        self._shard_records = require_at_least(1, "shard_records", shard_records)
        self._stage = self._folder / f".{name}.partial"
        self._layout: Layout | None = None
        self._file: io.FileIO | None = None
        self._lock: int | None = None
        self._pid = os.getpid()
        self._records = 0
        self._published = 0
        self._closed = False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"The folder {self._folder} cannot be made ({error.strerror}).") from None

    def add(self, serialized: bytes, layout: Layout) -> None:
        if self._closed:
            raise UsageError("This writer is closed: make a new one.")
        if self._layout is None:
            self._require_shared_layout(layout)
            self._take_stage()
            self._layout = layout
        elif self._pid != os.getpid():
            raise UsageError("A writer belongs to one process: give each its own, with its own name.")
        elif layout != self._layout:
            raise DataError(f"Record {self._records} is refused: {first_difference(layout, self._layout)}.")
        if self._file is None:
            # Unbuffered, so that a forked child has nothing to flush a second time.
            self._file = io.FileIO(self._stage / f"{self._records // self._shard_records}", "w")
        _append(self._file, frame(serialized))
        self._records += 1
        if self._records % self._shard_records == 0:
            self._end_shard()

    def publish_full_shards(self) -> None:
        self._publish(self._records // self._shard_records)

    def close(self) -> None:
        if self._closed or self._pid != os.getpid():
            return
        try:
            self._end_shard()
            self._publish(-(-self._records // self._shard_records))
        finally:
            self.discard()

    def discard(self) -> None:
        self._closed = True
        if self._file is not None:
            self._file.close()
        if self._lock is not None and self._pid == os.getpid():
            shutil.rmtree(self._stage, ignore_errors=True)
            os.close(self._lock)
            self._lock = None

    def _take_stage(self) -> None:
        try:
            self._stage.mkdir(exist_ok=True)
            lock = os.open(self._stage, os.O_RDONLY)
        except OSError as error:
            raise UsageError(f"The folder {self._folder} cannot be written ({error.strerror}).") from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            raise UsageError(f"Another writer has {self._name!r} open in {self._folder}: close it.") from None
        except OSError:
            pass  # Some network disks have no locks.
        self._lock, self._pid = lock, os.getpid()

    def _end_shard(self) -> None:
        if self._file is not None:
            os.fsync(self._file.fileno())
            self._file.close()
            self._file = None

    def _shards_in_folder(self, *, own: bool) -> list[Path]:
        matches = filter(None, map(SHARD_NAME.fullmatch, sorted(os.listdir(self._folder))))
        return [self._folder / match[0] for match in matches if (match["name"] == self._name) == own]

    def _require_shared_layout(self, layout: Layout) -> None:
        others = [path for path in self._shards_in_folder(own=False) if not path.name.startswith(".")]
        if not others or not (self._folder / LAYOUT_FILE).exists():
            return
        if difference := first_difference(layout, given_layout(self._folder)):
            raise DataError(
                f"The records cannot share a layout with {others[0]}: {difference}. Use another folder."
            )

    def _publish(self, shards: int) -> None:
        """Shard 000 goes first and arrives last, so `read` refuses a set that a crash left half swapped."""
        if self._layout is None or shards == self._published:
            return
        if self._published == 0:
            self._require_shared_layout(self._layout)
            with io.FileIO(self._stage / LAYOUT_FILE, "w") as file:
                _append(file, dump_layout(self._layout))
                os.fsync(file.fileno())
            for stale in self._shards_in_folder(own=True):
                stale.unlink()
            (self._stage / LAYOUT_FILE).replace(self._folder / LAYOUT_FILE)
        for number in reversed(range(self._published, shards)):
            (self._stage / f"{number}").replace(self._folder / shard_name(self._name, number))
        self._published = shards
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _append(file: io.FileIO, data: bytes) -> None:
    """All of it or none: a full disk must not leave half a record."""
    start, left = file.tell(), memoryview(data)
    try:
        while left:
            left = left[file.write(left) :]
    except BaseException:
        file.truncate(file.seek(start))
        raise
