"""LabelMe: a JSON file for each image. It shows photos upright, and may hold the image itself."""

import base64
import json
import math
import re
from contextlib import suppress
from itertools import chain
from typing import Any

from packline.core.errors import Reason, Rejected
from packline.core.schema import Frame
from packline.sources import shapes
from packline.sources.annotation_files import SidecarLayout
from packline.sources.builder import DatasetBuilder
from packline.sources.labelled_images import LabelledImages, Labels
from packline.sources.shapes import Geometry, Shape, reject_if_malformed

# X-AnyLabeling writes the same files, and calls a rotated box `rotation`.
_BY_POINTS = {
    "polygon": shapes.make_polygon,
    "rectangle": shapes.make_box,
    "oriented_rectangle": shapes.make_rotated_box,
    "rotation": shapes.make_rotated_box,
    "line": shapes.make_line,
    "linestrip": shapes.make_line,
    "point": shapes.make_points,
    "points": shapes.make_points,
}


class LabelMeLayout(SidecarLayout):
    suffix = ".json"
    marker = re.compile(rb'"(imageData|imagePath)"\s*:|"shapes"\s*:\s*\[\s*\{\s*"(label|points|shape_type)"')

    def read_text(self, dataset: DatasetBuilder, path: str) -> str:
        return dataset.read_text(path, has_image=True)

    def add_sidecar(
        self, dataset: DatasetBuilder, images: LabelledImages, path: str, text: str | Rejected
    ) -> bool:
        """An image of the file's own name comes first, since `imagePath` goes stale when both are renamed."""
        if super().add_sidecar(dataset, images, path, text):
            return True
        with suppress(Rejected):
            document = _load(text, path) if isinstance(text, str) else {}
            if document.get("imageData"):
                item = dataset.tree.file(path).as_item(path, None, {})
                item.location = [path]
            elif len(found := dataset.files.near(str(document.get("imagePath")), path)) == 1:
                item = found[0].as_item(found[0].path, None, {})
            else:
                return False
            images.add(item, path, self.try_parsing(dataset, text, path))
            return True
        images.add(
            dataset.tree.file(path).as_item(path, None, {}), path, self.try_parsing(dataset, text, path)
        )
        return True

    def parse_text(self, dataset: DatasetBuilder, text: str, path: str) -> Labels:
        document = _load(text, path)
        with reject_if_malformed(path):
            size = shapes.parse_numbers(
                max(0, float(document.get(key) or 0)) for key in ("imageWidth", "imageHeight")
            )
            flags, listed = document.get("flags") or {}, list(document["shapes"])
            tags = [name for name, is_set in flags.items() if is_set] if flags else None
        labels = Labels(Frame(size[0], size[1], upright=True), tags=tags, unused_classes=list(flags))
        for number, one in enumerate(listed, 1):
            with reject_if_malformed(where := f"shape {number} of {path}"):
                if geometry := _read_geometry(one, size):
                    labels.shapes.append(_make_shape(one, where, geometry))
                else:
                    dataset.refuse_shape(str(one["shape_type"]), where)
        return labels

    def read(self, location: Any, fingerprint: str) -> bytes:
        if isinstance(location, str):
            return super().read(location, fingerprint)
        text = self.read_text(DatasetBuilder(self.tree, self.settings, frozenset()), path := location[0])
        with reject_if_malformed(f"the imageData of {path}"):
            return base64.b64decode(_load(text, path)["imageData"])


def _load(text: str, path: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise Rejected(
            Reason.MALFORMED, f"line {error.lineno} of {path} is cut off or is not valid JSON"
        ) from None
    except (RecursionError, ValueError):
        raise Rejected(Reason.MALFORMED, f"{path} is nested too deep, or has too long a number") from None
    return document if isinstance(document, dict) else {}


def _read_geometry(shape: dict[str, Any], size: list[float]) -> Geometry | None:
    kind, points = shape.get("shape_type") or "polygon", shapes.parse_numbers(chain(*shape["points"]))
    if kind == "circle":  # its centre, and a point on it
        radius = math.dist(points[:2], points[2:])
        return shapes.make_ellipse(*points[:2], radius, radius)
    if kind == "mask":  # a PNG that fills the box of its two points
        pixels = shapes.decode_mask_file(base64.b64decode(shape["mask"]))
        return shapes.make_mask(pixels, int(min(points[::2])), int(min(points[1::2])), size)
    return _BY_POINTS[kind](points) if kind in _BY_POINTS else None


def _make_shape(shape: dict[str, Any], where: str, geometry: Geometry) -> Shape:
    if type(name := shape["label"]) not in (str, int) or name == "":
        raise ValueError("it has no label")
    noted = {
        key: shape[key] for key in ("description", "group_id", "score") if shape.get(key) not in (None, "")
    }
    given = {**(shape.get("flags") or {}), **(shape.get("attributes") or {}), **noted}
    attributes = {
        key: one if isinstance(one, str | int | float | None) else json.dumps(one)
        for key, one in given.items()
    }
    flags = {"difficult": 1} if shape.get("difficult") else {}
    return Shape(str(name), where, geometry, attributes, attributes.get("group_id"), flags)
