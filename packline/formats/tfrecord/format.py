"""Shards of `tf.train.Example`s with a `layout.pkl`. Read and written without TensorFlow."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packline.core.items import Record
from packline.core.splits import split_named
from packline.formats.base import FULL, Contents, Format, Options, Rules, size_names
from packline.formats.containers.base import Entry
from packline.formats.containers.shards import ShardContainer
from packline.formats.containers.tfrecord_frames import TfRecordFraming, is_tfrecord
from packline.formats.sharded import ShardReader, ShardWriter

if TYPE_CHECKING:
    from packline.core.items import Text
    from packline.core.recipe.model import ResolvedRecipe
    from packline.formats.tfrecord.image_examples import Examples

_LAYOUT = "layout.pkl"
_FRAMING = TfRecordFraming()
_SHARD = re.compile(
    r"(?P<name>.+?)(-(?P<number>[0-9]{3,6}))?\.(tfr|tfrec|tfrecords?|record)"
    r"|(?P<stem>.+)-(?P<part>[0-9]{5})-of-(?P<parts>[0-9]{5})"
)
_PHOTO = re.compile(r"(?i).*\.(jpe?g|png|webp|npz)")


def _name_of(file: str) -> str | None:
    """What the shards of one store have in common."""
    match = _SHARD.fullmatch(file)
    return match["name"] or match["stem"] if match else None


class TfRecordReader(ShardReader):
    def open_container(self) -> ShardContainer:
        if self.options.get("single_file"):
            return ShardContainer(self.path.parent, _FRAMING, self.path.name.__eq__, [_LAYOUT])
        # In a store of packline's every shard counts, because training code globs them.
        name = None if "layout" in self.options else self.options["name"]
        return ShardContainer(
            self.path,
            _FRAMING,
            lambda file: _name_of(file) == name if name else file.endswith(".tfr"),
            [_LAYOUT],
        )

    @cached_property
    def examples(self) -> Examples:
        from packline.formats.tfrecord.image_examples import Examples

        if "layout" in self.options:
            return Examples.of_options(self.options)
        keys = itertools.islice(
            (key for key in self.container if key in self.container and key != _LAYOUT), 64
        )
        return Examples.found_in(self.container.get(_LAYOUT), map(self.fetch, keys))

    def image(self, value: bytes) -> bytes:
        return self.examples.payload(value)

    def unpack(self, image: bytes, *, alpha: bool = False) -> dict[str, Any]:
        if self.examples.image_name is None:
            return self.examples.fields(image)
        return super().unpack(image, alpha=alpha)

    def array_layout(self) -> dict[str, dict[str, Any]] | None:
        return self.examples.layout if self.examples.image_name is None else None

    def details(self, position: int) -> dict[str, Any]:
        return {"id": position, **self.examples.fields(self.fetch(self.keys_at(position)[0]))}

    def closing_keys(self) -> Iterator[str]:
        if _LAYOUT in self.container:
            yield _LAYOUT
        # A gap in the numbering is a lost shard, though nothing says how many records it had.
        shards = self._shards[0]
        last = _SHARD.fullmatch(shards[-1]) if shards and not self.options.get("single_file") else None
        if last and (group := "number" if last["number"] else "part" if last["part"] else None):
            width, present = len(last[group]), set(shards)
            for number in range(int(last["parts"] or last[group])):
                shard = f"{last.string[: last.start(group)]}{number:0{width}}{last.string[last.end(group) :]}"
                if shard not in present:
                    yield f"{shard}:0"

    def check_closing(self, key: str) -> None:
        from packline.formats.tfrecord.layout import load_layout

        if key == _LAYOUT:
            load_layout(self.fetch(key))


class TfRecordWriter(ShardWriter):
    rules = Rules(keeps_unsized=True, holds_arrays=True, output_keys=frozenset({"shard_records"}))
    framing = _FRAMING

    @cached_property
    def examples(self) -> Examples:
        from packline.formats.tfrecord.image_examples import Examples

        return Examples.of_options(self.options)

    @classmethod
    def choose_options(cls, recipe: ResolvedRecipe, split: str, contents: Contents) -> Options:
        kinds: dict[str, set[str]] = defaultdict(set)
        present: Counter[str] = Counter()
        count = 0
        for item_id, fields in zip(contents.ids(), contents.fields(), strict=True):
            count += 1
            for name, value in {**fields, "id": item_id}.items():
                kinds[name].add(_kind_of(value))
                present[name] += 1
        plain = {name: min(of) for name, of in kinds.items() if len(of) == 1 and present[name] == count}
        layout = {name: _SPECS[plain.get(name, "json")] for name in sorted(kinds)}
        as_json = sorted(name for name in kinds if plain.get(name, "json") == "json")
        arrays = contents.array_layout
        return {
            "labels": size_names(recipe),
            "name": split,
            "shard_records": recipe.output.shard_records,
            "layout": {**layout, **(arrays if arrays is not None else {"image": _SPECS["str"]})},
            "image": "image" if arrays is None else None,
            "json": [name for name in as_json if name not in (arrays or {})],
            "listed": [name for name in layout if name not in (arrays or {})],
        }

    def entries(self, position: int, record: Record) -> list[Entry]:
        given = {**record.fields, "id": record.id}
        listed = {name: given.get(name) for name in self.options["listed"]}
        for name in self.options["json"]:
            text = json.dumps(listed[name], ensure_ascii=False)
            listed[name] = text.encode("utf-8", "backslashreplace")
        return [(str(position), self.examples.serialize(record.images[0], listed))]

    def closing_entries(self, count: int, texts: Iterator[Text]) -> Iterator[Entry]:
        from packline.formats.tfrecord.layout import dump_layout

        yield _LAYOUT, dump_layout(self.examples.layout)

    def owns(self, name: str) -> bool:
        return name == _LAYOUT or (name.endswith(".tfr") and _name_of(name) == self.options["name"])

    def would_read(self, name: str) -> bool:
        return name == _LAYOUT or name.endswith(".tfr")

    def from_arrays(self, data: bytes) -> bytes:
        return self.examples.from_arrays(data, self.options["listed"])


# A float is kept as float64, since float32 would change it.
_SPECS: dict[str, dict[str, Any]] = {
    "int": {"dtype": "int64"},
    "str": {"dtype": "str"},
    "json": {"dtype": "str"},
    "float": {"shape": [], "dtype": "float64"},
    "bool": {"shape": [], "dtype": "bool"},
}


def _kind_of(value: Any) -> str:
    kind = type(value).__name__
    return "json" if kind not in _SPECS or (kind == "int" and value.bit_length() > 63) else kind


def _detect(path: Path) -> list[Options]:
    if path.is_file():
        name = _name_of(path.name)
        found = {"labels": [FULL], "single_file": True, "split": split_named(name or "")}
        return [found] if name or is_tfrecord(path) else []
    if not path.is_dir():
        return []
    with os.scandir(path) as entries:
        first = [entry.name for entry in itertools.islice(entries, 200)]
    if any(map(_PHOTO.fullmatch, first)) and _LAYOUT not in first:
        return []
    names = sorted({name for file in os.listdir(path) if (name := _name_of(file))})
    return [{"labels": [FULL], "name": name, "split": split_named(name) or name} for name in names]


TFRECORD = Format(_detect, TfRecordReader, TfRecordWriter)
