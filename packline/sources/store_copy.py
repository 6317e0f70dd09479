"""A store at a URL as a source. An LMDB can only be read from a file, so these kinds read a cached copy."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from packline.core.items import ListingEntry
from packline.core.lazy import Lazy
from packline.core.own_files import MANIFEST
from packline.core.recipe.source import SourceSettings
from packline.dataset.local_copies import local_copy
from packline.formats import usual_store_names
from packline.formats.shard_names import NAMES_TO_PROBE, TFRECORD, may_hold_shards, shard_name
from packline.sources.base import Layout
from packline.storage.remote_path import RemotePath
from packline.storage.trees.base import Skip
from packline.storage.trees.bucket import has_manifest


def looks_like_a_store(path: RemotePath) -> bool:
    """Go by names alone, so that a folder of images is never downloaded only to find out what it is."""
    if not path.is_dir():
        return path.suffix in (".mdb", ".lmdb") or _is_shard(path.name)
    names = _first_names(path)
    if (MANIFEST in names and has_manifest(path)) or _holds_one_store(path, names):
        return True
    usual = (*usual_store_names(), "validation")
    return any(name.endswith(".lmdb") for name in names) or any(
        _holds_one_store(path / name, _first_names(path / name)) for name in names if name in usual
    )


def _is_shard(file: str) -> bool:
    name = shard_name(file)
    return bool(name.kind or (name.total and not file.endswith(".parquet")))


def _first_names(path: RemotePath) -> list[str]:
    return [inner.name for inner in islice(path.glob("*"), NAMES_TO_PROBE)]


def _holds_one_store(path: RemotePath, names: list[str]) -> bool:
    if "data.mdb" in names or ("imgs" in names and (path / "imgs/data.mdb").is_file()):
        return True
    if path.name.endswith("-img") and any(name.endswith("-00000000.png") for name in names):
        return True
    kinds = {shard_name(name).kind or TFRECORD for name in names if _is_shard(name)}
    is_folder = {name: "." not in name and bool(kinds) and (path / name).is_dir() for name in names}
    return any(may_hold_shards(is_folder, kind) for kind in kinds)


class CopiedSource:
    def __init__(self, url: str, settings: SourceSettings, kind: type[Layout]) -> None:
        self._local = Lazy(lambda: kind(local_copy(url), settings))
        # The local sources keep handles that belong to one thread.
        self._reader = ThreadPoolExecutor(1)

    def list_items(self, skip: Skip) -> Iterator[ListingEntry]:
        yield from self._local().list_items(skip)

    def prefetch(self, location: Any) -> None:
        """The copy is local."""

    def suggest_options(self) -> dict[str, Any]:
        return {}

    def read(self, location: Any, fingerprint: str) -> bytes:
        return self._reader.submit(lambda: self._local().read(location, fingerprint)).result()
