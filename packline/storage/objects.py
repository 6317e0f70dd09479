"""Objects at URLs. Every call is safe from any thread or process, and nothing is cached.

Passing faults are retried, and raise TransientError if they last. Wrong settings raise UsageError.
"""

import errno
import itertools
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from packline.core.errors import DataError, UsageError
from packline.core.threads import thread_for_each
from packline.storage.backend import PART_BYTES, Denied, Object, get_storage, split_range
from packline.storage.disk import sync, sync_many

_PARTS_AT_ONCE = 8


def list_objects(url: str) -> Iterator[Object]:
    """Everything under the URL, a page at a time. With nothing under it, the object at it, with an empty name."""
    storage, found = get_storage(url), False
    try:
        for one in storage.under(url):
            if not one.name.endswith("/"):
                found = True
                yield one
    except Denied:
        # One object may be readable in a bucket that cannot be listed.
        if found or not (itself := storage.stat(url)):
            raise
        yield itself
        return
    if not found and (itself := storage.stat(url)):
        yield itself


def list_names(url: str) -> list[str]:
    """The objects and folders directly under the URL."""
    return sorted({one.name.rstrip("/") for one in get_storage(url).level(url)})


def exists(url: str) -> bool:
    """Whether there is an object at the URL, or any under it."""
    return next(list_objects(url), None) is not None


def read(url: str) -> bytes:
    return get_storage(url).read(url)


def write(url: str, data: bytes) -> None:
    get_storage(url).write(url, data)


def upload(path: Path, url: str) -> None:
    get_storage(url).upload(path, url)


def download(url: str, path: Path) -> None:
    """The file appears whole or not at all."""
    _download(url, get_storage(url).stat(url), path, durable=True)


def delete(url: str) -> None:
    """Delete the object at the URL and everything under it."""
    storage = get_storage(url)
    storage.remove(f"{url}/" if one.name == "/" else f"{url}/{one.name}" for one in storage.under(url))
    if storage.stat(url):
        storage.remove([url])


def upload_tree(path: Path, url: str) -> None:
    """Upload one file, or all the files in a folder."""
    if not path.is_dir():
        upload(path, url)
        return
    files = (
        Object(file.relative_to(path).as_posix(), file.stat().st_size, "")
        for file in path.rglob("*")
        if file.is_file()
    )
    _transfer(files, lambda one: upload(path / one.name, _join(url, one.name)))


def download_tree(url: str, path: Path) -> None:
    """Download one object as a file, or everything under the URL as a folder."""
    names: list[str] = []

    def fetch(one: Object) -> None:
        _download(_join(url, one.name), one, _place_for(one.name, url, path), durable=not one.name)
        names.append(one.name)

    _transfer(_at_least_one(url), fetch)
    if path.is_dir():
        sync_many(path, names)


def copy_tree(source: str, target: str) -> None:
    """Copy one object, or everything under a URL, without the bytes coming here."""
    if source.partition("://")[0] != target.partition("://")[0]:
        raise UsageError(f"Cannot copy {source} to {target}: both must be in one kind of storage.")
    storage = get_storage(target)
    _transfer(
        _at_least_one(source),
        lambda one: storage.copy(_join(source, one.name), _join(target, one.name), one.size),
    )


def _join(url: str, name: str) -> str:
    return f"{url}/{name}" if name else url


def _at_least_one(url: str) -> Iterator[Object]:
    listed = list_objects(url)
    if (first := next(listed, None)) is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)
    return itertools.chain([first], listed)


def _transfer(listed: Iterable[Object], move: Callable[[Object], None]) -> None:
    """Small objects go side by side. Large ones go in turn, as their parts already do, which bounds memory."""
    large: list[Object] = []

    def small() -> Iterator[Object]:
        for one in listed:
            if one.size > PART_BYTES:
                large.append(one)
            else:
                yield one

    thread_for_each(move, small())
    for one in large:
        move(one)


def _place_for(name: str, url: str, folder: Path) -> Path:
    if not name:
        return folder
    parts = name.split("/")
    if "\0" in name or not {"", ".", ".."}.isdisjoint(parts):
        raise DataError(f"{url} holds an object named {name!r}, which no file can be: rename or delete it.")
    return folder.joinpath(*parts)


def _download(url: str, known: Object | None, path: Path, *, durable: bool) -> None:
    storage = get_storage(url)
    whole = storage.read(url) if known is None or known.size <= PART_BYTES else None
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        if whole is not None:
            draft.write_bytes(whole)
        elif known:
            draft.touch()

            def fetch(span: range) -> None:
                with draft.open("r+b") as file:
                    file.seek(span.start)
                    file.write(storage.read(url, span, known.etag))

            thread_for_each(fetch, split_range(known.size, PART_BYTES), _PARTS_AT_ONCE)
        if durable:
            sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
