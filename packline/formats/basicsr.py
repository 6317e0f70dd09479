"""BasicSR's LMDBs: one for each part, with the same keys, and a `meta_info.txt` that lists them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from packline.core.errors import DataError, UsageError
from packline.core.items import Record, StoredRecord
from packline.formats.base import Contents, Format, FormatCapabilities, FormatReader, FormatWriter, Options
from packline.formats.containers.base import ContainerWriter, Entry
from packline.formats.containers.group import GroupContainer, GroupWriter
from packline.formats.containers.lmdb import LMDB_FILES, is_lmdb, open_lmdb
from packline.formats.file_names import choose_naming, stem_for
from packline.formats.shard_names import split_in_name

_META = "meta_info.txt"
_META_LINE = re.compile(r"(?m)^(.+)\.\w+ \(\d+, ?\d+")
# BasicSR notes the PNG level, and nothing reads it.
_LEVEL = 1
_ROLES = {"gt": "image", "hr": "image", "image": "image", "lq": "lq", "lr": "lq", "mask": "mask"}


def _folders(options: Options) -> list[str]:
    """Of the image, and then of each part."""
    folders: list[str] = options.get("folders") or [
        f"{name}.lmdb" for name in ("image", *options.get("parts", ()))
    ]
    return folders


class BasicSrReader(FormatReader):
    parts_have_keys = True
    container: GroupContainer

    def open_container(self) -> GroupContainer:
        root, folders = self.path.parent if self.options.get("alone") else self.path, _folders(self.options)
        return GroupContainer(root, {name: root / name for name in folders}, self.metadata_keys())

    def metadata_keys(self) -> list[str]:
        return [f"./{folder}/{_META}" for folder in _folders(self.options)]

    def key_text(self, key: str) -> str:
        return key.removeprefix("./")

    def describe_damage(self, bad_keys: Iterable[str]) -> list[str]:
        return self.container.faults()

    @cached_property
    def _names(self) -> list[str]:
        """What any part lists or holds, so that half a pair is missed."""
        names: dict[str, None] = {}
        for folder, meta in zip(_folders(self.options), self.metadata_keys(), strict=True):
            listed = (self.container.get(meta) or b"").decode("utf-8", "surrogateescape")
            held = (key.partition("/")[2] for key in self.container.keys_of(folder))
            names |= dict.fromkeys([*_META_LINE.findall(listed), *held])
        return list(names)

    def count(self) -> int:
        return len(self._names)

    def keys_at(self, position: int) -> list[str]:
        return [f"{folder}/{self._names[position]}" for folder in _folders(self.options)]

    def details(self, position: int) -> dict[str, Any]:
        return {"id": self._names[position]}


class BasicSrWriter(FormatWriter):
    capabilities = FormatCapabilities(
        codec="png", fixed_codec=True, holds_parts=True, only_fields=frozenset()
    )
    data_files = ""

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
        if not contents.has_all_parts():
            raise UsageError(
                f"basicsr has the same keys in each part, and some images of {contents.split} lack one: use lmdb."
            )
        return {"naming": choose_naming(contents)}

    def open_container(self) -> ContainerWriter:
        return GroupWriter(self.path, _folders(self.options))

    def entries(self, position: int, record: Record) -> list[Entry]:
        key = _ascii(stem_for(self.options["naming"], position, record))
        return [
            (f"{folder}/{key}", value)
            for folder, value in zip(_folders(self.options), self.pictures(record), strict=True)
        ]

    def listing_entries(self, records: Iterator[StoredRecord]) -> Iterable[Entry]:
        from packline.imaging.stored import shape_of

        names, entries = [record.keys[0].partition("/")[2] for record in records], []
        for folder in _folders(self.options):
            store: Any = open_lmdb(self.path / folder) if names else {}
            lines = []
            for name in names:
                if not (value := store.get(name)):
                    raise DataError(f"{self.path / folder} has lost {name}.")
                width, height, channels = shape_of(value)
                lines.append(f"{name}.png ({height},{width},{channels}) {_LEVEL}\n")
            entries.append((f"./{folder}/{_META}", "".join(lines).encode()))
        return entries

    def list_container_files(self) -> list[str]:
        return [f"{folder}/{file}" for folder in _folders(self.options) for file in LMDB_FILES]


def _ascii(stem: str) -> str:
    """BasicSR encodes its keys as ASCII."""
    return stem.encode("ascii", "backslashreplace").decode()


def _is_part(path: Path) -> bool:
    return (path / _META).is_file() and is_lmdb(path)


def _role(folder: str) -> str | None:
    return next(filter(None, map(_ROLES.get, re.findall("[a-z]+", folder.lower()))), None)


def _detect(path: Path) -> list[Options]:
    with suppress(OSError):
        if _is_part(path):
            return [{"folders": [path.name], "alone": True}]
        by_split = defaultdict(list)
        for folder in sorted(filter(_is_part, path.glob("*.lmdb"))):
            by_split[split_in_name(folder.stem)].append(folder.name)
        found = [_pair_folders(folders) | {"split": split} for split, folders in by_split.items()]
        return found if all("folders" in options for options in found) else []
    return []


def _pair_folders(folders: list[str]) -> Options:
    """Empty unless one of them is the image."""
    images = [folder for folder in folders if _role(folder) == "image" or len(folders) == 1]
    if len(images) != 1:
        return {}
    others = [folder for folder in folders if folder != images[0]]
    roles = list(map(_role, others))
    names = [
        role if role and roles.count(role) == 1 else re.sub(r"\W", "_", folder.removesuffix(".lmdb").lower())
        for folder, role in zip(others, roles, strict=True)
    ]
    parts = {name: "label_map" if name == "mask" else "photo" for name in names}
    return {"folders": [*images, *others]} | ({"parts": parts} if parts else {})


# Its keys can look like those of any other LMDB.
BASICSR = Format(BasicSrReader, BasicSrWriter, _detect, priority=2)
