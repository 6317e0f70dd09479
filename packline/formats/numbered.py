"""LMDBs keyed `<size>-<number>`: packline's own, and those of InfinityGAN, diffae and StyleGAN2."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from packline.core.errors import DataError
from packline.formats.base import Contents, Format, Options, Record, Rules, size_names
from packline.formats.containers.base import Container, ContainerWriter, Entry
from packline.formats.containers.lmdb import LmdbWriter, is_lmdb, open_lmdb

if TYPE_CHECKING:
    from packline.core.recipe.model import Recipe

KEY_SETTINGS = frozenset({"digits", "prefix", "index"})
_KEY = re.compile(r"(.+)-([0-9]{1,20})")
_FIELDS = "fields"


def options_from_keys(keys: Iterable[str]) -> Options | None:
    """The prefixes and key width that a store's keys show."""
    prefixes: set[str] = set()
    digits = 20
    for key in keys:
        if match := _KEY.fullmatch(key):
            prefixes.add(match[1])
            digits = min(digits, len(match[2]))
        if len(prefixes) > 32:
            return None
    labels = sorted(prefixes - {_FIELDS}, key=lambda label: (len(label), label))
    return {"labels": labels, "prefixes": labels, "digits": digits, "fields": _FIELDS in prefixes}


class Numbered(Format):
    count_key: ClassVar[str | None] = "length"
    digits: ClassVar[int] = 8
    has_fields: ClassVar[bool] = False
    suffix: ClassVar[str] = ""

    def open_container(self) -> Container:
        return open_lmdb(self.path)

    @classmethod
    def detect(cls, path: Path) -> list[Options]:
        if not is_lmdb(path):
            return []
        store = open_lmdb(path)
        # A quick look first, so that another format's keys are not all read.
        if not all(key == "length" or _KEY.fullmatch(key) for key in itertools.islice(store, 1)):
            return []
        if not cls.is_own(path, store):
            return []
        options = options_from_keys(store)
        # InfinityGAN's script leaves an LMDB with no key at all for a split with no images.
        if not options or not (options["labels"] or "length" in store or path.is_dir()):
            return []
        return [options if options["labels"] else {**options, "labels": ["full"], "prefixes": ["full"]}]

    @classmethod
    def is_own(cls, path: Path, store: Container) -> bool:
        """These formats differ only in the width of their keys, and in `fields`."""
        return cls._width(store) == cls.digits

    @staticmethod
    def _width(store: Container) -> int:
        match = _KEY.fullmatch(next(iter(store), ""))
        return len(match[2]) if match else 0

    def count(self) -> int:
        return self._count

    @cached_property
    def _count(self) -> int:
        if (declared := self.declared_count()) is not None:
            if declared > 1000 * len(self.store) + 10_000_000:
                raise DataError(f"The length of {self.path}, {declared:,}, cannot be right.")
            return declared
        matches = (_KEY.fullmatch(key.removesuffix(self.suffix)) for key in self.store)
        return 1 + max((int(match[2]) for match in matches if match), default=-1)

    def keys_at(self, position: int) -> list[str]:
        number = str(position).zfill(self.options["digits"])
        prefixes = [*self.options["prefixes"], *[_FIELDS] * self.options["fields"]]
        return [f"{prefix}-{number}{self.suffix}" for prefix in prefixes]

    def details(self, position: int) -> dict[str, Any]:
        if not self.options["fields"]:
            return {"id": position}
        key = self.keys_at(position)[-1]
        value = self.fetch(key)
        try:
            return {"id": position, **json.loads(value)}
        except (ValueError, TypeError, RecursionError):
            raise DataError(f"{key} in {self.path} is no JSON object.") from None

    @classmethod
    def choose_options(cls, recipe: Recipe, split: str, contents: Contents) -> Options:
        labels, output = size_names(recipe), recipe.output
        return {
            "labels": labels,
            "prefixes": [output.prefix] if output.prefix else labels,
            "digits": output.digits or cls.default_digits(Path(output.path or "")),
            "fields": cls.has_fields,
        }

    @classmethod
    def default_digits(cls, output: Path) -> int:
        return cls.digits

    def open_writer(self) -> ContainerWriter:
        return LmdbWriter(self.path)

    def entries(self, position: int, record: Record) -> list[Entry]:
        values = list(record.images)
        if self.options["fields"]:
            text = json.dumps({"id": record.id, **record.fields}, ensure_ascii=False)
            # A name that is not UTF-8 holds lone surrogates, which JSON can spell out.
            values.append(text.encode("utf-8", "backslashreplace"))
        return list(zip(self.keys_at(position), values, strict=True))


class Lmdb(Numbered):
    rules = Rules(keeps_unsized=True, several_sizes=True, output_keys=KEY_SETTINGS)
    has_fields = True

    @classmethod
    def is_own(cls, path: Path, store: Container) -> bool:
        return any(f"{_FIELDS}-{str(number).zfill(cls._width(store))}" in store for number in range(64))


class InfinityGan(Numbered):
    rules = Rules(mode="crop", codec="png", several_sizes=True, output_keys=KEY_SETTINGS)

    @classmethod
    def is_own(cls, path: Path, store: Container) -> bool:
        width = cls._width(store)
        return width != Diffae.digits and (width != StyleGan2.digits or "InOut" in str(path))

    @classmethod
    def default_digits(cls, output: Path) -> int:
        return 5 if "InOut" in output.name else 8


class Diffae(Numbered):
    rules = Rules(sizes=(256,), codec="webp", several_sizes=True, output_keys=KEY_SETTINGS)
    digits = 7


class StyleGan2(Numbered):
    rules = Rules(sizes=(128, 256, 512, 1024), jpeg_quality=100, several_sizes=True, output_keys=KEY_SETTINGS)
    digits = 5
