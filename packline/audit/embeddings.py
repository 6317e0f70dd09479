"""The embeddings of an output's pictures, kept by the hash of each picture. So only new ones cost anything."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from packline.audit.pictures import Picture

_SCHEMA = """
CREATE TABLE IF NOT EXISTS embeddings (image_hash TEXT PRIMARY KEY ON CONFLICT IGNORE, vector BLOB);
CREATE TEMP TABLE pictures (split, position, id, image_hash, class_name, whole);
"""
_MISSING = """CREATE TEMP TABLE missing AS SELECT split, position, image_hash, min(rowid) AS first FROM pictures
    WHERE image_hash NOT NULL AND image_hash NOT IN (SELECT image_hash FROM embeddings)
    GROUP BY image_hash ORDER BY first"""
_NUMBERED = """CREATE TEMP TABLE numbered AS SELECT * FROM pictures
    WHERE image_hash IN (SELECT image_hash FROM embeddings) ORDER BY rowid"""


class Embeddings:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Prefect runs each task on a thread of its choice, and one at a time.
        self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)

    def close(self) -> None:
        self._db.close()

    def set_pictures(self, pictures: Iterable[tuple[str, Picture]]) -> tuple[int, int]:
        """Takes each with its split. Returns how many there are, and how many different ones lack an embedding."""
        self._db.executescript(_SCHEMA)
        with self._db:
            rows = ((split, *picture) for split, picture in pictures)
            count = self._db.executemany("INSERT INTO pictures VALUES (?, ?, ?, ?, ?, ?)", rows).rowcount
            self._db.execute(_MISSING)
        return count, self._db.execute("SELECT count(*) FROM missing").fetchone()[0]

    def list_missing(self, span: range) -> list[tuple[str, int, str]]:
        sql = "SELECT split, position, image_hash FROM missing WHERE rowid > ? AND rowid <= ?"
        return self._db.execute(sql, (span.start, span.stop)).fetchall()

    def add(self, hashes: Iterable[str], vectors: NDArray[np.float16]) -> None:
        with self._db:
            self._db.executemany(
                "INSERT INTO embeddings VALUES (?, ?)", zip(hashes, map(bytes, vectors), strict=True)
            )

    def write_matrix(self, file: IO[bytes]) -> NDArray[np.float16]:
        """Number the pictures that have an embedding, and map the file as a matrix with a row for each."""
        self._db.executescript(f"DROP TABLE IF EXISTS temp.numbered; {_NUMBERED}")
        sql = "SELECT vector FROM numbered CROSS JOIN embeddings USING (image_hash) ORDER BY numbered.rowid"
        count = sum(bool(file.write(vector)) for (vector,) in self._db.execute(sql))
        file.flush()
        return np.memmap(file, np.float16, "r").reshape(count, -1) if count else np.zeros((0, 1), np.float16)

    def list_column(self, column: str) -> Iterator[Any]:
        return itertools.chain.from_iterable(
            self._db.execute(f"SELECT {column} FROM numbered ORDER BY rowid")
        )

    def find_picture(self, number: int) -> tuple[str, str]:
        """Return its split and its id."""
        found: tuple[str, str] = self._db.execute(
            "SELECT split, id FROM numbered WHERE rowid = ?", (int(number) + 1,)
        ).fetchone()
        return found
