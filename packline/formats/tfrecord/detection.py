"""The TFRecords of TensorFlow's Object Detection API."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from packline.core.items import Record, Text
from packline.core.schema import ClassList, Fields
from packline.formats.base import Contents, Format, Options
from packline.formats.containers.base import Entry
from packline.formats.shared import Link, PublishedStore
from packline.formats.tfrecord.format import TfRecordReader, TfRecordWriter
from packline.imaging.signatures import detect_image_format

LABEL_MAP = "label_map.pbtxt"
IMAGE, OBJECT = "image/encoded", "image/object/"
CORNERS = tuple(f"{OBJECT}bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax"))
_SCALARS = {"format": "str", "filename": "str", "source_id": "str", "height": "int64", "width": "int64"}
# The features that each of a record's fields becomes.
_LISTS = {
    "boxes": dict.fromkeys((name.removeprefix(OBJECT) for name in CORNERS), "float32"),
    "classes": {"class/text": "str", "class/label": "int64"},
    "crowd": {"is_crowd": "int64"},
    "difficult": {"difficult": "int64"},
    "masks": {"mask": "str"},
    "keypoints": {"keypoint/x": "float32", "keypoint/y": "float32", "keypoint/visibility": "int64"},
}


class DetectionReader(TfRecordReader):
    plain_files = (*TfRecordReader.plain_files, LABEL_MAP)


class DetectionWriter(TfRecordWriter):
    capabilities = replace(
        TfRecordWriter.capabilities,
        mode="long_edge",
        holds_alpha=False,
        holds_arrays=False,
        holds_parts=False,
        needs_boxes=True,
        first_label=1,
        only_fields=frozenset({*_LISTS, "labels", "area_share"}),
        annotation_types=frozenset({"boxes", "masks", "keypoints", "polygons", "rotated_boxes"}),
    )

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
        layout: dict[str, dict[str, Any]] = {
            f"image/{name}": {"dtype": kind} for name, kind in _SCALARS.items()
        }
        for field in _LISTS.keys() & contents.schema.types.keys():
            layout |= {
                OBJECT + name: {"dtype": kind, "repeated": True} for name, kind in _LISTS[field].items()
            }
        return {
            "name": contents.split,
            "shard_records": contents.recipe.output.shard_records,
            "layout": dict(sorted({**layout, IMAGE: {"dtype": "str"}}.items())),
            "image": IMAGE,
            "json": [],
            "names": [name for _, name in contents.classes],
        }

    @cached_property
    def _classes(self) -> ClassList:
        return ClassList(enumerate(self.options["names"], 1))

    def entries(self, position: int, record: Record) -> list[Entry]:
        from packline.imaging.stored import shape_of

        (image,), fields = record.images, record.fields
        width, height, _ = shape_of(image)
        boxes, names = fields.get("boxes", ()), fields.get("classes", ())
        points = [value for own in fields.get("keypoints", ()) for value in own]
        lists = {
            "bbox/xmin": [x / width for x, _, _, _ in boxes],
            "bbox/ymin": [y / height for _, y, _, _ in boxes],
            "bbox/xmax": [min(1, (x + across) / width) for x, _, across, _ in boxes],
            "bbox/ymax": [min(1, (y + down) / height) for _, y, _, down in boxes],
            "class/text": names,
            "class/label": list(map(self._classes.find_label, fields.get("labels", names), names)),
            "is_crowd": fields.get("crowd", ()),
            "difficult": fields.get("difficult", ()),
            "mask": self._encode_masks(dict(fields), (width, height)),
            "keypoint/x": [x / width for x in points[::3]],
            "keypoint/y": [y / height for y in points[1::3]],
            "keypoint/visibility": points[2::3],
        }
        name = str(record.id)
        scalars = (str(detect_image_format(image)).lower(), name, name, height, width)
        features = {f"image/{key}": value for key, value in zip(_SCALARS, scalars, strict=True)}
        features |= {
            OBJECT + key: own for key, own in lists.items() if OBJECT + key in self.options["layout"]
        }
        return [(str(position), self.examples.serialize(image, features))]

    def _encode_masks(self, fields: Fields, size: tuple[int, int]) -> list[bytes]:
        from packline.annotations.objects import make_masks
        from packline.imaging.label_maps import LabelMap

        if f"{OBJECT}mask" not in self.options["layout"] or "boxes" not in fields:
            return []
        return [LabelMap(mask).encode() for mask in make_masks(fields, self.object_schema, size)]

    def closing_entries(self, count: int, texts: Iterator[Text]) -> Iterator[Entry]:
        yield from super().closing_entries(count, texts)
        yield LABEL_MAP, _label_map(self.options["names"])

    @classmethod
    def shared_files(cls, stores: Sequence[PublishedStore]) -> Mapping[str, bytes | Link]:
        return {LABEL_MAP: _label_map(max((store.options["names"] for store in stores), key=len))}


def _label_map(names: Iterable[str]) -> bytes:
    def quote(name: str) -> str:
        data = name.encode("utf-8", "surrogateescape")
        return "".join(
            chr(byte) if 32 <= byte < 127 and byte not in b"\\'" else f"\\{byte:03o}" for byte in data
        )

    items = (
        f"item {{\n  id: {number}\n  name: '{quote(name)}'\n}}\n" for number, name in enumerate(names, 1)
    )
    return "".join(items).encode()


TF_DETECTION = Format(DetectionReader, DetectionWriter)
