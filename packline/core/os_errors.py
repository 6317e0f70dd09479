"""Sort the system's errors into temporary ones, which are retried, and those that the user must fix."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from packline.core.errors import TransientError, UsageError

_FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_PERMANENT = {
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOTDIR,
    errno.EEXIST,
    errno.ENAMETOOLONG,
    errno.ELOOP,
    errno.EXDEV,
}
_FULL_DISK = "The disk is full: make room and run the same command again. Finished work is kept."


@contextmanager
def translate_os_errors() -> Iterator[None]:
    """Turn an error of the file system, of memory or of SQLite's I/O into one of packline's."""
    try:
        yield
    except OSError as error:
        if error.errno in _FULL:
            raise UsageError(_FULL_DISK) from error
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        if error.errno in _PERMANENT:
            raise UsageError(f"Cannot use {cause}. Check the path and its permissions.") from error
        raise TransientError(f"Input or output failed ({cause}). Run the same command again.") from error
    except MemoryError as error:
        raise UsageError(
            "There is not enough memory: free some or use fewer --workers, and run the same command again."
        ) from error
    except sqlite3.OperationalError as error:
        code = error.sqlite_errorcode & 0xFF
        if code == sqlite3.SQLITE_FULL:
            raise UsageError(_FULL_DISK) from error
        if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
            raise TransientError(
                f"A working file failed ({error}). Check the room on the disk and run the same command again."
            ) from error
        raise
