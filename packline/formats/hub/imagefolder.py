"""Pictures as files under their own names, by split and class, with a `metadata.jsonl`."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import xxhash

from packline.core.errors import UsageError
from packline.core.items import Id, Record, StoredRecord
from packline.core.schema import FOLD
from packline.formats.base import (
    STEP_FIELDS,
    Contents,
    Format,
    FormatCapabilities,
    FormatReader,
    FormatWriter,
    Options,
)
from packline.formats.containers.base import Container, ContainerWriter, Entry
from packline.formats.containers.files import FileContainer, FileWriter
from packline.formats.hub.columns import Kind, choose_columns, make_card, to_row
from packline.formats.shared import PublishedStore, Shared
from packline.imaging.signatures import FORMAT_OF_SUFFIX, IMAGE_SUFFIXES, detect_image_format, suffix_for

_METADATA, _TYPED_METADATA = "metadata.jsonl", "metadata.parquet"
# Hugging Face takes such text in JSON for a time, and spells it anew.
_DATE = re.compile(r'"\d{4}-\d\d-\d\d([T ]\d\d[\d:.Z+-]*)?"')
_ENDINGS = tuple(f".{spelled}" for suffix in IMAGE_SUFFIXES for spelled in (suffix, suffix.upper()))
# What no file system takes, and what would hide a file or lead out of its folder.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]|^[. ]|^_(?=_)|[. ]$')
_LONGEST = 200  # bytes


def _sanitize(name: str) -> str:
    return _UNSAFE.sub("_", _UNSAFE.sub("_", name).encode()[-_LONGEST:].decode(errors="ignore")) or "_"


def _folder(fields: Mapping[str, Any], options: Options) -> str:
    name = fields.get("class") if options["by_class"] else None
    return f"{_sanitize(name).replace('.', '_')}/" if isinstance(name, str) else ""


def _name(naming: str, item_id: Id, fields: Mapping[str, Any]) -> tuple[str, str]:
    """Its stem, and its own suffix if it has one."""
    path = str(fields.get("file_name") or item_id)
    stem, dot, suffix = path.rpartition(".")
    stem, suffix = (stem, suffix) if dot and f".{suffix}" in _ENDINGS else (path, "")
    return _sanitize(stem if naming == "path" else stem.rpartition("/")[2]), suffix


def _column_name(path: str) -> str:
    """Hugging Face takes a column of that ending for a picture."""
    return f"{path}_in_source" if path.endswith(("file_name", "file_names")) else path


class ImageFolderReader(FormatReader):
    parts_have_keys = True

    def open_container(self) -> Container:
        return FileContainer(self.path, (*_ENDINGS, *self.metadata_keys()), self.options["folders"])

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        if "metadata" not in self.options:
            return list(map(json.loads, self.fetch(_METADATA).splitlines()))
        import pyarrow.parquet as pq

        return list(pq.read_table(io.BytesIO(self.fetch(_TYPED_METADATA))).to_pylist())

    def count(self) -> int:
        return len(self._rows)

    def keys_at(self, position: int) -> list[str]:
        return [
            self._rows[position][name]
            for name in ("file_name", *(f"{part}_file_name" for part in self.parts))
        ]

    def details(self, position: int) -> dict[str, Any]:
        return {name: value for name, value in self._rows[position].items() if not name.endswith("file_name")}

    def metadata_keys(self) -> Iterable[str]:
        return [self.options.get("metadata", _METADATA)]


class ImageFolderWriter(FormatWriter):
    capabilities = FormatCapabilities(keeps_unsized=True, holds_parts=True)
    data_files = rf"(?i).*(\.({'|'.join(IMAGE_SUFFIXES)})|{_METADATA}|{_TYPED_METADATA})"

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
        if not contents.has_all_parts():
            raise UsageError(
                f"imagefolder has a file for each part, and some images of {contents.split} lack one: use parquet."
            )
        # A step may give a record another class.
        options = {"by_class": "class" in contents.schema.declared_types() and not contents.recipe.steps}
        folders = sorted({"", *(_folder(fields, options) for fields in contents.fields())})

        def tells_apart(naming: str) -> bool:
            records = zip(contents.ids(), contents.fields(), strict=True)
            names = (_folder(fields, options) + _name(naming, id, fields)[0] for id, fields in records)
            hashes = [xxhash.xxh3_64_intdigest(name.casefold().encode()) for name in names]
            return len(set(hashes)) == len(hashes)

        columns = choose_columns(contents)
        if any(_DATE.search(json.dumps(record)) for record in contents.whole_source()):
            columns["metadata"] = _TYPED_METADATA
        filled = {
            name for fields in contents.fields() for name, value in fields.items() if value not in (None, [])
        }
        empty = [
            name for name in columns["columns"] if name not in {*filled, "id", "copy", FOLD, STEP_FIELDS}
        ]
        if empty and "metadata" not in columns:
            contents.warn(
                f"No record of {contents.split} has {', '.join(empty[:5])}. If another split does, "
                "Hugging Face will not load them together: parquet has no such limit."
            )
        naming = next(filter(tells_apart, () if contents.recipe.steps else ("name", "path")), "numbered")
        folders += [f"{part}.part/" for part in contents.schema.parts]
        return columns | options | {"naming": naming, "folders": folders}

    def open_container(self) -> ContainerWriter:
        return FileWriter(self.path, self.options["folders"])

    def entries(self, position: int, record: Record) -> list[Entry]:
        (image, *parts), naming = self.pictures(record), self.options["naming"]
        stem, suffix = _name(naming, record.id, record.fields)
        stem = f"{position:08}_{stem}" if naming == "numbered" else stem
        fits = FORMAT_OF_SUFFIX.get(suffix.lower()) == detect_image_format(image)
        ending = f".{suffix}" if fits else suffix_for(image)
        return [(f"{_folder(record.fields, self.options)}{stem}{ending}", image)] + [
            (f"{name}.part/{position:08}_{stem}{suffix_for(data)}", data)
            for name, data in zip(self.options.get("parts", ()), parts, strict=True)
        ]

    def listing_entries(self, records: Iterator[StoredRecord]) -> Iterable[Entry]:
        files = ["file_name", *(f"{part}_file_name" for part in self.options.get("parts", ()))]

        columns = self.options["columns"]

        def make_row(record: StoredRecord) -> dict[str, Any]:
            # A column with no value in one split would get another type there.
            fields = {
                name: one for name, one in (("copy", 0), (FOLD, -1)) if columns.get(name) == "int64"
            } | record.fields
            cells = {_column_name(name): one for name, one in to_row(record.id, fields, columns).items()}
            return dict(zip(files, record.keys, strict=True)) | cells

        if "metadata" not in self.options:
            lines = (json.dumps(make_row(record), ensure_ascii=False) + "\n" for record in records)
            return [(_METADATA, "".join(lines).encode())]
        import pyarrow as pa
        import pyarrow.parquet as pq

        from packline.formats.hub.parquet_shards import arrow_type

        kinds = dict.fromkeys(files, "string") | {_column_name(name): kind for name, kind in columns.items()}
        schema = pa.schema([(name, arrow_type(kind)) for name, kind in kinds.items()])
        pq.write_table(pa.Table.from_pylist(list(map(make_row, records)), schema), data := io.BytesIO())
        return [(_TYPED_METADATA, data.getvalue())]

    @classmethod
    def shared_files(cls, stores: Sequence[PublishedStore]) -> Mapping[str, Shared]:
        options = max((store.options for store in stores), key=lambda one: len(one["classes"]))
        label = {"class_label": {"names": {str(label): name for label, name in options["classes"]}}}
        features = [{"name": name, "dtype": "image"} for name in ("image", *options.get("parts", ()))] + [
            {
                "name": _column_name(name),
                **_feature(kind, label if name in options["class_columns"] else None),
            }
            for name, kind in options["columns"].items()
        ]
        patterns = [f"{store.place}/**" for store in stores]
        return {"README.md": make_card(stores, patterns, features=features)}


def _feature(kind: Kind, label: Any) -> dict[str, Any]:
    """As a card describes a column."""
    if kind == ["runs"]:
        return {"list": [{"name": name, "list": "int64"} for name in ("size", "counts")]}
    if isinstance(kind, list):
        inner = _feature(kind[0], label)
        return {"list": inner.get("dtype", inner.get("struct", inner))}
    if isinstance(kind, dict):
        return {"struct": [{"name": key, **_feature(one, None)} for key, one in kind.items()]}
    return {"dtype": label or ("string" if kind == "json" else kind)}


IMAGEFOLDER = Format(ImageFolderReader, ImageFolderWriter)
