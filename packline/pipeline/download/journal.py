"""The URLs that have failed since the last publishing, so that a run which was killed does not ask for them again."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from packline.core.links import NO_ANSWER, Failure
from packline.core.recipe.download import DownloadSettings
from packline.dataset.digests import hash_json
from packline.dataset.output_folder import OutputFolder

_NAME = "failures"
# A lost row costs one request, so nothing is synced.
_SCHEMA = "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS failures (fingerprint, failure, content)"
_WITHOUT_EFFECT = {"connections", "per_host", "max_unavailable", "drop_dead"}

# An item's fingerprint, its `Failure` as JSON, and the content hash of a placeholder.
Entry = tuple[str, str, str | None]


class Journal:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def entries(self) -> Iterator[Entry]:
        return self._db.execute("SELECT * FROM failures ORDER BY rowid")

    def add(self, entries: Iterable[Entry]) -> None:
        self._db.executemany("INSERT INTO failures VALUES (?, ?, ?)", entries)

    def save(self) -> None:
        self._db.commit()

    def forget_unanswered(self) -> None:
        self._db.create_function("is_unanswered", 1, lambda text: Failure.from_json(text).cause in NO_ANSWER)
        self._db.execute("DELETE FROM failures WHERE is_unanswered(failure)")
        self.save()

    def forget_all(self) -> None:
        self._db.execute("DELETE FROM failures")
        self.save()


@contextmanager
def open_journal(output: OutputFolder, settings: DownloadSettings) -> Iterator[Journal]:
    """Each set of settings has its own."""
    path = output.work / f"{_NAME}-{hash_json(settings.model_dump(exclude=_WITHOUT_EFFECT))}.sqlite"
    if not _is_whole(str(path)):
        path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.executescript(_SCHEMA)
        yield Journal(db)


def _is_whole(path: str) -> bool:
    with closing(sqlite3.connect(path)) as db:
        try:
            return bool(db.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok")
        except sqlite3.DatabaseError:
            return False


def remove_journal(output: OutputFolder) -> None:
    """The published indexes now hold the failures, and the next pack may try some of them again."""
    for path in output.work.glob(f"{_NAME}-*"):
        path.unlink()
