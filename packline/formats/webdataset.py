"""WebDataset's tar shards: for each record an image, its fields as JSON, and any caption and label."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packline.core.errors import DataError
from packline.core.items import Record
from packline.core.splits import split_named
from packline.formats.base import FULL, Contents, Format, Options, Rules, size_names
from packline.formats.containers.base import Entry
from packline.formats.containers.shards import ShardContainer
from packline.formats.containers.tar_samples import TarFraming, is_tar, packed, unpacked
from packline.formats.sharded import ShardReader, ShardWriter
from packline.imaging.signatures import SUFFIXES, format_of

if TYPE_CHECKING:
    from packline.core.recipe.model import ResolvedRecipe

_SHARD = re.compile(r"(?P<name>([^.].*?)??)[-_]?(?P<number>[0-9]{3,})\.tar")
_PHOTO = re.compile(r"(?i).*\.(jpe?g|png|webp)")
_FRAMING = TarFraming()


def _is_shard(file: str) -> bool:
    return file.endswith(".tar")


def _name_of(file: str) -> str | None:
    """What the shards of one store have in common. It is empty where they have only numbers."""
    match = _SHARD.fullmatch(file)
    return match["name"] if match else None


class WebDatasetReader(ShardReader):
    def open_container(self) -> ShardContainer:
        if self.options.get("single_file"):
            return ShardContainer(self.path.parent, _FRAMING, self.path.name.__eq__, [])
        # In a store of packline's every shard counts, because training code globs them.
        is_own, name = "shard_records" in self.options, self.options["name"]
        # Not a method: that cycle would keep the store open, and so keep a repack from deleting it.
        return ShardContainer(
            self.path, _FRAMING, _is_shard if is_own else lambda file: _name_of(file) == name, []
        )

    def image(self, value: bytes) -> bytes:
        """Where a sample has several images, such as `jpg` and `mask.png`, one with a plain extension."""
        members = unpacked(value)
        images = [name for name, data in members.items() if name not in ("txt", "json") and format_of(data)]
        if not images:
            raise DataError(f"A sample in {self.path} has no image, only {', '.join(members)}.")
        return members[min(images, key=lambda name: ("." in name, name not in ("jpg", "jpeg")))]

    def details(self, position: int) -> dict[str, Any]:
        with self.container.opened_at(self.keys_at(position)[0]) as place:
            key, members = _FRAMING.sample(*place)
        fields: dict[str, Any] = {"id": key}
        if "txt" in members:
            fields["captions"] = [members["txt"].decode("utf-8", "surrogateescape").strip()]
        if "cls" in members:
            fields["label"] = members["cls"].decode("utf-8", "surrogateescape").strip()
            with suppress(ValueError):
                fields["label"] = int(fields["label"])
        try:
            given = json.loads(members.get("json", b"{}"))
        except (ValueError, RecursionError):
            raise DataError(f"{key}.json in {self.path} is not JSON.") from None
        fields |= given if isinstance(given, dict) else {"json": given}
        if "image" in fields:
            fields["source_image"] = fields.pop("image")
        return fields

    def closing_keys(self) -> Iterator[str]:
        """A gap in the numbering is a lost shard. Names such as ImageNet's n01440764.tar are no numbering."""
        numbered = [match for shard in self._shards[0] if (match := _SHARD.fullmatch(shard))]
        present = {int(match["number"]) for match in numbered}
        if present and max(present) - min(present) < 2 * len(present):
            last = numbered[-1]
            for number in sorted(set(range(min(present), max(present))) - present):
                yield f"{last.string[: last.start('number')]}{number:0{len(last['number'])}}.tar:0"


class WebDatasetWriter(ShardWriter):
    rules = Rules(keeps_unsized=True, output_keys=frozenset({"shard_records"}))
    framing = _FRAMING

    @classmethod
    def choose_options(cls, recipe: ResolvedRecipe, split: str, contents: Contents) -> Options:
        return {"labels": size_names(recipe), "name": split, "shard_records": recipe.output.shard_records}

    def entries(self, position: int, record: Record) -> list[Entry]:
        (image,) = record.images
        texts = {"json": json.dumps({"id": record.id, **record.fields}, ensure_ascii=False)}
        if isinstance(captions := record.fields.get("captions"), list) and captions:
            texts["txt"] = str(captions[0])
        if type(label := record.fields.get("label")) is int:
            texts["cls"] = str(label)
        members = {name: text.encode("utf-8", "backslashreplace") for name, text in texts.items()}
        return [(str(position), packed({SUFFIXES[format_of(image) or ""][1:]: image, **members}))]

    def owns(self, name: str) -> bool:
        return bool(re.fullmatch(rf"{re.escape(self.options['name'])}-[0-9]{{6,}}\.tar", name))

    def would_read(self, name: str) -> bool:
        return _is_shard(name)


def _split_in(name: str) -> str | None:
    return next(filter(None, map(split_named, re.split(r"[^a-zA-Z]+", name))), None)


def _detect(path: Path) -> list[Options]:
    if path.is_file():
        found = {"labels": [FULL], "single_file": True, "split": _split_in(path.stem)}
        return [found] if path.suffix == ".tar" and is_tar(path) else []
    if not path.is_dir():
        return []
    # Archives that lie among photos, or among their folders, are no store.
    with os.scandir(path) as entries:
        first = [entry for entry in itertools.islice(entries, 200) if entry.name[0] not in "._"]
        if any(entry.is_dir() or _PHOTO.fullmatch(entry.name) for entry in first):
            return []
    names = sorted({name for file in os.listdir(path) if (name := _name_of(file)) is not None})
    splits = list(map(_split_in, names))
    titles = splits if len(set(splits)) == len(splits) and (all(splits) or len(names) == 1) else names
    return [
        {"labels": [FULL], "name": name, "split": title} for name, title in zip(names, titles, strict=True)
    ]


WEBDATASET = Format(_detect, WebDatasetReader, WebDatasetWriter)
