"""Read the images of Parquet files one at a time, where Arrow reads whole pages."""

import itertools
import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from packline.core.errors import Reason, Rejected
from packline.core.threads import thread_map
from packline.sources.layouts.parquet.columns import Columns
from packline.storage.temp_files import make_once, temp_path_for
from packline.storage.trees.base import T, Tree
from packline.workers.cores import usable_cores

_BATCH_BYTES, _BUFFER_BYTES = 8 << 20, 1 << 20
_MOST_STEPS_BACK = 8
_LARGE_GROUP = 64 << 20


@contextmanager
def open_parquet(tree: Tree, path: str, metadata: Any = None) -> Iterator[Any]:
    """Raises Rejected, also while it is read."""
    with tree.open(path) as file:
        try:
            yield pq.ParquetFile(file, metadata=metadata, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowException, UnicodeError, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise Rejected(
                Reason.CORRUPT, f"{path} is cut off or is no Parquet ({str(error)[:100]})"
            ) from None


def is_large(file: Any, group: int) -> bool:
    return bool(file.metadata.row_group(group).total_byte_size >= _LARGE_GROUP)


def each_group(tree: Tree, path: str, file: Any, read: Callable[[Any, int], Iterator[T]]) -> Iterator[T]:
    """In order. Threads read small groups ahead, since Arrow and the hash let go of the GIL."""

    def ahead(group: int) -> Iterable[T]:
        if is_large(file, group):
            return read(file, group)
        with open_parquet(tree, path, file.metadata) as own:
            return list(read(own, group))

    def has_room(groups: Sequence[int]) -> bool:
        return sum(file.metadata.row_group(group).total_byte_size for group in groups) < _LARGE_GROUP

    for results in thread_map(ahead, range(file.num_row_groups), min(4, usable_cores()), has_room):
        yield from results
    pa.default_memory_pool().release_unused()


def rows_of(file: Any, group: int, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
    described = file.metadata.row_group(group)
    rows = max(1, min(256, _BATCH_BYTES * described.num_rows // max(1, described.total_byte_size)))
    for batch in file.iter_batches(rows, [group], columns, use_threads=False):
        yield from batch.to_pylist()


@contextmanager
def _writing_copy(path: Path) -> Iterator[Callable[[bytes], None]]:
    """A copy has the images, and then their offsets from the last to the first."""
    offsets = array("q", [0])
    with path.open("wb") as file:
        yield lambda data: offsets.append(offsets[-1] + file.write(data))
        file.write(offsets[::-1])


class GroupReader:
    """It goes on through a row group while it is asked in order. Otherwise each group is copied out once."""

    def __init__(self, tree: Tree, column: str | None, work: str, *, in_order: bool) -> None:
        self._tree, self._column, self._work = tree, column, work
        self._steps_back = 0 if in_order else _MOST_STEPS_BACK
        self._versions: dict[str, str] = {}
        self._next = ("", 0, 0)
        self._rest: Iterator[bytes] = iter(())

    def _images(self, path: str, group: int) -> Iterator[bytes]:
        with open_parquet(self._tree, path) as file:
            if group < file.num_row_groups:
                columns = Columns(file.schema_arrow, path, self._column)
                for row in rows_of(file, group, [columns.image, *columns.parts]):
                    yield from (data or b"" for data, _ in columns.files_in(row))

    def read(self, path: str, group: int, number: int) -> bytes:
        self._steps_back += (path, group, number) < self._next
        if self._steps_back >= _MOST_STEPS_BACK or self._place(path, group).exists():
            return self._from_copy(path, group, number)
        goes_on = (path, group) == self._next[:2] and number >= self._next[2]
        rest, start = (self._rest, self._next[2]) if goes_on else (self._images(path, group), 0)
        self._next = ("", 0, 0)
        data = next(itertools.islice(rest, number - start, None), b"")
        self._next, self._rest = (path, group, number + 1), rest
        return data

    def _place(self, path: str, group: int) -> Path:
        if path not in self._versions:
            file = self._tree.file(path)
            self._versions[path] = f"{path} {file.fingerprint} {file.stamp}"
        return temp_path_for(self._work, f"{self._versions[path]} {group}", ".rows")

    @contextmanager
    def keeping(self, file: Any, path: str, group: int) -> Iterator[Callable[[bytes], None]]:
        """For the listing to hand each image to. A large group may be one page, too large for each worker to hold."""
        if not is_large(file, group):
            yield lambda data: None
            return
        (place := self._place(path, group)).parent.mkdir(parents=True, exist_ok=True)
        with _writing_copy(draft := place.with_suffix(".listed")) as keep:
            yield keep
        draft.rename(place)

    def _from_copy(self, path: str, group: int, number: int) -> bytes:
        def copy(draft: Path) -> None:
            with _writing_copy(draft) as keep:
                for data in self._images(path, group):
                    keep(data)

        with make_once(self._place(path, group), copy).open("rb") as rows:
            rows.seek(-8 * (number + 2), os.SEEK_END)
            stop, start = array("q", rows.read(16))
            rows.seek(start)
            return rows.read(stop - start)
