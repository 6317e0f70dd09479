"""The duplicates among some stores, in an SQLite file, since a group can be as large as the data."""

import itertools
import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from packline.core.schema import Schema
from packline.core.splits import display_sort_key, held_out_sort_key
from packline.dataset.duplicates.labels import make_label_describer
from packline.dataset.index import make_read_only_uri
from packline.dataset.stores import IndexedStore
from packline.workers.crash_marker import CrashMarker

# Members are in order of precedence, so a group's first is the one to keep.
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE members (leader INTEGER, number INTEGER, same_file INTEGER, store TEXT, split TEXT, rank INTEGER,
                      id TEXT, position INTEGER, classes TEXT, picture TEXT, shapes TEXT,
                      PRIMARY KEY (leader, number)) WITHOUT ROWID;
CREATE TABLE groups (leader INTEGER PRIMARY KEY, exact INTEGER, leaks INTEGER, size INTEGER, conflicts INTEGER);
"""
_SUMMARY = """
INSERT INTO groups SELECT leader, max(same_file) = leader,
    count(DISTINCT CASE WHEN position IS NOT NULL THEN split END) > 1, count(*),
    count(DISTINCT classes) > 1 OR count(DISTINCT picture || shapes) > count(DISTINCT picture)
    FROM members GROUP BY leader
"""


class Member(NamedTuple):
    store: str
    split: str
    rank: int
    id: str
    position: int | None  # None: it was dropped
    classes: str | None  # a JSON list, unless it has no label

    def name_classes(self) -> list[str]:
        return list(json.loads(self.classes or "[]"))


class Group(NamedTuple):
    exact: bool
    leaks: bool
    # Whether the copies' labels differ.
    conflicts: bool
    members: Iterator[Member]

    def for_report(self) -> dict[str, Any]:
        """It holds no more than the names, since a group may have a million."""
        sources, dropped = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        for member in self.members:
            sources[member.split].append(name := str(json.loads(member.id)))
            if member.position is None:
                dropped[member.split].append(name)
        splits = sorted(sources, key=display_sort_key)
        return {
            "sources": [name for split in splits for name in sources[split]],
            "splits": [split for split in splits for _ in sources[split]],
            "kind": "exact" if self.exact else "near",
            **({"labels_differ": True} if self.conflicts else {}),
            **({"dropped": [name for split in splits for name in dropped[split]]} if dropped else {}),
        }


def select_comparable(stores: Sequence[IndexedStore]) -> list[IndexedStore]:
    """The first store of each split, since two of one split hold the same items. Held-out splits come first."""
    by_split = {store.split: store for store in reversed(stores)}
    return [by_split[split] for split in sorted(by_split, key=held_out_sort_key)]


def write_duplicates(marker: CrashMarker, stores: Sequence[IndexedStore], path: Path) -> None:
    """In a worker. The stores are `comparable`, and have whole indexes."""
    import numpy as np

    from packline.dataset.duplicates.search import group

    indexes = [store.open_index() for store in stores]
    groups = group(itertools.chain.from_iterable(index.pictures() for index in indexes), path.parent)
    leaders = groups.same_picture
    has_copy = (np.bincount(leaders) > 1)[leaders]
    places = (
        (store, index, describe, rank)
        for store, index in zip(stores, indexes, strict=True)
        for describe in [make_label_describer(Schema(store.entry.schema))]
        for rank, _, _ in index.picture_places()
    )
    rows = (
        (store.name, store.split, rank, row.id, row.position, *describe(row))
        for store, index, describe, rank in itertools.compress(places, has_copy)
        for row in [index.at_rank(rank)]
    )
    members = zip(np.flatnonzero(has_copy), rows, strict=False)
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as db:
        db.executescript(_SCHEMA)
        with db:
            db.executemany(
                "INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                ((int(leaders[at]), int(at), int(groups.same_file[at]), *row) for at, row in members),
            )
            db.execute(_SUMMARY)
    draft.replace(path)


class Duplicates:
    def __init__(self, path: Path) -> None:
        self.path = path

    def _query(self, sql: str, *values: Any) -> Iterator[Any]:
        with closing(sqlite3.connect(make_read_only_uri(self.path), uri=True)) as db:
            for row in db.execute(sql, values):  # noqa: UP028 (the cursor must not outlive the connection)
                yield row

    def is_whole(self) -> bool:
        try:
            self.conflicts()  # an earlier release's file lacks the column
            return list(self._query("PRAGMA quick_check")) == [("ok",)]
        except sqlite3.Error:
            return False

    def count(self) -> int:
        return int(next(self._query("SELECT count(*) FROM groups"))[0])

    def leaks(self) -> int:
        """How many groups have records in more than one split."""
        return int(next(self._query("SELECT total(leaks) FROM groups"))[0])

    def conflicts(self) -> int:
        """How many groups have copies whose labels differ."""
        return int(next(self._query("SELECT total(conflicts) FROM groups"))[0])

    def sizes(self) -> Iterator[int]:
        """In the order of `groups`."""
        return (size for (size,) in self._query("SELECT size FROM groups ORDER BY leaks DESC, leader"))

    def groups(self, *, only_conflicts: bool = False) -> Iterator[Group]:
        """Leaks come first. Read a group's members before asking for the next."""
        rows = self._query(
            f"""SELECT leader, exact, leaks, conflicts, {", ".join(Member._fields)}
            FROM groups JOIN members USING (leader) WHERE conflicts >= ? ORDER BY leaks DESC, leader, number""",
            only_conflicts,
        )
        for (_, exact, leaks, conflicts), members in itertools.groupby(rows, lambda row: row[:4]):
            yield Group(bool(exact), bool(leaks), bool(conflicts), (Member(*row[4:]) for row in members))

    def list_extra_copies(self, store: str, *, drops_conflicts: bool) -> Iterator[tuple[str, str, bool]]:
        """The store's items that have a copy before them: each one's id, that copy's, and whether it is dropped.

        With `drops_conflicts`, the first of copies whose labels differ is among them too.
        """
        return self._query(
            """SELECT later.id, first.id, later.position IS NULL FROM members AS later JOIN groups USING (leader)
            JOIN members AS first ON first.leader = later.leader AND first.number = later.leader
            WHERE later.store = ? AND (later.number != later.leader OR conflicts AND ?)""",
            store,
            drops_conflicts,
        )
