"""LSUN's LMDB of image files under 40 hex digits. packline reads it and does not write it."""

import itertools
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from packline.formats.base import Format, FormatReader
from packline.formats.containers.base import Container
from packline.formats.containers.lmdb import is_lmdb, open_lmdb

_KEY_LENGTH = 40


def is_lsun_key(key: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{40}", key))


class LsunReader(FormatReader):
    def open_container(self) -> Container:
        return open_lmdb(self.path)

    @cached_property
    def _keys(self) -> str:
        # One string, because forked readers would each copy a list of millions as they touch it.
        return "".join(filter(is_lsun_key, self.container))

    def count(self) -> int:
        return len(self._keys) // _KEY_LENGTH

    def keys_at(self, position: int) -> list[str]:
        return [self._keys[position * _KEY_LENGTH : (position + 1) * _KEY_LENGTH]]

    def details(self, position: int) -> dict[str, Any]:
        return {"id": self.keys_at(position)[0]}


def is_lsun(path: Path) -> bool:
    return is_lmdb(path) and any(map(is_lsun_key, itertools.islice(open_lmdb(path), 4)))


LSUN = Format(LsunReader, detect=lambda path: [{}] if is_lsun(path) else [], priority=1)
