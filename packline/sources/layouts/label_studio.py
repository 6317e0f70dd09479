"""Label Studio's JSON and JSON-MIN exports. It shows photos upright, and gives places as percentages."""

import base64
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from packline.core.errors import Rejected
from packline.core.schema import Frame
from packline.sources import shapes
from packline.sources.annotation_files import ExportLayout
from packline.sources.builder import DatasetBuilder
from packline.sources.catalog import FileCatalog, only_file
from packline.sources.labelled_images import LabelledImages, Labels
from packline.sources.shapes import Geometry, Shape, reject_if_malformed
from packline.sources.sniffing import has_image_suffix
from packline.storage.trees.base import File

if TYPE_CHECKING:
    from packline.annotations.geometry import Array

_UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]+$)")
_REGIONS = ("rectangle", "polygon", "ellipse", "keypoint", "brush", "bitmask", "vector", "magicwand")
# The key of each other kind's value.
_VALUES = {
    "choices": "choices",
    "taxonomy": "taxonomy",
    "textarea": "text",
    "number": "number",
    "rating": "rating",
}
_BOOKKEEPING = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")

_Result = dict[str, Any]


class LabelStudioLayout(ExportLayout):
    suffix = ".json"
    marker = re.compile(
        rb'(?s)\[\s*\{.*?"(was_cancelled|from_name|original_width|lead_time|file_upload)"\s*:'
    )

    def parse(
        self, dataset: DatasetBuilder, path: str, images: LabelledImages
    ) -> Iterator[tuple[File, Labels | Rejected]]:
        from packline.sources.json_stream import entries_of

        with dataset.open_text(path) as text:
            for number, task in enumerate(entries_of(text, path), 1):
                where, file = f"task {number} of {path}", File(f"{path}:{number}")
                try:
                    with reject_if_malformed(where):
                        data, results = _read_task(dataset, task, where)
                        file = _take_image(dataset.files, data, path)
                        labels = None if results is None else _read_results(dataset, results, where)
                except Rejected as problem:
                    yield file, problem
                    continue
                if labels:
                    labels.fields = {_name_field(key): one for key, one in data.items()} | labels.fields
                    yield file, labels
                elif self.options.keep_unlabelled:
                    yield file, Labels()
                elif self.given_file:
                    dataset.warn(where, "Tasks that have no annotation are left out", "label them first")


def _name_field(key: str) -> str:
    is_taken = key in ("id", "image", "label", "class", "labels", "classes", "boxes", "tags", "captions")
    return f"source_{key}" if is_taken else key


def _read_task(dataset: DatasetBuilder, task: Any, where: str) -> tuple[dict[str, Any], list[_Result] | None]:
    """Return its data, and the results of its annotation. Predictions and cancelled annotations are none."""
    if "data" not in task:
        return _read_short_task(task)
    done = [
        one
        for one in task.get("annotations") or task.get("completions") or ()
        if not one.get("was_cancelled")
    ]
    if len(done) > 1 and not any(one.get("ground_truth") for one in done):
        dataset.warn(
            where, "Tasks have several annotations, and the latest is read", "mark one as ground truth"
        )
    best = max(
        done[::-1], key=lambda one: (bool(one.get("ground_truth")), one.get("updated_at") or ""), default=None
    )
    return dict(task["data"]), None if best is None else list(best["result"])


def _read_short_task(task: dict[str, Any]) -> tuple[dict[str, Any], list[_Result] | None]:
    """JSON-MIN has the data and the values side by side, and names no types."""
    data, results = {}, []
    for key, value in task.items():
        if isinstance(value, list) and value and isinstance(value[0], dict) and "original_width" in value[0]:
            kinds = (next((name for name in one if name.endswith("labels")), "labels") for one in value)
            results += [one | {"type": kind, "value": one} for kind, one in zip(kinds, value, strict=True)]
        elif key in ("choice", "choices"):
            results.append(
                {"type": "choices", "value": value if isinstance(value, dict) else {"choices": [value]}}
            )
        elif key not in _BOOKKEEPING:
            data[key] = value
    return data, results if results or task.get("annotation_id") else None


def _take_image(files: FileCatalog, data: dict[str, Any], beside: str) -> File:
    urls = {
        key: unquote(one.rpartition("?d=")[2].partition("?")[0])
        for key, one in data.items()
        if isinstance(one, str)
    }
    if len(keys := [key for key, url in urls.items() if has_image_suffix(url)]) != 1:
        keys = [key for key in keys or urls if key in ("image", "img")][:1]
    if not keys:
        raise ValueError("its data should name one image")
    del data[keys[0]]
    # An upload gets a random prefix, and underscores for its spaces.
    bare = _UPLOAD_PREFIX.sub("", url := urls[keys[0]])
    spellings = (files.near(one, beside) for one in (url, bare, bare.replace("_", " ")))
    return only_file(next(filter(None, spellings), []), bare)


def _read_results(dataset: DatasetBuilder, results: list[_Result], where: str) -> Labels:
    """Results that share an id describe one region."""
    labels, regions = Labels(Frame(upright=True), tags=[]), dict[Any, Shape]()
    for number, one in enumerate(results):
        if (kind := one["type"].removesuffix("labels") or _guess_region(one["value"])) in _REGIONS:
            size = shapes.parse_numbers(one[key] for key in ("original_width", "original_height"))
            labels.frame, key = Frame(size[0], size[1], upright=True), one.get("id", number)
            if key not in regions:
                regions[key] = Shape("", where, _read_geometry(kind, one["value"], size), group=key)
            shape, names = regions[key], one["value"].get(one["type"]) or []
            shape.name = shape.name or "".join(names[:1])
            shape.attributes |= (
                {one.get("from_name", "labels"): names} if names and names != [shape.name] else {}
            )
            shape.attributes |= (
                {"description": " ".join(one["meta"]["text"])} if "text" in one.get("meta", ()) else {}
            )
            if kind == "keypoint" and one.get("parentID"):
                shape.group = one["parentID"]
    for one in results:
        if (kind := one["type"]) in _VALUES:
            _add_value(
                labels,
                regions.get(one.get("id")),
                kind,
                one.get("from_name", kind),
                one["value"][_VALUES[kind]],
            )
        elif kind == "relation":
            for key in (one["from_id"], one["to_id"]):
                regions[key].attributes["id"] = key
            regions[one["from_id"]].attributes.setdefault("relations", []).append(
                [one["to_id"], *one.get("labels", ())]
            )
        elif (kind.removesuffix("labels") or _guess_region(one["value"])) not in _REGIONS:
            dataset.refuse_shape(kind, where)
    for shape in regions.values():
        shape.name = shape.name or "object"
    labels.shapes = list(regions.values())
    return labels


def _add_value(labels: Labels, region: Shape | None, kind: str, name: str, value: Any) -> None:
    if region:
        region.attributes[name] = value
    elif kind in ("choices", "taxonomy"):
        labels.tags = [*(labels.tags or ()), *(str(one[-1] if kind == "taxonomy" else one) for one in value)]
    elif kind == "textarea":
        labels.fields.setdefault("captions", []).extend(map(str, value))
    else:
        labels.fields[_name_field(name)] = value


def _guess_region(value: dict[str, Any]) -> str:
    """A result of the type `labels` repeats its region's place, without saying what kind that is."""
    kinds = {
        "rle": "brush",
        "points": "polygon",
        "radiusX": "ellipse",
        "height": "rectangle",
        "x": "keypoint",
    }
    return next((kind for key, kind in kinds.items() if key in value), "vector" * ("vertices" in value))


def _read_geometry(kind: str, value: dict[str, Any], size: list[float]) -> Geometry:
    def to_pixels(*percentages: Any) -> list[float]:
        return [one * size[at % 2] / 100 for at, one in enumerate(shapes.parse_numbers(percentages))]

    if kind == "rectangle":  # it turns about its first corner
        x, y, width, height = to_pixels(*(value[key] for key in ("x", "y", "width", "height")))
        return shapes.make_box([x, y, x + width, y + height], value.get("rotation"), about_first_point=True)
    if kind == "ellipse":
        numbers = to_pixels(*(value[key] for key in ("x", "y", "radiusX", "radiusY")))
        return shapes.make_ellipse(*numbers, degrees=value.get("rotation"))
    if kind == "keypoint":
        return shapes.make_points(to_pixels(value["x"], value["y"]))
    if kind == "polygon":
        return shapes.make_polygon(to_pixels(*(one for point in value["points"] for one in point)))
    if kind == "vector":
        path = to_pixels(*(point[key] for point in value["vertices"] for key in "xy"))
        return (shapes.make_polygon if value.get("closed") else shapes.make_line)(path)
    if kind == "bitmask":
        alpha = shapes.decode_mask_file(base64.b64decode(value["imageDataURL"].partition(",")[2]), "A")
    else:
        alpha = _unpack_alpha(bytes(value["rle"]), size)
    return shapes.make_mask(alpha > alpha.max() // 2, 0, 0, size)


def _unpack_alpha(packed: bytes, size: list[float]) -> "Array":
    """A brush stores RGBA in the format of `@thi.ng/rle-pack`: a header, and runs that repeat a value or list some."""
    import numpy as np

    shapes.check_mask_size(*size)
    bits, place = f"{int.from_bytes(packed):0{8 * len(packed)}b}", 0

    def take(count: int) -> int:
        nonlocal place
        if (place := place + count) > len(bits):
            raise ValueError("its rle is cut off")
        return int(bits[place - count : place], 2)

    total, value_bits, length_bits = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise ValueError("its rle does not fit the picture's size")
    rgba = bytearray()
    while len(rgba) < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        rgba += (
            bytes([take(value_bits)]) * length if repeats else bytes(take(value_bits) for _ in range(length))
        )
    return np.frombuffer(rgba, np.uint8)[3:total:4].reshape(int(size[1]), -1)
