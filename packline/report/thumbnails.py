"""One picture on the page, with its boxes and its words. Each has a bounded size, and so the page has too."""

import base64
import io
import sys
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from packline.core.bundles import split_bundle
from packline.core.errors import DataError, Rejected
from packline.core.messages import escape_unprintable
from packline.core.pixel_settings import Orientation
from packline.core.schema import Fields, FieldType, Schema
from packline.dataset.records import Records

if TYPE_CHECKING:
    from PIL import Image

Thumbnail = dict[str, Any]

MOST_SHEETS = 8
_MOST, _MOST_A_SHEET = 96, 24
_EDGE = 256
_MOST_BYTES = 15_000
_MOST_BOXES = 40
_COLOURS = 8  # as many as the page's style has


def count_thumbnails(sheets: int) -> int:
    return min(_MOST_A_SHEET, _MOST // max(sheets, 1))


def shorten_text(text: object, longest: int = 160) -> str:
    line = escape_unprintable(" ".join(str(text)[: 2 * longest].split()))
    return line if len(line) <= longest else f"{line[: longest // 2]}…{line[-longest // 2 :]}"


def _as_uri(image: "Image.Image") -> str:
    image.info = {}
    for quality in (80, 60, 35, 15, 5):
        image.save(out := io.BytesIO(), "JPEG", quality=quality)
        if out.tell() <= _MOST_BYTES:
            break
    return f"data:image/jpeg;base64,{base64.b64encode(out.getvalue()).decode()}"


def draw_image(
    name: object,
    data: bytes,
    orientation: Orientation = "ignore",
    draw: Callable[["Image.Image", float], None] = lambda image, scale: None,
) -> Thumbnail:
    """Make the thumbnail of an encoded image. Raises Rejected."""
    from packline.imaging.render import preview  # only workers load the codecs

    image, (width, height) = preview(data, _EDGE, orientation)
    draw(image := image.convert("RGB"), image.width / width)
    return {"name": shorten_text(name, 60), "src": _as_uri(image), "width": width, "height": height}


def make_placeholder(name: object, why: str) -> Thumbnail:
    return {"name": shorten_text(name, 60), "absent": why}


def class_names(fields: Fields) -> list[Any]:
    """The class of each of the record's objects, or its tags, or its own class."""
    for name in ("classes", *["tags"] * ("tag_labels" in fields), "labels", "class", "label"):
        if (value := fields.get(name)) is not None:
            return [
                one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str | int)
            ]
    return []


def draw_record(records: Records, position: int) -> Thumbnail:
    label = len(records.format.sizes) - 1
    try:
        fields = records.schema.for_size(records.details(position), records.format.sizes[label])
        if records.format.array_layout() is not None:
            return {
                **make_placeholder(fields["id"], "arrays"),
                "text": shorten_text(", ".join(records.format.array_layout() or ())),
            }
        thumbnail = _draw_with_parts(records.schema, fields, records.image(position, label))
    except (DataError, Rejected):
        return {**make_placeholder(f"record {position}", "cannot be read"), "failed": True}
    captions, names = fields.get("captions"), class_names(fields)
    if isinstance(captions, list) and captions:
        thumbnail["text"] = shorten_text(captions[0])
    if (boxes := records.schema.boxes_in(fields)) is None or len(boxes) > _MOST_BOXES:
        return thumbnail | {"label": shorten_text(", ".join(map(str, [*dict.fromkeys(names)][:5])), 60)}
    thumbnail["label"] = shorten_text(", ".join(fields["tags"][:5]), 60) if "tag_labels" in fields else ""
    named = zip(boxes, [*names, *[""] * _MOST_BOXES], strict=False)
    return thumbnail | {
        "boxes": [to_percentages(thumbnail, box, shorten_text(name, 24)) for box, name in named]
    }


def _draw_with_parts(schema: Schema, fields: Fields, value: bytes) -> Thumbnail:
    """The photo under its first label map or its objects' masks, and beside the second photo of a pair."""
    from packline.imaging.label_maps import decode_label_map
    from packline.report import overlays

    photo, parts = split_bundle(value)
    label_map, other = (
        next((name for name in parts if schema.parts.get(name) == kind), None)
        for kind in (FieldType.LABEL_MAP, FieldType.PHOTO)
    )

    def draw(image: "Image.Image", scale: float) -> None:
        if label_map:
            overlays.draw_label_map(image, decode_label_map(parts[label_map], sys.maxsize).values)
        overlays.draw_annotations(
            image, scale, fields, schema, is_crowded=len(schema.boxes_in(fields) or ()) > _MOST_BOXES
        )

    thumbnail = draw_image(fields["id"], photo, draw=draw)
    return thumbnail | {"other": draw_image(other, parts[other])} if other else thumbnail


def to_percentages(thumbnail: Thumbnail, box: list[float], name: str = "") -> dict[str, Any]:
    """A box as percentages of the thumbnail."""
    edges = (thumbnail["width"], thumbnail["height"]) * 2
    shares = [round(100 * value / edge, 2) for value, edge in zip(box, edges, strict=True)]
    return {"at": shares, "name": name, "colour": zlib.crc32(name.encode()) % _COLOURS}
