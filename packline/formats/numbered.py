"""LMDBs keyed `<size>-<number>`: packline's own, and those of InfinityGAN, diffae and StyleGAN2."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

from packline.core.errors import DataError
from packline.core.items import Record, Text
from packline.formats.base import (
    FULL,
    Contents,
    Format,
    FormatCapabilities,
    FormatReader,
    FormatWriter,
    Options,
    size_names,
)
from packline.formats.containers.base import Container, ContainerWriter, Entry
from packline.formats.containers.lmdb import LMDB_FILES, LmdbWriter, is_lmdb, open_lmdb

IMAGES_ONLY = FormatCapabilities(
    several_sizes=True, only_fields=frozenset(), output_keys=frozenset({"digits", "prefix", "index"})
)
_KEY = re.compile(r"(.+)-([0-9]{1,20})")
_PART = re.compile(r"([^:]+):(\w+)(:map)?")
_FIELDS, _LENGTH = "fields", "length"


def options_from_keys(keys: Iterable[str]) -> Options | None:
    """The prefixes, parts and key width that a store's keys show."""
    prefixes: set[str] = set()
    digits = 20
    for key in keys:
        if match := _KEY.fullmatch(key):
            prefixes.add(match[1])
            digits = min(digits, len(match[2]))
        if len(prefixes) > 32:
            return None
    parts = {
        found[0]: found for prefix in prefixes if (found := _PART.fullmatch(prefix)) and found[1] in prefixes
    }
    labels = sorted(prefixes - {_FIELDS, *parts}, key=lambda label: (len(label), label))
    types = {found[2]: "label_map" if found[3] else "photo" for _, found in sorted(parts.items())}
    options = {"labels": labels, "prefixes": labels, "digits": digits, "fields": _FIELDS in prefixes}
    return options | ({"parts": types} if types else {})


def _keys_at(options: Options, position: int, suffix: str) -> list[str]:
    number, prefixes = str(position).zfill(options["digits"]), options["prefixes"]
    if "parts" in options:
        parts = (f"{name}{':map' * (kind == 'label_map')}" for name, kind in options["parts"].items())
        prefixes = [*prefixes, *(f"{prefix}:{part}" for part in parts for prefix in prefixes)]
    return [f"{prefix}-{number}{suffix}" for prefix in [*prefixes, *[_FIELDS] * options["fields"]]]


class NumberedReader(FormatReader):
    count_key: ClassVar[str | None] = _LENGTH
    parts_have_keys = True
    suffix: ClassVar[str] = ""

    def open_container(self) -> Container:
        return open_lmdb(self.path)

    def count(self) -> int:
        return self._count

    @cached_property
    def _count(self) -> int:
        if (declared := self.declared_count()) is not None:
            if declared > 1000 * len(self.container) + 10_000_000:
                raise DataError(f"The length of {self.path}, {declared:,}, cannot be right.")
            return declared
        matches = (_KEY.fullmatch(key.removesuffix(self.suffix)) for key in self.container)
        return 1 + max((int(match[2]) for match in matches if match), default=-1)

    def keys_at(self, position: int) -> list[str]:
        return _keys_at(self.options, position, self.suffix)

    def details(self, position: int) -> dict[str, Any]:
        if not self.options["fields"]:
            return {"id": position}
        key = self.keys_at(position)[-1]
        value = self.fetch(key)
        try:
            return {"id": position, **json.loads(value)}
        except (ValueError, TypeError, RecursionError):
            raise DataError(f"{key} in {self.path} is no JSON object.") from None


def _dump_with_id(record: Record) -> str:
    """Fields that are plain ASCII are used as they are, since writing their numbers again is slow."""
    text = record.fields_json
    if "\\u" in text or '"id":' in text:
        return json.dumps({"id": record.id, **record.fields}, ensure_ascii=False)
    return f'{{"id": {json.dumps(record.id, ensure_ascii=False)}{", " * (text != "{}")}{text[1:]}'


class NumberedWriter(FormatWriter):
    data_files = ""
    digits: ClassVar[int] = 8
    suffix: ClassVar[str] = ""

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
        output = contents.recipe.output
        return {
            "prefixes": [output.prefix] if output.prefix else size_names(contents.recipe),
            "digits": output.digits or cls.default_digits(Path(output.path)),
            "fields": cls.capabilities.only_fields is None,
        }

    @classmethod
    def default_digits(cls, output: Path) -> int:
        return cls.digits

    def open_container(self) -> ContainerWriter:
        return LmdbWriter(self.path)

    def list_container_files(self) -> Sequence[str]:
        return () if self.suffix else LMDB_FILES

    def entries(self, position: int, record: Record) -> list[Entry]:
        values = self.pictures(record)
        if self.options["fields"]:
            text = _dump_with_id(record)
            # A name that is not UTF-8 holds lone surrogates, which JSON can spell out.
            values.append(text.encode("utf-8", "backslashreplace"))
        return list(zip(_keys_at(self.options, position, self.suffix), values, strict=True))

    def closing_entries(self, count: int, texts: Iterator[Text]) -> Iterable[Entry]:
        return [(_LENGTH, str(count).encode())]


class LmdbFormatWriter(NumberedWriter):
    capabilities = replace(IMAGES_ONLY, keeps_unsized=True, only_fields=None, holds_parts=True)


class InfinityGanWriter(NumberedWriter):
    capabilities = replace(IMAGES_ONLY, mode="crop", codec="png")

    @classmethod
    def default_digits(cls, output: Path) -> int:
        return 5 if "InOut" in output.name else 8


class DiffaeWriter(NumberedWriter):
    capabilities = replace(IMAGES_ONLY, sizes=(256,), codec="webp")
    digits = 7


class StyleGan2Writer(NumberedWriter):
    capabilities = replace(IMAGES_ONLY, sizes=(128, 256, 512, 1024), jpeg_quality=100)
    digits = 5


def _writer_of(path: Path, container: Container) -> type[NumberedWriter] | None:
    """These formats differ only in the width of their keys, and in `fields`. The first key tells."""
    first = next(iter(container), _LENGTH)
    if not (match := _KEY.fullmatch(first)):
        return InfinityGanWriter if first == _LENGTH else None
    width = len(match[2])
    if any(f"{_FIELDS}-{str(number).zfill(width)}" in container for number in range(64)):
        return LmdbFormatWriter
    if width == StyleGan2Writer.digits and "InOut" not in str(path):
        return StyleGan2Writer
    return DiffaeWriter if width == DiffaeWriter.digits else InfinityGanWriter


def _detect(writer: type[NumberedWriter], path: Path) -> list[Options]:
    if not is_lmdb(path) or _writer_of(path, container := open_lmdb(path)) is not writer:
        return []
    options = options_from_keys(container)
    # InfinityGAN's script leaves an LMDB with no key at all for a split with no images.
    if not options or not (options["labels"] or _LENGTH in container or path.is_dir()):
        return []
    # Other keys end in numbers too, such as `image-000000001` beside `label-000000001`.
    if sum(not label.isdecimal() for label in options["labels"]) > 1:
        return []
    return [options if options["labels"] else {**options, "prefixes": [FULL]}]


LMDB, INFINITYGAN, DIFFAE, STYLEGAN2 = (
    Format(NumberedReader, writer, partial(_detect, writer))
    for writer in (LmdbFormatWriter, InfinityGanWriter, DiffaeWriter, StyleGan2Writer)
)
