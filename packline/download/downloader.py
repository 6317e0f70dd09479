"""Fetch any number of URLs on a thread, host by host, and hand the results over as they come."""

import asyncio
import itertools
import queue
import resource
import sqlite3
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress

from packline.core.links import Failure, find_host, hide_credentials
from packline.core.recipe.download import DownloadSettings
from packline.download.client import Client
from packline.download.network import NetworkWatch
from packline.download.requests import Request, Result
from packline.storage.scratch import from_blob, open_scratch, to_blob

_SCHEMA = "CREATE TABLE given (host BLOB, key INTEGER, url BLOB, hash TEXT)"
# Within a host the order is random, so that no run is always stopped by the same stretch of bad URLs.
_SORT = """CREATE TABLE sorted AS SELECT * FROM given ORDER BY host, random(); DROP TABLE given;
    CREATE TABLE hosts AS SELECT min(rowid) AS first, count(*) AS urls FROM sorted GROUP BY host ORDER BY urls DESC"""
_ROWS_PER_READ = 32
_MOST_WAITING = 128
_TICK_SECONDS = 0.02
_DNS_THREADS = 128


def download_all(
    requests: Iterable[Request], settings: DownloadSettings, live_origins: Sequence[str] | None = None
) -> Generator[Result | None, None, None]:
    """Yield each result, and None while there is none. Downloads wait while the caller does.

    With `live_origins`, which have answered before and may be none, it raises NetworkDown in an outage.
    """
    # Each connection is an open file, and the usual limit of 1,024 is there only for `select`.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with open_scratch(_SCHEMA) as db, ThreadPoolExecutor(1, "download") as thread:
        rows = (
            (to_blob(find_host(hide_credentials(url))), key, to_blob(url), own) for key, url, own in requests
        )
        db.executemany("INSERT INTO given VALUES (?, ?, ?, ?)", rows)
        db.executescript(_SORT)
        downloader = _Downloader(db, settings, live_origins)
        running = thread.submit(asyncio.run, downloader.run())
        try:
            while not (running.done() and downloader.results.empty()):
                result = None
                with suppress(queue.Empty):
                    result = downloader.results.get(timeout=5 * _TICK_SECONDS)
                yield result
            running.result()
        finally:
            downloader.stopping.set()


class _Downloader:
    def __init__(
        self, db: sqlite3.Connection, settings: DownloadSettings, live_origins: Sequence[str] | None
    ) -> None:
        self._db, self._settings, self._stops_in_outage = db, settings, live_origins is not None
        self._watch = NetworkWatch(live_origins or (), settings.timeout)
        self.results, self.stopping = queue.SimpleQueue[Result](), threading.Event()

    async def run(self) -> None:
        # A name that is slow to resolve keeps its thread.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_DNS_THREADS, "dns"))
        has_room = asyncio.Event()
        async with aclosing(Client(self._settings, self._watch, has_room)) as client:
            work = asyncio.create_task(self._fetch_hosts(client))
            while not (work.done() or self.stopping.is_set()):
                (has_room.set if self.results.qsize() < _MOST_WAITING else has_room.clear)()
                await asyncio.wait([work], timeout=_TICK_SECONDS)
            work.cancel()
            try:
                with suppress(asyncio.CancelledError):
                    await work
            except ExceptionGroup as errors:
                raise _first_of(errors) from None

    async def _fetch_hosts(self, client: Client) -> None:
        """The hosts with the most URLs start first, since they take longest."""
        hosts = self._db.execute("SELECT first, urls FROM hosts ORDER BY rowid")

        async def fetch_next_hosts() -> None:
            for first, count in hosts:
                requests = self._list_requests(first, first + count)
                async with asyncio.TaskGroup() as lanes:
                    for _ in range(min(count, self._settings.per_host)):
                        lanes.create_task(self._fetch_each(client, requests))

        async with asyncio.TaskGroup() as group:
            # More than there are connections, since some hosts are only being waited for.
            for _ in range(2 * self._settings.connections):
                group.create_task(fetch_next_hosts())
        if self._stops_in_outage:
            await self._watch.check(client.ping, is_last=True)

    def _list_requests(self, first: int, stop: int) -> Iterator[Request]:
        sql = "SELECT key, url, hash FROM sorted WHERE rowid >= ? AND rowid < ?"
        for span in itertools.pairwise(itertools.chain(range(first, stop, _ROWS_PER_READ), [stop])):
            yield from [Request(key, from_blob(url), own) for key, url, own in self._db.execute(sql, span)]

    async def _fetch_each(self, client: Client, requests: Iterator[Request]) -> None:
        for key, url, expected_hash in requests:
            outcome = await client.fetch(url, expected_hash)
            if isinstance(outcome, Failure):
                self._watch.count_failure(outcome)
                if self._stops_in_outage:
                    await self._watch.check(client.ping)
                # A URL can fail with no request, and a host may have millions of those.
                await asyncio.sleep(0 if self.results.qsize() < _MOST_WAITING else 1)
            self.results.put(Result(key, outcome))


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
