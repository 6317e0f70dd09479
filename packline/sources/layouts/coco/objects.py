"""The objects in a COCO instances file, by image."""

import json
import math
import pickle
import re
import sqlite3
from collections.abc import Iterable
from typing import Any, TypedDict

import msgspec

from packline.core.errors import Reason, Rejected
from packline.core.fields_json import Unparsed
from packline.core.items import Id
from packline.core.recipe.values import Positive
from packline.core.schema import FieldType, Skeletons, is_box
from packline.sources import shapes
from packline.sources.base import ObjectOptions
from packline.sources.builder import DatasetBuilder, LabelledObject
from packline.sources.names import id_from_json, id_from_text
from packline.sources.skeletons import infer_flip

SCHEMA = "CREATE TABLE objects (image BLOB, number INTEGER, object BLOB);"
_POLYGONS = re.compile(rb"\[\s*\[\s*-?\d[-0-9 \t\r\n.,\[\]]*")


class CocoOptions(ObjectOptions):
    year: Positive | None = None
    # None reads them where there are no instances.
    panoptic: bool | None = None


class _Annotation(TypedDict, total=False):
    image_id: Any
    category_id: Any
    bbox: Any
    iscrowd: Any
    area: Any
    keypoints: Any
    attributes: Any
    caption: Any
    segmentation: Unparsed


# It leaves the outlines unparsed, which are nine tenths of the text.
parse_annotation = msgspec.json.Decoder(
    _Annotation | list[Any] | str | float | bool | None, float_hook=float
).decode


def as_number(value: Any) -> Any:
    """Some tools export numbers as text. Anything else is returned as it is."""
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return value


def parse_label(value: Any) -> Id | None:
    label = id_from_json(value)
    return id_from_text(label) if isinstance(label, str) else label


class Objects:
    def __init__(
        self,
        dataset: DatasetBuilder,
        database: sqlite3.Connection,
        file_name: str,
        *,
        masks: bool | None,
        keypoints: bool | None,
    ) -> None:
        """Masks and keypoints that are None are read if the file has any."""
        self._database, self._file_name, self._masks, self._keypoints = database, file_name, masks, keypoints
        self._dataset, self._has_rotations = dataset, False
        # The further values that objects have, and whether each class is of things rather than stuff.
        self._extras, self._is_thing = set[str](), dict[Any, int]()
        self._names: dict[Any, str] = {}
        self._skeletons: Skeletons = {}
        self._is_current = dataset.settings.is_current
        # By the annotation's number. They stay in the mapped file, and out of the database.
        self._outlines: dict[int, Unparsed] = {}

    def load(self, categories: Iterable[Any], annotations: Iterable[tuple[bytes | None, Any]]) -> None:
        """Each annotation comes with its image's key."""
        for category in categories:
            if isinstance(category, dict) and (label := parse_label(category.get("id"))) is not None:
                self._names[label] = str(category.get("name") or label)
                if "isthing" in category and self._is_current:
                    self._is_thing[label] = int(as_number(category["isthing"]) == 1)
                if isinstance(points := category.get("keypoints"), list) and points:
                    names = list(map(str, points))
                    skeleton = {"names": names, "flip": infer_flip(names)}
                    self._skeletons[self._names[label]] = skeleton | {"edges": category.get("skeleton") or []}
        if self._keypoints is None:
            self._keypoints = bool(self._skeletons)
        rows = (
            (key, number, self._parse(number, entry)) for number, (key, entry) in enumerate(annotations, 1)
        )
        self._database.executemany("INSERT INTO objects VALUES (?, ?, ?)", rows)
        # An image's objects lie all over the file, and together in this index.
        self._database.execute("CREATE INDEX objects_by_image ON objects (image, number, object)")
        kinds = ["masks", "polygons"] * bool(self._masks) + ["rotated_boxes"] * self._has_rotations
        kinds += ["keypoints"] * self._keypoints
        types = {"crowd": FieldType.OBJECT_VALUES, **{name: name for name in kinds}}
        types |= dict.fromkeys(sorted(self._extras), FieldType.OBJECT_VALUES)
        self._dataset.declare_objects(self._names, types, self._skeletons if self._keypoints else {})
        if self._skeletons and not self._keypoints:
            self._dataset.warn(
                self._file_name, "Files have keypoints that are not read", "set source.keypoints to true"
            )

    def _parse(self, number: int, entry: Any) -> bytes | None:
        """Return the label, the box and the other values, pickled. A malformed annotation gives None, or the cause."""
        if isinstance(entry, Rejected):
            return pickle.dumps(entry.detail)
        if not (isinstance(entry, dict) and isinstance(entry.get("bbox"), list)):
            return None
        box, label = list(map(as_number, entry["bbox"])), parse_label(entry.get("category_id"))
        if label is None or not is_box(box) or min(box[2:]) < 0:
            return None
        values: dict[str, Any] = {"crowd": int(as_number(entry.get("iscrowd")) == 1)}
        if self._masks is not False and (shape := _read_shape(entry.get("segmentation"))):
            self._masks = True
            if isinstance(shape, Unparsed):
                self._outlines[number] = shape
            else:
                values["masks" if isinstance(shape, dict) else "polygons"] = shape
        elif self._is_current and (share := _read_area_share(entry, box)):
            values["area_share"] = share
        if degrees := _read_rotation(entry):
            rotated = shapes.make_box([*box[:2], box[0] + box[2], box[1] + box[3]], degrees)
            box, values["rotated_boxes"], self._has_rotations = (
                rotated["boxes"],
                rotated["rotated_boxes"],
                True,
            )
        if label in self._is_thing:
            values["is_thing"] = self._is_thing[label]
        if self._is_current and isinstance(given := entry.get("attributes"), dict):
            # CVAT marks every mask as a crowd, since COCO has run lengths for crowds alone.
            if "occluded" in given and "masks" in values:
                values["crowd"] = int(given.get("is_crowd") is True)
            values["attributes"] = {key: one for key, one in given.items() if key != "rotation"}
        self._extras.update(values.keys() & {"area_share", "is_thing", "attributes"})
        points = values["keypoints"] = (entry.get("keypoints") or []) if self._keypoints else []
        is_sound = isinstance(points, list) and not len(points) % 3 and {int, float} >= set(map(type, points))
        return pickle.dumps((label, box, values)) if is_sound else None

    def without_image(self) -> list[int]:
        """The numbers of the first annotations that name no image."""
        sql = "SELECT number FROM objects WHERE image IS NULL LIMIT 1000"
        return [number for (number,) in self._database.execute(sql)]

    def of_image(self, key: bytes) -> list[LabelledObject]:
        """Raises Rejected if one of the image's annotations is bad, since training would take it for background."""
        objects = []
        sql = "SELECT number, object FROM objects WHERE image = ? ORDER BY number"
        for number, parsed in self._database.execute(sql, (key,)):
            where = f"annotation {number} of {self._file_name}"
            if parsed is None:
                needs = 'a "category_id", and a "bbox" of x, y, width and height'
                raise Rejected(
                    Reason.MALFORMED,
                    f"{where} needs {needs}{', and keypoints in threes' * bool(self._keypoints)}",
                )
            if isinstance(found := pickle.loads(parsed), str):
                raise Rejected(Reason.MALFORMED, found)
            label, box, values = found
            if outline := self._outlines.get(number):
                values["polygons"] = outline
            if label not in self._names:
                self._dataset.warn(
                    where, "Objects are of no listed category, and are named by its id", "add it to the file"
                )
            objects.append(LabelledObject(label, self._names.get(label, str(label)), box, where, values))
        return objects


def _read_shape(shape: Any) -> Any:
    """Return a mask, polygons, or the JSON of polygons."""
    if isinstance(shape, Unparsed):
        if _POLYGONS.fullmatch(shape):
            return shape
        shape = json.loads(bytes(shape))
    # Some tools write one polygon without the list around it.
    is_flat = shape and isinstance(shape, list) and not isinstance(shape[0], list)
    return [shape] if is_flat else shape != [[]] and shape


def _read_area_share(entry: dict[str, Any], box: list[float]) -> float | None:
    """COCO's evaluation goes by `area`. As a share of its box it holds at any size."""
    area = as_number(entry.get("area"))
    share = area / (box[2] * box[3]) if type(area) in (int, float) and box[2] * box[3] else 1
    return round(share, 5) if 0 < share < 0.99 else None


def _read_rotation(entry: dict[str, Any]) -> float:
    """CVAT writes the box as it was before it was turned about its centre."""
    attributes = entry.get("attributes")
    degrees = as_number(attributes.get("rotation")) if isinstance(attributes, dict) else 0
    return float(degrees % 360) if type(degrees) in (int, float) and math.isfinite(degrees) else 0
