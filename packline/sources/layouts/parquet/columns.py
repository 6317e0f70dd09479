"""What a Parquet file's columns are: pictures, classes, and other fields."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from packline.core.bundles import join_bundle
from packline.core.errors import UsageError
from packline.core.items import Id
from packline.core.messages import did_you_mean
from packline.core.schema import CLASS_FIELDS, TAG_FIELDS, FieldType
from packline.formats.hub.columns import from_row
from packline.sources.layouts.table.object_lists import BOX_COLUMNS, CLASS_KEYS

_IMAGE_NAMES = ("image", "img", "images", "jpg", "png", "webp", "pixel_values")
_MAPS = re.compile(r"mask|annotation|label|seg")


def _is_binary(kind: Any) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind))


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


def holds_files(kind: Any) -> bool:
    kind = kind.value_type if _is_list(kind) else kind
    return _is_binary(kind) or (pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def _class_names(feature: Any) -> list[str] | None:
    """Of a ClassLabel, or of a list of them."""
    while isinstance(feature, list) or (isinstance(feature, dict) and "feature" in feature):
        feature = feature[0] if isinstance(feature, list) else feature["feature"]
    return feature["names"] if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" else None


def _is_image(feature: Any) -> bool:
    return isinstance(feature, dict) and feature.get("_type") == "Image"


def _metadata(schema: Any, key: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads((schema.metadata or {}).get(key, b"{}")), dict):
            return found
    return {}


class Columns:
    def __init__(
        self,
        schema: Any,
        name: str,
        chosen: str | None,
        label_column: str | None = None,
        *,
        reads_tags: bool = False,
    ) -> None:
        self.features = _metadata(schema, b"huggingface").get("info", {}).get("features", {})
        self.own = _metadata(schema, b"packline")
        files = [field.name for field in schema if holds_files(field.type)]
        if chosen and chosen not in files:
            raise UsageError(did_you_mean("column of images", chosen, files))
        if not files:
            raise UsageError(f"{name} has no column of image bytes, only {', '.join(schema.names[:10])}.")
        self.image = chosen or next(filter(files.__contains__, _IMAGE_NAMES), files[0])
        self.is_list = _is_list(schema.field(self.image).type)
        pictures = (one for one in files if one != self.image and _is_image(self.features.get(one)))
        # By column: its name in a record.
        self.parts = {
            one: "mask" if one in ("label", "labels", "masks") else re.sub(r"\W", "_", one.lower())
            for one in pictures
        }
        self.skipped = [one for one in files if one not in (self.image, *self.parts)]
        self.others = [one for one in schema.names if one not in files]
        labelled = [
            one
            for one in self.others
            if _class_names(self.features.get(one)) and not _is_list(schema.field(one).type)
        ]
        # Another column would take the place of a plain `label`.
        self.label = next((one for one in labelled if one == "label" or "label" not in self.others), None)
        named = [one for one in self.others if _class_names(self.features.get(one))]
        if label_column and label_column not in named:
            raise UsageError(did_you_mean("ClassLabel column", label_column, named))
        # Beside boxes, a list of classes is the objects'.
        if reads_tags and not self.own and set(BOX_COLUMNS).isdisjoint(self.others):
            self.label = self.label or next((one for one in named if one in ("labels", "tags")), None)
        self.label = label_column or self.label
        self.has_tags = self.label is not None and self.label not in labelled
        self.classes: dict[Id, str] = dict(enumerate(_class_names(self.features.get(self.label)) or ()))

    @property
    def class_types(self) -> dict[str, str]:
        return dict(TAG_FIELDS if self.has_tags else CLASS_FIELDS if self.label else {})

    @property
    def part_types(self) -> dict[str, str]:
        return {
            name: FieldType.LABEL_MAP if _MAPS.search(name) else FieldType.PHOTO
            for name in self.parts.values()
        }

    @property
    def object_classes(self) -> list[str] | None:
        """Where a column of objects names their classes."""
        inner = self.features.get("objects")
        inner = inner[0] if isinstance(inner, list) and inner else inner
        inner = inner.get("feature", inner) if isinstance(inner, dict) else {}
        return next((_class_names(inner[key]) for key in CLASS_KEYS if key in inner), None)

    def files_in(self, row: dict[str, Any]) -> Iterator[tuple[bytes | None, str | None]]:
        """Each of the row's images with any parts, and its path. A row with none gives one None."""
        parts = {
            name: data for column, name in self.parts.items() if (data := (row[column] or {}).get("bytes"))
        }
        for cell in (row[self.image] or [None]) if self.is_list else [row[self.image]]:
            data, path = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, None)
            yield (None if data is None else join_bundle(data, parts)), path

    def fields_in(self, row: dict[str, Any]) -> dict[str, Any]:
        plain = json.loads(
            json.dumps({name: row[name] for name in self.others}, default=str), parse_constant=lambda _: None
        )
        fields = from_row(plain, self.own.get("columns", {}))
        if self.own:
            return fields
        if "image" in fields:
            fields["source_image"] = fields.pop("image")
        label = fields.pop(self.label, None) if self.label else None
        if self.label not in (None, "label") and "label" in fields and not self.has_tags:
            fields["source_label"] = fields.pop("label")
        if isinstance(label, list):
            labels = sorted(self.classes.keys() & label)
            fields |= {"tag_labels": labels, "tags": [self.classes[one] for one in labels]}
        elif label in self.classes:  # Hugging Face gives the rows of a test set the label -1
            fields |= {"label": label, "class": self.classes[label]}
        for column in ("captions", "caption", "text"):
            if isinstance(text := fields.get(column), str | list):
                texts = [text] if isinstance(text, str) else text
                return fields | {"captions": [one for one in texts if one and isinstance(one, str)]}
        return fields
