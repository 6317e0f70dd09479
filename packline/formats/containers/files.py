"""A folder of plain files, one a key."""

import fcntl
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from packline.core.errors import DataError
from packline.formats.containers.base import Container, Entry
from packline.storage.disk import sync_many


class FileContainer(Container):
    """Holds the folder open, so that it reads the same files after a repack has taken the folder's name."""

    def __init__(
        self, path: Path, suffix: str | tuple[str, ...] = "", folders: Sequence[str] = ("",)
    ) -> None:
        """Each of the folders is "", or a name with a slash after it."""
        self._folders = folders
        self._path = path
        self._suffix = suffix
        try:
            self._folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            raise DataError(f"{path} is gone.") from None
        weakref.finalize(self, os.close, self._folder)
        # Tells `is_being_read` not to delete these files yet.
        with suppress(OSError):
            fcntl.flock(self._folder, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def __iter__(self) -> Iterator[str]:
        for folder in filter(lambda name: f"./{name}" in self, self._folders):
            # A descriptor of its own, because forked readers would share the place in the listing.
            listing = self.open(f"./{folder}")
            try:
                with os.scandir(listing) as entries:
                    yield from (folder + entry.name for entry in entries if entry.name.endswith(self._suffix))
            finally:
                os.close(listing)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, key: str) -> bool:
        return os.access(key, os.F_OK, dir_fd=self._folder)

    def open(self, key: str) -> int:
        return os.open(key, os.O_RDONLY, dir_fd=self._folder)

    def get(self, key: str) -> bytes | None:
        try:
            with open(key, "rb", buffering=0, opener=lambda name, _: self.open(name)) as file:
                return file.read()
        except FileNotFoundError:
            return None
        except IsADirectoryError:
            raise DataError(f"{self._path / key} is a folder.") from None


def is_being_read(path: Path) -> bool:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


class FileWriter:
    def __init__(self, path: Path, folders: Sequence[str] = ("",)) -> None:
        for folder in folders:
            (path / folder).mkdir(parents=True, exist_ok=True)
        self._path = path
        self._unsynced: list[str] = []

    def add(self, entries: Iterable[Entry]) -> list[str]:
        keys = []
        for key, value in entries:
            (self._path / key).write_bytes(value)
            keys.append(key)
        self._unsynced += keys
        return keys

    def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self._path / key).unlink(missing_ok=True)

    def commit(self) -> None:
        if self._unsynced:
            sync_many(self._path, self._unsynced)
        self.close()

    def close(self) -> None:
        self._unsynced.clear()
