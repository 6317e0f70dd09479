"""Tell the image in a `tf.train.Example` from its fields, whoever wrote it."""

import io
import json
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from packline.annotations.guessing import usual_object_types
from packline.core.bundles import join_bundle, split_bundle
from packline.core.errors import DataError, Reason, Rejected
from packline.core.schema import USUAL_PARTS
from packline.formats.tfrecord.example import decode, encode
from packline.formats.tfrecord.layout import Layout, checked_layout, infer_layout, load_layout
from packline.imaging.signatures import detect_image_format

_USUAL_LISTS = ("captions", "text_ids", *usual_object_types())


class Examples:
    def __init__(self, layout: Mapping[str, Any], image_name: str | None, as_json: Collection[str]) -> None:
        self.layout: Layout = checked_layout(layout)
        self.image_name = image_name
        self._as_json = as_json
        self._declared = True
        self.parts: Mapping[str, str] = {}

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Examples":
        examples = cls(options["layout"], options["image"], options["json"])
        examples.parts = options.get("parts", {})
        return examples

    @classmethod
    def infer(cls, layout_file: bytes | None, first_records: Iterable[bytes]) -> "Examples":
        layout = load_layout(layout_file) if layout_file is not None else None
        sample = []
        with suppress(DataError):
            for record in first_records:
                sample.append(record)
        names = [
            name
            for record in sample[:4]
            for name, value in decode(record, layout).items()
            if _is_image(value)
        ]
        image_name = min(names, key=lambda name: (name not in ("image", "image/encoded"), name), default=None)
        examples = cls(infer_layout(sample) if layout is None else layout, image_name, _USUAL_LISTS)
        examples._declared = layout is not None
        examples.parts = {
            name: kind for name, kind in USUAL_PARTS.items() if name in names and name != image_name
        }
        return examples

    def _decode(self, serialized: bytes) -> dict[str, Any]:
        if self._declared:
            return decode(serialized, self.layout)
        # A layout guessed from the first records need not fit the later ones.
        record = decode(serialized, None)
        for name, spec in self.layout.items():
            if spec.get("repeated") and not isinstance(record.setdefault(name, []), list):
                record[name] = [record[name]]
        return record

    def payload(self, serialized: bytes) -> bytes:
        """The encoded image, or the whole Example where there is none."""
        if self.image_name is None:
            return serialized
        record = self._decode(serialized)
        image = record.get(self.image_name)
        if not isinstance(image, bytes):
            raise DataError(f"A record has no image in its field '{self.image_name}'.")
        return join_bundle(image, {name: record[name] for name in self.parts if record.get(name)})

    def fields(self, serialized: bytes) -> dict[str, Any]:
        record = self._decode(serialized)
        pictures = (self.image_name, *self.parts)
        fields = {name: _as_text(value) for name, value in record.items() if name not in pictures}
        for name in self._as_json:
            if isinstance(fields.get(name), str):
                with suppress(ValueError, RecursionError):
                    fields[name] = json.loads(fields[name])
        return fields

    def serialize(self, payload: bytes, listed: Mapping[str, Any]) -> bytes:
        if self.image_name is not None:
            image, parts = split_bundle(payload)
            pictures = {self.image_name: image, **dict.fromkeys(self.parts, b""), **parts}
            return encode({**listed, **pictures}, self.layout)
        return encode({**decode(payload, self._without(listed)), **listed}, self.layout)

    def from_arrays(self, data: bytes, listed: Collection[str]) -> bytes:
        """Make an Example of an `.npz` file, or of another store's Example."""
        layout = self._without(listed)
        try:
            if not data.startswith(b"PK"):
                return encode(decode(data, layout), layout)
            with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
                return encode({name: arrays[name][()] for name in arrays.files}, layout)
        except (ValueError, EOFError, OSError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
            raise Rejected(Reason.MALFORMED, str(error)) from None

    def _without(self, names: Collection[str]) -> Layout:
        return {name: spec for name, spec in self.layout.items() if name not in names}


def _is_image(value: Any) -> bool:
    return isinstance(value, bytes) and len(value) > 16 and detect_image_format(value) is not None


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_text(one) for one in value]
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return value
