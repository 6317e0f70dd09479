"""Shards of `tf.train.Example`s with a `layout.pkl`. Read and written without TensorFlow."""

from __future__ import annotations

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from packline.core.items import Record
from packline.formats import shard_names
from packline.formats.base import STEP_FIELDS, Contents, Format, FormatCapabilities, Options
from packline.formats.containers.base import Entry
from packline.formats.containers.shards import ForeignShards, ShardContainer
from packline.formats.containers.tfrecord_frames import TfRecordCodec
from packline.formats.shard_names import group_by_series, lost_shards
from packline.formats.sharded import ShardReader, ShardWriter, detect_shards

if TYPE_CHECKING:
    from packline.core.items import Text
    from packline.formats.tfrecord.image_examples import Examples

_LAYOUT = "layout.pkl"
_CODEC = TfRecordCodec()


class TfRecordReader(ShardReader):
    plain_files: ClassVar[tuple[str, ...]] = (_LAYOUT,)

    def open_container(self) -> ShardContainer:
        if "files" in self.options:
            return ForeignShards(self.folder, _CODEC, self.options["files"], [_LAYOUT])
        # In a store of packline's every shard counts, because training code globs them.
        return ShardContainer(self.path, _CODEC, lambda file: file.endswith(".tfr"), self.plain_files)

    @property
    def parts(self) -> Mapping[str, str]:
        return self.examples.parts if "files" in self.options else super().parts

    @cached_property
    def examples(self) -> Examples:
        from packline.formats.tfrecord.image_examples import Examples

        if "layout" in self.options:
            return Examples.from_options(self.options)
        keys = itertools.islice(
            (key for key in self.container if key in self.container and key not in self.plain_files), 64
        )
        return Examples.infer(self.container.get(_LAYOUT), map(self.fetch, keys))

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

    def lost_shards(self) -> Iterator[str]:
        """Whatever writes a layout file numbers its shards from 0."""
        shards = [] if self.options.get("single_file") else self._shards[0]
        return lost_shards(shards, from_zero=_LAYOUT in self.container)

    def metadata_keys(self) -> Iterator[str]:
        yield from filter(self.container.__contains__, self.plain_files)
        yield from super().metadata_keys()

    def check_metadata(self, key: str) -> None:
        from packline.formats.tfrecord.layout import load_layout

        if key == _LAYOUT:
            load_layout(self.fetch(key))


class TfRecordWriter(ShardWriter):
    capabilities = FormatCapabilities(
        keeps_unsized=True,
        holds_arrays=True,
        holds_parts=True,
        shuffles_train=True,
        output_keys=frozenset({"shard_records"}),
    )
    data_files = r".*\.tfr|layout\.pkl"
    shard_format = _CODEC

    @cached_property
    def examples(self) -> Examples:
        from packline.formats.tfrecord.image_examples import Examples

        return Examples.from_options(self.options)

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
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
        if contents.recipe.steps:
            layout, as_json = layout | {STEP_FIELDS: _SPECS["json"]}, [*as_json, STEP_FIELDS]
        arrays = contents.array_layout
        pictures = dict.fromkeys(["image", *contents.schema.parts], _SPECS["str"])
        return {
            "name": contents.split,
            "shard_records": contents.recipe.output.shard_records,
            "layout": layout | (pictures if arrays is None else arrays),
            "image": "image" if arrays is None else None,
            "json": [name for name in as_json if name not in (arrays or {})],
            "listed": [name for name in layout if name not in (arrays or {})],
        }

    def entries(self, position: int, record: Record) -> list[Entry]:
        given = {**record.fields, "id": record.id}
        listed = {name: given.get(name) for name in self.options["listed"]}
        if STEP_FIELDS in listed:
            listed[STEP_FIELDS] = {name: value for name, value in given.items() if name not in listed}
        for name in self.options["json"]:
            text = json.dumps(listed[name], ensure_ascii=False)
            listed[name] = text.encode("utf-8", "backslashreplace")
        return [(str(position), self.examples.serialize(record.images[0], listed))]

    def closing_entries(self, count: int, texts: Iterator[Text]) -> Iterator[Entry]:
        from packline.formats.tfrecord.layout import dump_layout

        yield _LAYOUT, dump_layout(self.examples.layout)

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
    found = detect_shards(path, shard_names.TFRECORD, _CODEC)
    for options in found if path.is_dir() else ():
        # A set such as `fg-000.tfr` or `pets.record` goes by its name.
        series, *others = group_by_series(options["files"])
        is_named = not others and options["files"][0].startswith((f"{series}-", f"{series}."))
        if is_named and not options["split"]:
            options["split"] = series or None
    return found


TFRECORD = Format(TfRecordReader, TfRecordWriter, _detect)
