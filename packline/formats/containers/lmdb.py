"""LMDB environments, in a folder or as a single file."""

import errno
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import lmdb

from packline.core.errors import DataError
from packline.formats.containers.base import Container, Entry

LMDB_FILES = ("data.mdb", "lock.mdb")
_MAGIC = (0xBEEFC0DE).to_bytes(4, "little")
_FIRST_MAP_BYTES = 64 << 20
# py-lmdb 3 can also write a file format that no older binding opens, and does where the environment says so.
_PORTABLE_FORMAT = {"lib_version": 0} if int(lmdb.__version__.partition(".")[0]) >= 3 else {}


_in_order = False


def expect_reads_in_order() -> None:
    """For a process that goes through stores from end to end. Training's random reads are better without."""
    global _in_order
    _in_order = True


def data_file(path: Path) -> Path:
    return path / "data.mdb" if path.is_dir() else path


def is_lmdb(path: Path) -> bool:
    try:
        if not data_file(path).is_file():
            return False
        with data_file(path).open("rb") as file:
            return _MAGIC in file.read(32)
    except OSError:
        return False


def _key_bytes(key: str) -> bytes:
    return key.encode("utf-8", "surrogateescape")


class LmdbContainer(Container):
    """An open LMDB. Get one from `open_lmdb`. It stays usable in a forked child."""

    def __init__(self, file: Path) -> None:
        self._file, self._own = file, threading.local()
        try:
            # No lock file is needed, or made, because nothing edits a published store.
            # As bytes, since py-lmdb would encode a name as strict UTF-8.
            self._env = lmdb.open(bytes(file), subdir=False, readonly=True, lock=False, readahead=_in_order)
            needed = (self._env.info()["last_pgno"] + 1) * self._env.stat()["psize"]
        except lmdb.Error as error:
            raise DataError(f"{file} does not open as an LMDB ({error}).") from None
        # Reading past the end of the map would kill the process with SIGBUS.
        if (size := file.stat().st_size) < needed:
            self._env.close()
            raise DataError(f"{file} is cut off: it has {size:,} of {needed:,} bytes.")

    def __len__(self) -> int:
        return int(self._env.stat()["entries"])

    def _transaction(self) -> "lmdb.Transaction[bytes]":
        """Each thread keeps one, since py-lmdb never frees those that end in a forked child."""
        if (transaction := getattr(self._own, "transaction", None)) is None:
            transaction = self._own.transaction = self._env.begin()
        return transaction

    def _garbled_error(self, error: Exception, where: str = "") -> DataError:
        self._own.transaction = None  # one that has met damage refuses every later read
        return DataError(f"{self._file} is garbled{where} ({error}).")

    def __iter__(self) -> Iterator[str]:
        try:
            with self._env.begin() as transaction:  # its own, so that a damaged value does not end the walk
                for key in transaction.cursor().iternext(keys=True, values=False):
                    yield bytes(key).decode("utf-8", "surrogateescape")
        except lmdb.Error as error:
            raise self._garbled_error(error) from None

    def __contains__(self, key: str) -> bool:
        try:
            return bool(self._transaction().cursor().set_key(_key_bytes(key)))
        except lmdb.Error as error:
            raise self._garbled_error(error, f" at key {key}") from None

    def has_all(self, keys: Iterable[str]) -> bool:
        try:
            return all(map(self._transaction().cursor().set_key, map(_key_bytes, keys)))
        except lmdb.Error as error:
            raise self._garbled_error(error) from None

    def get(self, key: str) -> bytes | None:
        try:
            return self._transaction().get(_key_bytes(key))
        except (lmdb.Error, MemoryError) as error:
            raise self._garbled_error(error, f" at key {key}") from None


# py-lmdb refuses to open one file twice in a process, so all readers of a file share one handle.
_open: "weakref.WeakValueDictionary[tuple[int, int], LmdbContainer]" = weakref.WeakValueDictionary()
_opening = threading.Lock()


def _renew_lock() -> None:
    global _opening
    _opening = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


def open_lmdb(path: Path) -> LmdbContainer:
    file = data_file(path)
    if not file.is_file():
        renamed = next((other for other in sorted(path.glob("*.mdb")) if is_lmdb(other)), None)
        advice = f": rename {renamed.name} to data.mdb" if renamed else ""
        raise DataError(f"{path} has no data.mdb{advice}." if path.is_dir() else f"{path} is gone.")
    status = file.stat()
    with _opening:
        store = _open.get((status.st_dev, status.st_ino))
        if store is None:
            store = _open[status.st_dev, status.st_ino] = LmdbContainer(file)
    return store


class LmdbWriter:
    """Gathers entries and writes them in one transaction."""

    def __init__(self, path: Path, *, single_file: bool = False) -> None:
        (path.parent if single_file else path).mkdir(parents=True, exist_ok=True)
        self._file = path if single_file else path / "data.mdb"
        self._waiting: list[tuple[bytes, bytes | None]] = []
        self._waiting_bytes = 0

    def add(self, entries: Iterable[Entry]) -> list[str]:
        keys = []
        for key, value in entries:
            keys.append(key)
            self._waiting.append((_key_bytes(key), value))
            self._waiting_bytes += len(value) + 200
        if self._waiting_bytes > 2 * _FIRST_MAP_BYTES:
            self.commit()
        return keys

    def remove(self, keys: Iterable[str]) -> None:
        self._waiting.extend((_key_bytes(key), None) for key in keys)

    def commit(self) -> None:
        # The map grows with the store: one huge map fails on some network disks.
        map_size = (self._file.stat().st_size if self._file.exists() else 0) + _FIRST_MAP_BYTES
        try:
            while not self._write(map_size + 2 * self._waiting_bytes):
                map_size *= 2
        except lmdb.Error as error:
            raise self._as_os_error(error) from error
        self.close()

    def close(self) -> None:
        self._waiting.clear()
        self._waiting_bytes = 0

    def _write(self, map_size: int) -> bool:
        options = {"subdir": False, "lock": False, "mode": 0o666, **_PORTABLE_FORMAT}
        try:
            with (
                lmdb.open(bytes(self._file), map_size=map_size, **options) as env,  # type: ignore[arg-type]
                env.begin(write=True) as transaction,
            ):
                for key, value in self._waiting:
                    if value is None:
                        transaction.delete(key)
                    else:
                        transaction.put(key, value)
        except lmdb.MapFullError:
            return False
        return True

    def _as_os_error(self, error: lmdb.Error) -> Exception:
        """LMDB reports a short write as EIO, so ask the system itself whether the disk takes more."""
        try:
            with self._file.open("ab", buffering=0) as file:
                size = file.tell()
                try:
                    # A write that only partly fits succeeds, and the next one fails.
                    for _ in range(2):
                        file.write(bytes(1 << 20))
                finally:
                    file.truncate(size)
        except OSError as cause:
            return cause
        if isinstance(error, (lmdb.CorruptedError, lmdb.InvalidError, lmdb.PageNotFoundError)):
            return DataError(f"{self._file} is garbled ({error}).")
        return OSError(errno.EIO, str(error), str(self._file))
