"""A folder of downloaded files with a bound on its size, which all the processes of a machine share."""

import fcntl
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ByteSize, TypeAdapter

from packline.core.errors import UsageError

_DRAFT = ".draft"


def parse_byte_size(size: str | int) -> int:
    try:
        return TypeAdapter(ByteSize).validate_python(size)
    except ValueError:
        raise UsageError(f"cache takes a size such as '20GB' or '512MiB', not {size!r}.") from None


class FileCache:
    """A draft has its full size from the start, and is locked while it is filled. So a kill leaves no harm."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self.limit = folder, limit
        folder.mkdir(parents=True, exist_ok=True)

    def open(self, name: str) -> int | None:
        """A descriptor, which marks the file as used."""
        try:
            descriptor = os.open(f"{self.folder}/{name}", os.O_RDONLY)
        except FileNotFoundError:
            return None
        os.utime(descriptor)
        return descriptor

    def discard(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def fetch(self, name: str, size: int, fill: Callable[[Path], None], keep: Collection[str] = ()) -> None:
        """See that the file is there, if it fits beside those to `keep`. Waits where another is fetching it."""
        path, draft = self.folder / name, self.folder / f"{name}{_DRAFT}"
        while True:
            with self._locked():
                is_new = not _is_being_filled(draft)
                if path.exists() or (is_new and not self._make_room(size, keep)):
                    return
                try:
                    file = draft.open("wb" if is_new else "rb")
                except FileNotFoundError:
                    continue
                if is_new:
                    fcntl.flock(file, fcntl.LOCK_EX)
                    file.truncate(size)
            try:
                if is_new:
                    fill(draft)
                    with self._locked():
                        draft.rename(path)
                    return
                fcntl.flock(file, fcntl.LOCK_SH)
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)
                file.close()

    def _make_room(self, needed: int, keep: Collection[str]) -> bool:
        """Delete what was used longest ago."""
        used, spare = 0, []
        for path in self.folder.iterdir():
            is_draft = path.suffix == _DRAFT
            with suppress(FileNotFoundError):
                if not is_draft or _is_being_filled(path):
                    used += (status := path.stat()).st_size
                    spare += (
                        [] if is_draft or path.name in keep else [(status.st_mtime_ns, status.st_size, path)]
                    )
        if used - sum(size for _, size, _ in spare) + needed > self.limit:
            return False
        for _, size, path in sorted(spare):
            if used + needed > self.limit:
                path.unlink(missing_ok=True)
                used -= size
        return True

    @contextmanager
    def _locked(self) -> Iterator[None]:
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            # A worker that was forked meanwhile shares the lock, so closing alone would not free it.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def _is_being_filled(draft: Path) -> bool:
    """One that is not is deleted."""
    try:
        with draft.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
