"""Each URL of a run's stores, with what is known of it. It is a table on disk, so a long list takes no memory."""

import json
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from packline.core.links import (
    DECIDED_BY,
    LINKED,
    MAY_RECOVER,
    Cause,
    Failure,
    find_host,
    find_origin,
    hide_credentials,
    is_linked,
    make_fingerprint,
    read_expected_hash,
    read_url,
)
from packline.core.recipe.download import DownloadSettings
from packline.core.recipe.model import Recipe
from packline.dataset.index import UNAVAILABLE
from packline.dataset.stores import IndexedStore
from packline.download.requests import Request
from packline.pipeline.download.journal import Entry
from packline.pipeline.rejects import is_retryable
from packline.pipeline.staging import PlannedStore
from packline.sources.listing import DownloadOutcome
from packline.storage.scratch import open_scratch

# A link is `open` until it is known whether it has to be fetched. `listed` ones had their reason in the listing.
# `earlier` is its row in `published`, which has `final` set where asking again would give the same.
_SCHEMA = """
CREATE TABLE links (key INTEGER PRIMARY KEY, store, rank, id, fingerprint, location, host, state,
                    content, reason, detail, earlier, size);
CREATE TABLE published (store, id, fingerprint, reason, detail, content, final);
CREATE TABLE journal (fingerprint PRIMARY KEY ON CONFLICT REPLACE, failure, content) WITHOUT ROWID;
"""
_URL_PART = f"substr({{}}.fingerprint, 1, {len(make_fingerprint(''))})"
_IS_UNAVAILABLE = f"links.reason IS '{UNAVAILABLE}'"
_CAUSE = "json_extract(links.detail, '$[0]')"
# A URL whose hash is in the list is the picture that was meant.
_IS_UNCHECKED = f"fingerprint NOT GLOB '{LINKED}*:*'"


class LinkTable:
    def __init__(self, db: sqlite3.Connection, settings: DownloadSettings) -> None:
        self._db, self._settings = db, settings

    # What is known before any request

    def add_store(self, store: PlannedStore) -> None:
        rows = (
            (
                *(store.name, item.rank, item.id, item.fingerprint, item.location),
                json.dumps(find_host(hide_credentials(read_url(item.location)))),
                *("listed" if item.reason else "open", item.content, item.reason, item.detail),
            )
            for item in store.listing.chosen(store.name)
            if not item.copy and is_linked(item.fingerprint)
        )
        self._db.executemany("INSERT INTO links VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, 0)", rows)

    def add_published(self, store: IndexedStore) -> None:
        before = Recipe.model_validate(store.entry.recipe).download
        changed = (
            cause for cause, key in DECIDED_BY.items() if getattr(before, key) != getattr(self._settings, key)
        )
        again = MAY_RECOVER.union(changed)

        def is_final(fingerprint: str, reason: str | None, detail: str | None) -> bool:
            if reason == UNAVAILABLE:
                return Failure.from_json(detail or "").cause not in again
            return not is_retryable(reason, fingerprint)

        rows = (
            (store.name, *row, is_final(*row[1:4]))
            for row in store.open_index().list_outcomes()
            if is_linked(row[1])
        )
        self._db.executemany("INSERT INTO published VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def settle_known(self, journal: Iterable[Entry], current: Collection[str]) -> None:
        """The `current` stores are whole, so their indexes answer for their pictures too."""
        db = self._db
        db.executemany("INSERT INTO journal VALUES (?, ?, ?)", journal)
        db.execute("CREATE INDEX by_fingerprint ON published (fingerprint, id)")
        db.execute(
            """UPDATE links SET earlier = published.rowid FROM published
            WHERE published.fingerprint = links.fingerprint AND published.id = links.id"""
        )
        db.execute(
            f"""UPDATE links SET state = 'settled', (reason, detail, content) = (old.reason, old.detail, old.content)
            FROM published AS old WHERE state = 'open' AND old.rowid = earlier AND final
            AND (old.reason = '{UNAVAILABLE}' OR links.store IN (SELECT value FROM json_each(?)))""",
            (json.dumps([*current]),),
        )

    def settle_failed_in_this_pack(self) -> None:
        """It comes after the search for earlier records, since two items may share a URL."""
        self._db.execute(
            f"""UPDATE links SET state = 'settled', reason = '{UNAVAILABLE}', detail = failure,
            content = journal.content FROM journal WHERE state = 'open' AND journal.fingerprint = links.fingerprint"""
        )

    # Fetching

    def list_open(self, store: str, most: int) -> Iterator[list[tuple[int, int]]]:
        """Yield keys and ranks, so many at a time. Links may be settled meanwhile."""
        sql, last = "SELECT key, rank FROM links WHERE key > ? AND store = ? AND state = 'open' LIMIT ?", 0
        while batch := self._db.execute(sql, (last, store, most)).fetchall():
            last = batch[-1][0]
            yield batch

    def count_open(self, *, only_new: bool = False) -> int:
        return self._count("state = 'open'" + " AND earlier IS NULL" * only_new)

    def list_requests(self) -> Iterator[Request]:
        sql = "SELECT key, location, fingerprint FROM links WHERE state = 'open'"
        for key, location, fingerprint in self._db.execute(sql):
            yield Request(key, read_url(location), read_expected_hash(fingerprint))

    def list_live_origins(self, most: int) -> list[str]:
        sql = "SELECT location FROM links WHERE content NOT NULL GROUP BY host ORDER BY count(*) DESC LIMIT ?"
        return [find_origin(hide_credentials(read_url(one))) for (one,) in self._db.execute(sql, (most,))]

    def find(self, key: int) -> tuple[str, int, str]:
        """Return its store, rank and fingerprint."""
        sql = "SELECT store, rank, fingerprint FROM links WHERE key = ?"
        found: tuple[str, int, str] = self._db.execute(sql, (key,)).fetchone()
        return found

    def settle(self, outcomes: Mapping[int, DownloadOutcome], state: str = "settled") -> None:
        sql = "UPDATE links SET content = ?2, reason = ?3, detail = ?4, size = ?5, state = ?6 WHERE key = ?1"
        self._db.executemany(sql, ((key, *one, state) for key, one in outcomes.items()))

    def mark_placeholders(self) -> None:
        """Make a picture unavailable that one host gives for many URLs."""
        if not (least := self._settings.placeholder_urls):
            return
        failure = Failure(Cause.PLACEHOLDER, f"its host gives this picture for {least} or more URLs")
        self._db.execute(
            f"""UPDATE links SET state = 'placeholder', reason = '{UNAVAILABLE}', detail = ?
            WHERE NOT {_IS_UNAVAILABLE} AND {_IS_UNCHECKED} AND (content, host) IN (SELECT content, host FROM links
            WHERE content NOT NULL GROUP BY content, host HAVING count(DISTINCT fingerprint) >= ?2)""",
            (failure.as_json(), least),
        )

    def list_new_placeholders(self) -> Iterator[Entry]:
        return self._db.execute("SELECT fingerprint, detail, content FROM links WHERE state = 'placeholder'")

    # What came of it

    def _count(self, where: str, *values: Any) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM links WHERE {where}", values).fetchone()[0])

    def count_available(self, store: str | None = None) -> int:
        return self._count(f"NOT {_IS_UNAVAILABLE} AND store = coalesce(?, store)", store)

    def count_unavailable(self, store: str) -> int:
        return self._count(f"{_IS_UNAVAILABLE} AND store = ?", store)

    def count_new(self) -> Counter[Cause | None]:
        """Count the URLs that no published store knows of, by their failure."""
        sql = f"""SELECT CASE WHEN {_IS_UNAVAILABLE} THEN {_CAUSE} END, count(*) FROM links
            WHERE earlier IS NULL AND state != 'listed' GROUP BY 1"""
        return Counter({cause and Cause(cause): count for cause, count in self._db.execute(sql)})

    def find_example(self, cause: Cause) -> tuple[str, Failure]:
        """Return the host and the failure of one such URL."""
        sql = f"SELECT host, detail FROM links WHERE {_IS_UNAVAILABLE} AND {_CAUSE} = ? LIMIT 1"
        host, detail = self._db.execute(sql, (cause.value,)).fetchone()
        return json.loads(host), Failure.from_json(detail)

    def list_lost(self, replaced: Collection[str]) -> Iterator[tuple[str, Failure]]:
        """Yield the id and failure of each URL whose picture is in these stores, and would be in none."""
        sql = f"""SELECT links.id, links.detail FROM links CROSS JOIN published AS old
            ON old.fingerprint BETWEEN {(url := _URL_PART.format("links"))} AND {url} || ';'
            WHERE {_IS_UNAVAILABLE} AND old.reason IS NULL AND old.content IS NOT links.content
            AND old.store IN (SELECT value FROM json_each(?))
            AND old.rowid NOT IN (SELECT earlier FROM links WHERE earlier NOT NULL AND NOT {_IS_UNAVAILABLE})
            GROUP BY links.key"""
        for item_id, detail in self._db.execute(sql, (json.dumps([*replaced]),)):
            yield str(json.loads(item_id)), Failure.from_json(detail)

    def list_changed(self, store: str) -> Iterator[str]:
        """Yield the ids of the stored pictures whose URLs now give other bytes."""
        sql = """SELECT links.id FROM links CROSS JOIN published AS old ON old.rowid = earlier
            WHERE links.store = ? AND state = 'fetched' AND old.reason IS NULL AND old.content != links.content"""
        return (str(json.loads(item_id)) for (item_id,) in self._db.execute(sql, (store,)))

    def has_news(self, store: str) -> bool:
        """Whether its index is out of date. One passing failure in place of another is no reason to rewrite it."""
        sql = """SELECT links.reason, links.detail, old.reason, old.detail
            FROM links JOIN published AS old ON old.rowid = earlier
            WHERE links.store = ? AND state != 'listed'
            AND (links.reason, links.detail) IS NOT (old.reason, old.detail)"""
        return any(_classify(*row[:2]) != _classify(*row[2:]) for row in self._db.execute(sql, (store,)))

    def list_outcomes(self, store: str) -> Iterator[tuple[int, DownloadOutcome]]:
        """Yield the rank and outcome of each link that the listing does not know about."""
        sql = "SELECT rank, content, reason, detail, size FROM links WHERE store = ? AND state != 'listed'"
        return ((rank, DownloadOutcome(*rest)) for rank, *rest in self._db.execute(sql, (store,)))


def _classify(reason: str | None, detail: str | None) -> str | None:
    if reason != UNAVAILABLE:
        return reason
    return UNAVAILABLE if (cause := Failure.from_json(detail or "").cause) in MAY_RECOVER else cause


@contextmanager
def open_link_table(settings: DownloadSettings) -> Iterator[LinkTable]:
    with open_scratch(_SCHEMA) as db:
        yield LinkTable(db, settings)
