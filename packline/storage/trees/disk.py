"""A tree of files on disk."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import IgnoredFiles
from packline.core.own_files import MANIFEST, MANIFEST_START, SIDECAR
from packline.storage.trees.base import File, Skip, Tree, is_junk, too_large

_ABSENT = frozenset({errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EISDIR})

_MOST_EXPECTED_BYTES = 16 << 20

_Identity = tuple[int, int]


def require_on_disk(path: Path) -> None:
    """Refuse a source that isn't there, can't be read, or is a pipe or a device."""
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            os.scandir(path).close()
        elif stat.S_ISREG(mode):
            path.open("rb").close()
        else:
            raise UsageError(f"{path} is a pipe or a device: give a file or a folder.")
    except PermissionError:
        raise UsageError(f"There is no permission to read {path}.") from None
    except OSError as error:
        if error.errno not in _ABSENT:
            raise
        raise UsageError(f"The source {path} does not exist: check the path.") from None


def _rejection(error: OSError | ValueError, path: str) -> Rejected:
    """Why the file is at fault. Any other error may pass, so it is raised again."""
    if isinstance(error, PermissionError):
        return Rejected(Reason.UNREADABLE, f"no permission to read {path}")
    if isinstance(error, ValueError):
        return Rejected(Reason.MISSING, f"no file can be named {path!r}")
    if error.errno in _ABSENT:
        return Rejected(Reason.MISSING, f"there is no file {path}")
    raise error


def _identity(status: os.stat_result) -> _Identity:
    return status.st_dev, status.st_ino


def _identities(paths: Iterable[Path]) -> frozenset[_Identity]:
    found = set()
    for path in paths:
        with suppress(OSError):
            found.add(_identity(path.stat()))
    return frozenset(found)


def _describe(path: str, status: os.stat_result) -> File:
    stamp = f"{status.st_ino:x}:{status.st_ctime_ns:x}"
    return File(path, status.st_size, f"{status.st_size}:{status.st_mtime_ns}", None, stamp)


def _decode_name(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


class DiskTree(Tree):
    """Names cross to the system as UTF-8 bytes, so that ids don't depend on the locale."""

    def __init__(self, root: Path, skip: Skip = frozenset()) -> None:
        self._root = os.path.join(os.fsencode(root), b"")
        self._skip = skip

    def files(self, under: str = "", *, recursive: bool = True) -> Iterator[File | IgnoredFiles]:
        skip = _identities(path for path in self._skip if isinstance(path, Path))
        start = Path(os.fsdecode(self._full(under))).resolve()
        # Each folder comes with those that it lies in: a link to one of them is a loop.
        waiting = [(under, _identities((start, *start.parents)))]
        while waiting:
            folder, above = waiting.pop()
            for found in self._entries(folder):
                if not isinstance(found, tuple):
                    yield found
                    continue
                name, status = found
                is_new_folder = stat.S_ISDIR(status.st_mode) and _identity(status) not in above
                if _identity(status) in skip:
                    yield IgnoredFiles()
                elif stat.S_ISREG(status.st_mode):
                    yield _describe(name, status)
                elif recursive and is_new_folder and not self._is_output(name):
                    waiting.append((f"{name}/", above | {_identity(status)}))
                else:
                    yield IgnoredFiles()

    def names(self, under: str = "") -> list[str]:
        try:
            return sorted(map(_decode_name, os.listdir(self._full(under))))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []

    def has_folder(self, path: str) -> bool:
        return os.path.isdir(self._full(path))

    def file(self, path: str) -> File:
        try:
            status = os.stat(self._full(path))
        except (OSError, ValueError) as error:
            return File(path, problem=_rejection(error, path))
        if not stat.S_ISREG(status.st_mode):
            return File(path, problem=Rejected(Reason.MISSING, f"{path} is not a regular file"))
        return _describe(path, status)

    def _descriptor(self, path: str) -> tuple[int, int]:
        """An open regular file, and its size."""
        try:
            # Without O_NONBLOCK, a pipe that has taken a file's place would never open.
            descriptor = os.open(self._full(path), os.O_RDONLY | os.O_NONBLOCK)
        except (OSError, ValueError) as error:
            raise _rejection(error, path) from None
        try:
            if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                raise Rejected(Reason.MISSING, f"{path} is not a regular file")
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor, status.st_size

    def open(self, path: str) -> IO[bytes]:
        return open(self._descriptor(path)[0], "rb")

    def prefetch(self, path: str) -> None:
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError, ValueError):
                descriptor = os.open(self._full(path), os.O_RDONLY | os.O_NONBLOCK)
                try:
                    os.posix_fadvise(descriptor, 0, _MOST_EXPECTED_BYTES, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(descriptor)

    def read(self, path: str, max_bytes: int) -> bytes:
        descriptor, wanted = self._descriptor(path)
        try:
            blocks, size = [], 0
            # A file can hold more than its size says: it may be growing.
            while max(size, wanted) <= max_bytes and (
                block := os.read(descriptor, max(wanted - size, 1 << 12))
            ):
                blocks.append(block)
                size += len(block)
        finally:
            os.close(descriptor)
        if max(size, wanted) > max_bytes:
            raise too_large(path, max_bytes)
        return b"".join(blocks)

    def part(self, path: str, offset: int, length: int) -> bytes:
        with self.open(path) as file:
            file.seek(offset)
            return file.read(length)

    def _full(self, path: str) -> bytes:
        name = path.encode("utf-8", "surrogateescape")
        return name if path.startswith("/") else self._root + name

    def _entries(self, folder: str) -> Iterator[tuple[str, os.stat_result] | File | IgnoredFiles]:
        try:
            entries = os.scandir(self._full(folder))
        except OSError as error:
            problem = _rejection(error, folder)
            yield File(
                folder, problem=Rejected(problem.reason, f"{folder} can't be listed: {error.strerror}")
            )
            return
        with entries:
            for entry in entries:
                name = _decode_name(entry.name)
                if is_junk(name):
                    yield IgnoredFiles(self._count(entry))
                    continue
                try:
                    yield folder + name, entry.stat()
                except OSError as error:
                    if error.errno == errno.ELOOP:
                        yield IgnoredFiles()
                        continue
                    problem = _rejection(error, folder + name)
                    if error.errno == errno.ENOENT and entry.is_symlink():
                        problem = Rejected(Reason.MISSING, f"{folder}{name} is a broken link")
                    yield File(folder + name, problem=problem)

    @staticmethod
    def _count(junk: os.DirEntry[bytes]) -> int:
        if junk.is_dir(follow_symlinks=False):
            return sum(len(names) for _, _, names in os.walk(junk.path))
        return 1

    def _is_output(self, folder: str) -> bool:
        if folder.endswith(SIDECAR) or os.path.exists(self._full(f"{folder}/.work/packline.lock")):
            return True
        try:
            with self.open(f"{folder}/{MANIFEST}") as file:
                return bool(MANIFEST_START.match(file.read(256)))
        except Rejected:
            return False
