"""A store at a URL as a source. An LMDB can only be read from a file, so these kinds read a cached copy."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

from packline.core.items import Listed
from packline.core.once import Once
from packline.core.own_files import MANIFEST
from packline.core.recipe.model import SourceSettings
from packline.dataset.local_copies import local_copy
from packline.formats import usual_store_names
from packline.sources.base import Source
from packline.sources.sniffing import has_image_suffix
from packline.storage.remote_path import RemotePath
from packline.storage.trees.base import Skip
from packline.storage.trees.bucket import has_manifest

_SHARD = re.compile(r"\.(tfr|tfrec|tfrecords?|record)($|-)")
_NAMES_TO_LOOK_AT = 200


def looks_like_a_store(path: RemotePath) -> bool:
    """Judged by names, so that a folder of images is never downloaded only to find out what it is."""
    if not path.is_dir():
        return path.suffix in (".mdb", ".lmdb") or bool(_SHARD.search(path.name))
    names = _first_names(path)
    if (MANIFEST in names and has_manifest(path)) or _holds_one_store(path, names):
        return True
    usual = usual_store_names()
    return any(
        name.endswith(".lmdb") or _holds_one_store(path / name, _first_names(path / name))
        for name in names
        if name in usual
    )


def _first_names(path: RemotePath) -> list[str]:
    return [inner.name for inner in islice(path.glob("*"), _NAMES_TO_LOOK_AT)]


def _holds_one_store(path: RemotePath, names: list[str]) -> bool:
    if "data.mdb" in names or ("imgs" in names and (path / "imgs/data.mdb").is_file()):
        return True
    if any(map(has_image_suffix, names)):
        return path.name.endswith("-img") and any(name.endswith("-00000000.png") for name in names)
    return any(map(_SHARD.search, names))


class CopiedSource:
    def __init__(
        self, url: str, settings: SourceSettings, kind: Callable[[Path, SourceSettings], Source]
    ) -> None:
        self._local = Once(lambda: kind(local_copy(url), settings))
        # The local sources keep handles that belong to one thread.
        self._reader = ThreadPoolExecutor(1)

    def list_items(self, skip: Skip) -> Iterator[Listed]:
        yield from self._local().list_items(skip)

    def read(self, location: Any, fingerprint: str) -> bytes:
        return self._reader.submit(lambda: self._local().read(location, fingerprint)).result()
