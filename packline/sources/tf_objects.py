"""The features of TensorFlow's Object Detection API, as a record's objects."""

from collections.abc import Iterator
from typing import Any

from packline.core.errors import Reason, Rejected
from packline.core.items import FieldDeclaration, Item, ListingEntry
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import BOX_FIELDS, KEYPOINT_FIELDS, MASK_FIELDS, FieldType, Frame, Schema, is_box
from packline.formats.tfrecord.detection import CORNERS, OBJECT
from packline.sources.objects import doubt_of, object_fields

_FRAME = Frame(1, 1, normalized=True)
_RENAMED = {"is_crowd": "crowd", "difficult": "difficult"}


def has_objects(item: Item, schema: Schema) -> bool:
    """Also a record that has none, in a store whose others have."""
    return not schema.boxes and not item.problem and (CORNERS[0] in item.fields or CORNERS[0] in schema.types)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def read_objects(item: Item) -> Iterator[ListingEntry]:
    fields = dict(item.fields)
    lists = {
        key.removeprefix(OBJECT): _listed(fields.pop(key)) for key in list(fields) if key.startswith(OBJECT)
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
        more = _keypoints(lists, count) | _masks(lists)
    except (ValueError, TypeError, OSError):
        detail = "its image/object features are not one box, with corners from 0 to 1, and one class for each object"
        item.problem = Rejected(Reason.MALFORMED, detail)
        return
    # Whatever else there is for each object is cut along with the boxes.
    others = {_RENAMED.get(key, OBJECT + key): own for key, own in lists.items()}
    item.frame, item.fields = _FRAME, fields | object_fields(boxes, labels, names, **others, **more)
    types = {name: kind for name, kind in (MASK_FIELDS | KEYPOINT_FIELDS).items() if name in more}
    yield FieldDeclaration(BOX_FIELDS | dict.fromkeys(others, FieldType.OBJECT_VALUES) | types)
    yield from filter(None, (doubt_of(box, _FRAME, f"record {item.id}") for box in boxes))


def _keypoints(lists: dict[str, list[Any]], count: int) -> dict[str, list[Any]]:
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


def _masks(lists: dict[str, list[Any]]) -> dict[str, list[Any]]:
    if "mask" not in lists:
        return {}
    from packline.imaging.label_maps import decode_label_map
    from packline.imaging.masks import encode_rle

    files = (text.encode("utf-8", "surrogateescape") for text in lists.pop("mask"))
    try:
        return {
            "masks": [encode_rle(decode_label_map(data, PixelSettings().max_pixels).values) for data in files]
        }
    except Rejected:
        raise ValueError from None
