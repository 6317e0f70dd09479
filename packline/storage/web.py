"""Files on a web server, which are only read. A folder is a page of links.

This uses httpx, because fsspec's client lists no sizes or versions, takes a server's error for an absent
file, and takes the whole file for the range that it asked for.
"""

import errno
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from html.parser import HTMLParser
from typing import NoReturn, TypeVar
from urllib.parse import quote, unquote, urldefrag, urljoin

import fsspec
import httpx

from packline.core.errors import UsageError
from packline.core.threads import thread_map
from packline.storage.backend import PART_BYTES, Denied, Object, changed_error, content_version, walk_levels
from packline.storage.retries import RetryableError, retry

T = TypeVar("T")

_ESCAPE = re.compile(r"%(?=[0-9A-Fa-f]{2})")
_DIGESTS = ("repr-digest", "digest", "content-md5")
# A server that ignores ranges sends everything before each one.
_MOST_SKIPPED_BYTES = 64 << 20
# A small server queues five connections, and drops the rest for a second.
_REQUESTS_AT_ONCE = 4


class WebStorage:
    def stat(self, url: str) -> Object | None:
        def measured(answer: httpx.Response) -> Object:
            return Object("", *content_version(answer.iter_bytes()))

        def described(answer: httpx.Response) -> Object | None:
            if answer.url.path.endswith("/"):
                return None
            size, digest = answer.headers.get("content-length"), _first(answer, _DIGESTS)
            if size is None or _is_compressed(answer) or not (digest or _is_versioned(answer, int(size))):
                return _request("GET", url, measured)
            return Object("", int(size), f"{_validator(answer)}|{digest}")

        try:
            try:
                return _request("HEAD", url, described)
            except UsageError:
                # Some servers allow nothing but GET.
                return _request("GET", url, described)
        except FileNotFoundError:
            return None

    def under(self, url: str) -> Iterator[Object]:
        return walk_levels(self, url)

    def level(self, url: str, start: str = "") -> Iterator[Object]:
        def described(name: str) -> Object:
            if name.endswith("/"):
                return Object(name, 0, "")
            try:
                found = self.stat(f"{url}/{name}")
            except Denied:
                found = None
            if found is None and self.holds_anything(f"{url}/{name}"):
                return Object(f"{name}/", 0, "")
            # A dead or forbidden link stays listed, so that reading it says what is wrong.
            return Object(name, found.size, found.etag) if found else Object(name, 0, "")

        return thread_map(
            described, (name for name in _names(url) if name.startswith(start)), _REQUESTS_AT_ONCE
        )

    def holds_anything(self, url: str) -> bool:
        try:
            return bool(_names(url))
        except Denied:
            return False

    def read_within(self, url: str, max_bytes: int) -> bytes | None:
        def within(answer: httpx.Response) -> bytes | None:
            if int(answer.headers.get("content-length", 0)) > max_bytes:
                return None
            data = _cut(answer.iter_bytes(), 0, max_bytes + 1)
            return None if len(data) > max_bytes else data

        return _request("GET", url, within)

    def read(self, url: str, span: range | None = None, etag: str | None = None) -> bytes:
        if span is not None and not span:
            return b""

        def taken(answer: httpx.Response) -> tuple[bytes, bool] | None:
            """Return the bytes, and whether the file goes on after a part that was sent. None asks for no range."""
            expected = (etag or "").rpartition("|")[0]
            if expected and _without_encoding(_validator(answer)) not in ("", _without_encoding(expected)):
                raise changed_error(url)
            if answer.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                return (b"", False) if expected else None
            if answer.status_code == httpx.codes.PARTIAL_CONTENT:
                sent = re.search(r"-(\d+)/(\d+)", answer.headers.get("content-range", ""))
                goes_on = bool(sent and int(sent[1]) + 1 < int(sent[2]))
                # The range would count compressed bytes.
                return None if _is_compressed(answer) else (answer.read(), goes_on)
            if span is None:
                return answer.read(), False
            if span.start > _MOST_SKIPPED_BYTES:
                raise UsageError(f"The server of {url} cannot send a part of a file: download the file.")
            return _cut(answer.iter_bytes(), span.start, span.stop), False

        pieces = []
        while True:
            data, goes_on = _request("GET", url, taken, span) or _request("GET", url, taken) or (b"", False)
            pieces.append(data)
            if not (goes_on and data and span and (span := span[len(data) :])):
                return b"".join(pieces)

    def write(self, *_: object, **__: object) -> NoReturn:
        raise UsageError("A web address can only be read: write to a folder, or to s3://.")

    upload = copy = remove = version = write_if = remove_if = enforces_conditions = write


@functools.cache
def _client(process: int) -> httpx.Client:
    """One for each process, because a child must not share its parent's connections."""
    return httpx.Client(follow_redirects=True, timeout=httpx.Timeout(60, connect=10))


def _request(method: str, url: str, use: Callable[[httpx.Response], T], span: range | None = None) -> T:
    """`use` is given the answer before its body is fetched."""
    settings = fsspec.config.conf.get(url.partition("://")[0], {})
    headers = {**settings.get("client_kwargs", {}).get("headers", {}), **settings.get("headers", {})}
    headers["Accept-Encoding"] = "identity"
    if span:
        headers["Range"] = f"bytes={span.start}-{span.stop - 1}"

    def attempt() -> T:
        try:
            with _client(os.getpid()).stream(method, _encode_url(url), headers=headers) as answer:
                _check_status(url, answer.status_code)
                return use(answer)
        except httpx.TransportError as error:
            raise RetryableError(type(error).__name__) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UsageError(f"{url} cannot be fetched ({type(error).__name__}): check the URL.") from None

    return retry(url, attempt)


def _check_status(url: str, status: int) -> None:
    if status in (404, 410):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)
    if status in (401, 403):
        raise Denied(f"Access to {url} is denied: check the credentials and permissions.")
    if status in (408, 429) or (status >= 500 and status != 501):
        raise RetryableError(f"HTTP {status}")
    if status >= 300 and status != 416:
        raise UsageError(f"The request for {url} was refused (HTTP {status}): check the URL.")


def _encode_url(url: str) -> str:
    """Escapes that are there already stay: a URL is part what the user pasted and part plain names."""
    scheme, _, rest = url.partition("://")
    host, slash, path = rest.partition("/")
    pieces = (quote(piece, "/+,=@:", errors="surrogateescape") for piece in _ESCAPE.split(path))
    return f"{scheme}://{host}{slash}{'%'.join(pieces)}"


def _first(answer: httpx.Response, headers: Iterable[str]) -> str:
    return next(filter(None, map(answer.headers.get, headers)), "")


def _validator(answer: httpx.Response) -> str:
    return _first(answer, ("etag", "last-modified"))


def _without_encoding(validator: str) -> str:
    """Servers mark the tag of a compressed answer, as in `W/"a1"` and `"a1-gzip"`."""
    return re.sub(r'^W/|-(gzip|br|zstd|deflate)(?="$)', "", validator)


def _is_versioned(answer: httpx.Response, size: int) -> bool:
    """Photos often share a size and a time, so a time alone stands only for a file that is dear to download."""
    return "etag" in answer.headers or ("last-modified" in answer.headers and size > PART_BYTES)


def _is_compressed(answer: httpx.Response) -> bool:
    return answer.headers.get("content-encoding", "") not in ("", "identity")


def _cut(pieces: Iterable[bytes], start: int, stop: int) -> bytes:
    kept, position = [], 0
    for piece in pieces:
        kept.append(piece[max(start - position, 0) : stop - position])
        position += len(piece)
        if position >= stop:
            break
    return b"".join(kept)


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


def _names(url: str) -> list[str]:
    """What the folder's page links to directly below itself. A folder's name ends in a slash."""

    def linked(answer: httpx.Response) -> list[str]:
        if not answer.headers.get("content-type", "text/html").startswith("text/html"):
            return []
        answer.read()
        links, page = _Links(), str(answer.url).removesuffix("/") + "/"
        links.feed(answer.text)
        top, names = unquote(page, errors="surrogateescape"), set()
        for target in links.targets:
            with suppress(ValueError):
                address = urldefrag(urljoin(page, target)).url
                plain = unquote(address, errors="surrogateescape")
                first, slash, _ = plain.removeprefix(top).partition("/")
                if "?" not in address and plain.startswith(top) and first not in ("", ".", ".."):
                    names.add(_ESCAPE.sub("%25", first) + slash)
        return sorted(name for name in names if f"{name}/" not in names)

    try:
        return _request("GET", f"{url}/", linked)
    except FileNotFoundError:
        return []
