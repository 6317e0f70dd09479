"""Temporary tables on disk, which sort and join a listing of any length in flat memory."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

# A long listing is then written with an eighth of the system calls.
LARGE_PAGES = "PRAGMA page_size = 32768;"


def temporary_database(schema: str) -> sqlite3.Connection:
    # With no name SQLite makes a file that no crash can leave behind. A listing may end on another thread.
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"{LARGE_PAGES} PRAGMA temp_store = FILE; PRAGMA journal_mode = OFF; {schema}")
    return database


@contextmanager
def translate_full_disk() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
            raise
        raise OSError(errno.ENOSPC, "The temporary folder is full: set TMPDIR to a larger one") from None


@contextmanager
def open_scratch(schema: str) -> Iterator[sqlite3.Connection]:
    with translate_full_disk(), closing(temporary_database(schema)) as database:
        yield database


def to_blob(text: str) -> bytes:
    """Any string, as bytes that sort in the same order. SQLite's own text can't hold lone surrogates."""
    return text.encode("utf-8", "surrogatepass")


def from_blob(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")
