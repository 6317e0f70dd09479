"""The URLs that gave no picture: their counts, and a table of what became of every URL."""

import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from packline.core.links import URL_FIELD, Cause, Failure, find_host, hide_credentials
from packline.core.messages import format_count
from packline.dataset.index import NO_REJECTS, UNAVAILABLE
from packline.dataset.stores import IndexedStore
from packline.report.model import Report
from packline.storage.scratch import open_scratch

URL_TABLE = "report.urls.parquet"
_MOST_HOSTS, _NAMED = 100, 5
_ROWS_PER_GROUP = 20_000
_TEXTS, _NUMBERS = (
    ("id", "url", "host", "split", "status", "reason", "detail"),
    ("position", "width", "height"),
)


def select_with_urls(stores: Iterable[IndexedStore]) -> list[IndexedStore]:
    return [
        one
        for one in stores
        if URL_FIELD in one.entry.schema and one.has_whole_index() and one.open_index().has_links()
    ]


def count_unavailable(stores: Iterable[IndexedStore]) -> Report:
    """`by_host` has only the hosts with the most."""
    by_reason = Counter[str]()
    with open_scratch("CREATE TABLE hosts (host)") as db:
        for store in select_with_urls(stores):
            for _, url, _, _, detail, *_ in store.open_index().list_urls(UNAVAILABLE):
                by_reason[Failure.from_json(detail or "").cause.value] += 1
                db.execute("INSERT INTO hosts VALUES (?)", (_as_text(find_host(json.loads(url) or "")),))
        sql = "SELECT host, count(*) FROM hosts WHERE host != '' GROUP BY host ORDER BY 2 DESC, 1 LIMIT ?"
        by_host = db.execute(sql, (_MOST_HOSTS,)).fetchall()
    return {"total": by_reason.total(), "by_reason": dict(by_reason.most_common()), "by_host": dict(by_host)}


def describe_unavailable(report: Report) -> str | None:
    if not (found := report.get("unavailable")) or not found["total"]:
        return None
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in found["by_reason"].items())
    hosts = ", ".join(
        f"{host[:100]} ({count:,})" for host, count in itertools.islice(found["by_host"].items(), _NAMED)
    )
    sentence = f"Unavailable: {format_count(found['total'], 'URL')} ({reasons})."
    sentence += f" The most are at {hosts}." if hosts else ""
    if Cause.PRIVATE_ADDRESS in found["by_reason"]:
        sentence += " To ask a host on a private network, add it to download.allow_hosts."
    return sentence + (f" Each is in {URL_TABLE}." if "table" in found else "")


def _as_text(value: object) -> str:
    """Parquet and SQLite hold no lone surrogate."""
    return str(value).encode("utf-8", "backslashreplace").decode()


def _list_rows(store: IndexedStore) -> Iterator[tuple[Any, ...]]:
    for item_id, url, position, reason, detail, width, height in store.open_index().list_urls():
        status = "stored" if not reason else reason if reason in NO_REJECTS else "rejected"
        detail = detail and json.loads(detail)
        if reason == UNAVAILABLE:
            reason, detail = detail or ("", "")
        shown = hide_credentials(found) if isinstance(found := json.loads(url), str) else ""
        texts = (
            json.loads(item_id),
            shown or None,
            find_host(shown) or None,
            store.split,
            status,
            reason,
            detail,
        )
        yield (
            *(one if one is None else _as_text(one) for one in texts),
            position,
            width or None,
            height or None,
        )


def write_url_table(stores: Sequence[IndexedStore], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema(
        [*((name, pa.string()) for name in _TEXTS), *((name, pa.int64()) for name in _NUMBERS)]
    )
    rows = itertools.chain.from_iterable(map(_list_rows, stores))
    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        while group := list(itertools.islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(pa.table(list(zip(*group, strict=True)), schema=schema))
