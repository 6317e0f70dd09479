"""LSUN: an LMDB whose keys are 40 hex digits and whose values are image files."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from xxhash import xxh3_128_hexdigest

from packline.core.errors import DataError, Reason, Rejected, UsageError
from packline.core.items import IgnoredFiles, Item, ListingEntry
from packline.core.recipe.source import SourceSettings
from packline.formats.containers.lmdb import LmdbContainer, data_file, is_lmdb, open_lmdb
from packline.formats.lsun import is_lsun_key
from packline.storage.trees.base import Skip, too_large
from packline.storage.trees.roots import require


class LsunSource:
    fills_folder: ClassVar[bool] = True

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        self._path = path
        self._max_bytes = settings.max_bytes

    @staticmethod
    def recognises(path: Path) -> bool:
        try:
            if not is_lmdb(path):
                return False
            keys = list(islice(open_lmdb(path), 8))
        except DataError:
            return False
        # Most, not all: someone may have added a count.
        return bool(keys) and 2 * sum(map(is_lsun_key, keys)) >= len(keys)

    def list_items(self, skip: Skip) -> Iterator[ListingEntry]:
        require(self._path)
        if data_file(self._path).exists():
            require(data_file(self._path))
        # Opening says what is wrong with a cut or renamed file.
        if is_lmdb(self._path) or any(self._path.glob("*.mdb")):
            open_lmdb(self._path)
        if not self.recognises(self._path):
            raise UsageError(
                f"{self._path} is no LMDB with LSUN's keys of 40 hex digits: try source.kind auto."
            )
        for key in self._store:
            if not is_lsun_key(key):
                yield IgnoredFiles()
            elif value := self._store.get(key):
                yield Item(id=key, location=key, fingerprint=xxh3_128_hexdigest(value), size=len(value))
            else:
                yield Item(id=key, problem=Rejected(Reason.EMPTY, "the value is empty"))

    def read(self, location: Any, fingerprint: str) -> bytes:
        value = self._store.get(location)
        if value is None or xxh3_128_hexdigest(value) != fingerprint:
            raise Rejected(Reason.MISSING, "the value has changed or gone since it was listed")
        if len(value) > self._max_bytes:
            raise too_large("the value", self._max_bytes)
        return value

    @cached_property
    def _store(self) -> LmdbContainer:
        return open_lmdb(self._path)
