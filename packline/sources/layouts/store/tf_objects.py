"""The features of TensorFlow's Object Detection API, as a record's objects."""

from typing import Any

from packline.core.errors import Reason, Rejected
from packline.core.items import Item
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import FieldType, Frame, Schema, is_box
from packline.formats.tfrecord.detection import CORNERS, OBJECT
from packline.sources.builder import DatasetBuilder, LabelledObject

_FRAME = Frame(1, 1, normalized=True)
_RENAMED = {"is_crowd": "crowd", "difficult": "difficult"}


def has_objects(item: Item, schema: Schema) -> bool:
    """This is also true of a record with no object, in a store whose other records have some."""
    return not schema.boxes and not item.problem and (CORNERS[0] in item.fields or CORNERS[0] in schema.types)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def read_objects(dataset: DatasetBuilder, item: Item) -> None:
    fields = dict(item.fields)
    lists = {
        key.removeprefix(OBJECT): _as_list(fields.pop(key)) for key in list(fields) if key.startswith(OBJECT)
    }
    edges = [lists.pop(key.removeprefix(OBJECT), []) for key in CORNERS]
    count, names, labels = len(edges[0]), lists.get("class/text"), lists.get("class/label")
    names = list(map(str, names or labels or ["object"] * count))
    labels = labels or (names if "class/text" in lists else [1] * count)
    try:
        corners = [list(box) for *box, _, _ in zip(*edges, names, labels, strict=True)]
        if not all(
            is_box(box) and box[0] <= box[2] and box[1] <= box[3] and max(box) <= 2 for box in corners
        ):
            raise ValueError
        boxes = [[left, top, right - left, bottom - top] for left, top, right, bottom in corners]
        more = _take_keypoints(lists, count) | _take_masks(lists)
    except (ValueError, TypeError, OSError):
        detail = "its image/object features are not one box, with corners from 0 to 1, and one class for each object"
        item.problem = Rejected(Reason.MALFORMED, detail)
        return
    # Whatever else there is for each object is cut along with the boxes.
    others = {_RENAMED.get(key, OBJECT + key): own for key, own in lists.items()}
    lists = {name: own for name, own in (others | more).items() if len(own) == count}
    item.fields = fields | {name: own for name, own in others.items() if name not in lists}
    dataset.declare_objects({}, {name: name if name in more else FieldType.OBJECT_VALUES for name in lists})
    objects = [
        LabelledObject(
            labels[at], names[at], box, f"record {item.id}", {key: own[at] for key, own in lists.items()}
        )
        for at, box in enumerate(boxes)
    ]
    dataset.set_objects(item, objects, _FRAME)


def _take_keypoints(lists: dict[str, list[Any]], count: int) -> dict[str, list[Any]]:
    if "keypoint/x" not in lists:
        return {}
    across, down = lists.pop("keypoint/x"), lists.pop("keypoint/y", [])
    states = lists.pop("keypoint/visibility", None) or [2] * len(across)
    flat = [value for point in zip(across, down, states, strict=True) for value in point]
    if len(across) % max(count, 1):
        raise ValueError
    return {
        "keypoints": [flat[at * len(flat) // count : (at + 1) * len(flat) // count] for at in range(count)]
    }


def _take_masks(lists: dict[str, list[Any]]) -> dict[str, list[Any]]:
    if "mask" not in lists:
        return {}
    from packline.annotations.rle import encode_rle
    from packline.imaging.label_maps import decode_label_map

    files = (text.encode("utf-8", "surrogateescape") for text in lists.pop("mask"))
    try:
        return {
            "masks": [encode_rle(decode_label_map(data, PixelSettings().max_pixels).values) for data in files]
        }
    except Rejected:
        raise ValueError from None
