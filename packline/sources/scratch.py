"""Temporary tables on disk, which sort and join a listing of any length in flat memory."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager


@contextmanager
def scratch(schema: str) -> Iterator[sqlite3.Connection]:
    # With no name SQLite makes a file that no crash can leave behind. A listing may end on another thread.
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        try:
            database.executescript(f"PRAGMA temp_store = FILE; PRAGMA journal_mode = OFF; {schema}")
            yield database
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise
            raise OSError(errno.ENOSPC, "The temporary folder is full: set TMPDIR to a larger one") from None


def packed(text: str) -> bytes:
    """Any string, as bytes that sort in the same order. SQLite's own text can't hold lone surrogates."""
    return text.encode("utf-8", "surrogatepass")


def unpacked(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")
