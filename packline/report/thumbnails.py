"""One picture on a page, with its boxes, its key and its words. The report and the viewer both draw this way."""

import base64
import io
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from packline.core.bundles import split_bundle
from packline.core.errors import DataError, Rejected
from packline.core.messages import escape_unprintable, shorten_text
from packline.core.pixel_settings import Orientation, PartSettings
from packline.core.schema import Fields, FieldType
from packline.dataset.records import Records

if TYPE_CHECKING:
    from PIL import Image

    from packline.report.colours import ClassColours

Thumbnail = dict[str, Any]

MOST_SHEETS = 8
_MOST, _MOST_A_SHEET = 96, 24
_LONGEST_NAME = 400


class Limits(NamedTuple):
    """Each picture has a bounded size, and so the page has too."""

    edge: int
    bytes: int
    # With more objects than this, their boxes are drawn into the pixels, and only the key names them.
    boxes: int = 40


# For the sheets of records, and for the report's other pictures.
SHEET, SMALL = Limits(256, 12_000), Limits(180, 5000)


def count_thumbnails(sheets: int) -> int:
    return min(_MOST_A_SHEET, _MOST // max(sheets, 1))


def _format_name(name: object) -> str:
    text = str(name)
    return escape_unprintable(text) if len(text) <= _LONGEST_NAME else shorten_text(text, _LONGEST_NAME)


def _as_uri(image: "Image.Image", most_bytes: int) -> str:
    image.info = {}
    for quality in (90, 75, 55, 35, 15, 5):
        image.save(out := io.BytesIO(), "JPEG", quality=quality, subsampling=0 if quality > 50 else 2)
        if out.tell() <= most_bytes:
            break
    return f"data:image/jpeg;base64,{base64.b64encode(out.getvalue()).decode()}"


def draw_image(
    name: object,
    data: bytes,
    orientation: Orientation = "ignore",
    draw: Callable[["Image.Image", float], None] | None = None,
    limits: Limits = SMALL,
) -> Thumbnail:
    """Make the thumbnail of an encoded image. Raises Rejected."""
    from packline.imaging.render import preview  # only workers load the codecs

    image, (width, height) = preview(data, limits.edge, orientation)
    image = image.convert("RGB")
    if draw:
        # Lines that were drawn on a small picture would be blurred as the page enlarges it.
        scale = limits.edge / max(image.size)
        image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
        draw(image, image.width / width)
    return {"name": _format_name(name), "src": _as_uri(image, limits.bytes), "width": width, "height": height}


def make_placeholder(name: object, why: str) -> Thumbnail:
    return {"name": _format_name(name), "absent": why}


def find_caption(fields: Fields) -> str:
    captions = fields.get("captions")
    return shorten_text(captions[0]) if isinstance(captions, list) and captions else ""


def draw_record(records: Records, position: int, limits: Limits = SMALL) -> Thumbnail:
    """Its `key` has the colour of each class that is drawn, and its `label` the record's other classes."""
    from packline.report.colours import ClassColours

    size, schema = len(records.format.sizes) - 1, records.schema
    colours = ClassColours(records.entry.classes if records.entry else ())
    try:
        fields = schema.for_size(records.details(position), records.format.sizes[size])
        if (arrays := records.format.array_layout()) is not None:
            return {**make_placeholder(fields["id"], "arrays"), "text": shorten_text(", ".join(arrays))}
        thumbnail, drawn = _draw_with_parts(records, fields, records.image(position, size), colours, limits)
    except (DataError, Rejected):
        return {**make_placeholder(f"record {position}", "cannot be read"), "failed": True}
    if records.index and (file := records.index.at(position).source_file):
        thumbnail["file"] = _format_name(json.loads(file))
    objects = schema.name_objects(fields)
    others = [name for name in dict.fromkeys(schema.name_classes(fields)) if name not in objects]
    thumbnail |= {"text": find_caption(fields), "label": shorten_text(", ".join(others[:5]), 60)}
    thumbnail["key"] = {shorten_text(name, 40): colours[name] for name in dict.fromkeys([*drawn, *objects])}
    if len(boxes := schema.boxes_in(fields) or []) <= limits.boxes:
        thumbnail["boxes"] = [
            {"at": to_percentages(thumbnail, box), "name": shorten_text(name, 24), "colour": colours[name]}
            for box, name in zip(boxes, [*objects, *[""] * len(boxes)], strict=False)
        ]
    return thumbnail


def _draw_with_parts(
    records: Records, fields: Fields, value: bytes, colours: "ClassColours", limits: Limits
) -> tuple[Thumbnail, list[str]]:
    """The photo under its first label map and its objects, and beside the second photo of a pair."""
    from packline.imaging.label_maps import decode_label_map
    from packline.report import overlays

    (photo, parts), schema, in_map = split_bundle(value), records.schema, list[str]()
    label_map, other = (
        next((name for name in parts if schema.parts.get(name) == kind), None)
        for kind in (FieldType.LABEL_MAP, FieldType.PHOTO)
    )

    def draw(image: "Image.Image", scale: float) -> None:
        if label_map:
            values = decode_label_map(parts[label_map], sys.maxsize).values
            in_map.extend(overlays.draw_label_map(image, values, colours, find_ignore_label(records)))
        is_crowded = len(schema.boxes_in(fields) or ()) > limits.boxes
        overlays.draw_annotations(image, scale, fields, schema, colours, with_boxes=is_crowded)

    thumbnail = draw_image(
        fields["id"], photo, draw=draw if label_map or schema.shapes else None, limits=limits
    )
    return thumbnail | ({"other": draw_image(other, parts[other], limits=limits)} if other else {}), in_map


def find_ignore_label(records: Records) -> int:
    source = records.entry.recipe["source"] if records.entry else {}
    return int(source.get("ignore_label", PartSettings(types={}).ignore_label))


def to_percentages(thumbnail: Thumbnail, box: list[float]) -> list[float]:
    """A box as percentages of the thumbnail."""
    edges = (thumbnail["width"], thumbnail["height"]) * 2
    return [round(100 * value / edge, 2) for value, edge in zip(box, edges, strict=True)]
