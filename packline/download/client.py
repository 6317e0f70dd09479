"""Fetch one picture: past robots.txt and through its redirects, within the limits, with a few tries."""

import asyncio
import functools
import hashlib
import io
import random
import ssl
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import IO
from weakref import WeakValueDictionary

import aiohttp
from yarl import URL

from packline.core.errors import Rejected
from packline.core.links import MAY_RECOVER, Cause, Failure
from packline.core.recipe.download import DownloadSettings
from packline.download.addresses import PublicResolver, parse_url
from packline.download.connections import ConnectionLimit
from packline.download.errors import Unavailable, describe_error, describe_status
from packline.download.hashes import ALGORITHMS
from packline.download.hosts import FIRST_PAUSE, LONGEST_PAUSE, Host
from packline.download.network import NetworkWatch
from packline.download.opt_outs import ROBOTS_BYTES, USER_AGENT, RobotsTxt, find_opt_out
from packline.imaging.signatures import identify

_REDIRECTS, _MOST_REDIRECTS = (301, 302, 303, 307, 308), 10
# A timeout has cost too much to be tried again in this run.
_TRIES = {Cause.RATE_LIMITED: 6, Cause.SERVER_ERROR: 4, Cause.CONNECTION: 3, Cause.DNS: 2}
_HEADERS = {"User-Agent": USER_AGENT, "Accept": "image/jpeg,image/png,image/*;q=0.8,*/*;q=0.5"}
_BYTES_IN_MEMORY = 256 << 10
_SNIFFED_BYTES = 1024
_KEPT_HOSTS, _DNS_SECONDS, _KEEP_ALIVE_SECONDS = 2000, 300, 5

_Reader = Callable[[aiohttp.ClientResponse], Awaitable[IO[bytes]]]


@dataclass
class _Budget:
    """What is left of one download's time. Waiting for a host's turn takes none."""

    seconds: float


class Client:
    """It is made and used in one event loop."""

    def __init__(self, settings: DownloadSettings, watch: NetworkWatch, has_room: asyncio.Event) -> None:
        """No request starts while `has_room` is clear."""
        self._settings, self._watch, self._has_room = settings, watch, has_room
        self._resolver = PublicResolver(aiohttp.ThreadedResolver(), settings.allow_hosts)
        self._connections = ConnectionLimit(settings.connections, settings.timeout)
        self._adjusting = asyncio.create_task(self._connections.keep_adjusting())
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                resolver=self._resolver,
                ttl_dns_cache=_DNS_SECONDS,
                keepalive_timeout=_KEEP_ALIVE_SECONDS,
                limit=0,
                ssl=ssl.create_default_context(),
            ),
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )
        # A host is remembered while it is in use, and while it is among the last that were.
        self._hosts = WeakValueDictionary[str, Host]()
        self._find_host = functools.lru_cache(_KEPT_HOSTS)(self._make_host)

    def _make_host(self, name: str) -> Host:
        return self._hosts.setdefault(name, Host(self._settings.per_host))

    async def aclose(self) -> None:
        self._adjusting.cancel()
        await self._session.close()

    async def fetch(self, text: str, expected_hash: str) -> IO[bytes] | Failure:
        """Return a temporary file, which the caller closes."""
        try:
            read = functools.partial(self._read_picture, expected_hash)
            return await self._follow(parse_url(text), read, obeys_robots=True)
        except Unavailable as error:
            return error.failure

    async def ping(self, origin: str) -> None:
        """Ask for something that a robot may always have. The watch hears of any answer."""
        try:
            url = parse_url(origin).with_path("/robots.txt")
            await self._request(url, self._read_robots, _Budget(self._settings.timeout))
        except Unavailable:
            return

    async def _follow(self, url: URL, read: _Reader, *, obeys_robots: bool) -> IO[bytes]:
        budget = _Budget(self._settings.timeout)
        for _ in range(_MOST_REDIRECTS + 1):
            self._resolver.check_literal(url)
            host = self._find_host(url.raw_host or "")
            if obeys_robots:
                await self._check_robots(host, url)
            if not isinstance(found := await self._request_with_retries(host, url, read, budget), URL):
                return found
            url = found
        raise Unavailable(Cause.TOO_MANY_REDIRECTS, f"it has over {_MOST_REDIRECTS} redirects")

    async def _check_robots(self, host: Host, url: URL) -> None:
        if (origin := f"{url.scheme}:{url.port}") not in host.robots:
            host.robots[origin] = asyncio.create_task(self._fetch_robots(host, url.origin() / "robots.txt"))
        if isinstance(robots := await host.robots[origin], Failure):
            raise Unavailable(robots.cause, robots.detail)
        if not robots.allows(url):
            raise Unavailable(Cause.ROBOTS_TXT, f"the robots.txt of {url.raw_host} disallows it")

    async def _fetch_robots(self, host: Host, url: URL) -> RobotsTxt | Failure:
        """By RFC 9309, a host that has none allows everything, and one that fails to give it allows nothing."""
        try:
            with await self._follow(url, self._read_robots, obeys_robots=False) as file:
                robots = RobotsTxt(file.read())
        except Unavailable as error:
            cause, detail = error.failure
            is_unknown = cause in MAY_RECOVER - {Cause.FORBIDDEN}
            return Failure(cause, f"asking for robots.txt: {detail}") if is_unknown else RobotsTxt()
        if robots.crawl_delay > LONGEST_PAUSE:
            return Failure(Cause.RATE_LIMITED, f"robots.txt has a Crawl-delay of over {LONGEST_PAUSE} s")
        host.crawl_delay = max(host.crawl_delay, robots.crawl_delay)
        return robots

    async def _request_with_retries(
        self, host: Host, url: URL, read: _Reader, budget: _Budget
    ) -> IO[bytes] | URL:
        tries = 0
        while True:
            try:
                async with host.turn(self._connections):
                    await self._has_room.wait()
                    found = await self._request(url, read, budget)
            except Unavailable as error:
                tries, failure = tries + 1, error.failure
                if host.is_given_up:
                    raise
                is_told = failure.cause in _TRIES and error.retry_after is not None
                if is_paused := failure.cause is Cause.RATE_LIMITED or is_told:
                    host.slow_down(failure, error.retry_after)
                if tries >= _TRIES.get(failure.cause, 1) or host.is_given_up:
                    host.count_outcome(failure)
                    raise
                if not is_paused:
                    await asyncio.sleep(FIRST_PAUSE * 2 ** (tries - 1) * random.uniform(1, 1.25))
            else:
                host.count_outcome(None)
                return found

    async def _request(self, url: URL, read: _Reader, budget: _Budget) -> IO[bytes] | URL:
        """Return the body, or the URL that it redirects to."""
        self._resolver.check_literal(url)
        started = time.monotonic()
        try:
            async with (
                asyncio.timeout(budget.seconds),
                self._session.get(url, allow_redirects=False) as answer,
            ):
                self._watch.count_answer(url)
                if answer.status in _REDIRECTS and (target := answer.headers.get("Location")):
                    return parse_url(target, url)
                if answer.status not in (200, 203):
                    raise describe_status(answer)
                with self._connections.receiving_body():
                    return await read(answer)
        except TimeoutError:
            raise Unavailable(Cause.TIMEOUT, f"it took over {self._settings.timeout:g} s") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise describe_error(error) from None
        finally:
            budget.seconds -= time.monotonic() - started

    async def _read_robots(self, answer: aiohttp.ClientResponse) -> IO[bytes]:
        return io.BytesIO(await _read_start(answer, ROBOTS_BYTES))

    async def _read_picture(self, expected_hash: str, answer: aiohttp.ClientResponse) -> IO[bytes]:
        if directive := find_opt_out(answer.headers.getall("X-Robots-Tag", ()), self._settings.opt_outs):
            raise Unavailable(Cause.OPTED_OUT, f"X-Robots-Tag: {directive}")
        self._check_size(answer.content_length or 0)
        piece = await _read_start(answer, _SNIFFED_BYTES)
        try:
            identify(piece)
        except Rejected as problem:
            raise Unavailable(Cause.NOT_AN_IMAGE, problem.detail) from None
        digest = hashlib.new(ALGORITHMS[len(expected_hash)], usedforsecurity=False) if expected_hash else None
        file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        try:
            while piece:
                self._check_size(file.tell() + len(piece))
                file.write(piece)
                if digest:
                    digest.update(piece)
                piece = await answer.content.readany()
            if digest and digest.hexdigest() != expected_hash:
                raise Unavailable(Cause.WRONG_HASH, f"its {digest.name} is {digest.hexdigest()}")
        except BaseException:
            file.close()
            raise
        file.seek(0)
        return file

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_bytes:
            raise Unavailable(Cause.TOO_LARGE, f"it has over {self._settings.max_bytes:,} bytes")


async def _read_start(answer: aiohttp.ClientResponse, size: int) -> bytes:
    try:
        return await answer.content.readexactly(size)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial
