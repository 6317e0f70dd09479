"""VGG Image Annotator's JSON, of versions 1 and 2. Which way up it showed a photo depends on the browser."""

import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from packline.core.errors import Rejected, UsageError
from packline.core.messages import did_you_mean
from packline.sources import shapes
from packline.sources.annotation_files import AnnotationOptions, ExportLayout
from packline.sources.builder import DatasetBuilder
from packline.sources.catalog import only_file
from packline.sources.labelled_images import LabelledImages, Labels
from packline.sources.probe import read_head
from packline.sources.shapes import Geometry, Shape, reject_if_malformed
from packline.storage.trees.base import File

_CLASS_NAMES = re.compile(r"(?i)(object[ _]?)?(class(es)?|labels?|category|type|names?)")


class ViaLayout(ExportLayout):
    class Options(AnnotationOptions):
        # The attribute that holds the class.
        label_column: str | None = None

    suffix = ".json"
    marker = re.compile(rb'"(_via_settings|_via_img_metadata|shape_attributes|file_attributes)"\s*:')

    def parse(
        self, dataset: DatasetBuilder, path: str, images: LabelledImages
    ) -> Iterator[tuple[File, Labels | Rejected]]:
        key = self._choose_class_key(dataset, path)
        for name, entry in _list_entries(dataset, path):
            file = File(name)
            try:
                with reject_if_malformed(f"{name} in {path}"):
                    file = only_file(dataset.files.near(entry["filename"], path), entry["filename"])
                    labels = _read_entry(dataset, entry, path, key)
            except Rejected as problem:
                yield file, problem
            else:
                yield file, labels

    def _choose_class_key(self, dataset: DatasetBuilder, path: str) -> str | None:
        of_regions, of_files = dict[str, Any](), dict[str, Any]()
        for name, entry in _list_entries(dataset, path):
            try:
                with reject_if_malformed(name):
                    of_files |= entry.get("file_attributes") or {}
                    for region in _list_regions(entry):
                        of_regions |= {
                            key: True for key, one in _read_attributes(region).items() if one != ""
                        }
            except Rejected:
                continue
        if given := self.options.label_column:
            if given not in of_regions | of_files:
                raise UsageError(did_you_mean(f"attribute in {path}", given, of_regions | of_files))
            return str(given)
        likely = list(filter(_CLASS_NAMES.fullmatch, of_regions or of_files))
        if len(likely) != 1 and len(of_regions) > 1:
            raise UsageError(
                f"The regions of {path} have the attributes {', '.join(list(of_regions)[:10])}. "
                f"Say which is the class, as in --set source.label_column={next(iter(likely or of_regions))}"
            )
        return next(iter(likely or of_regions), None)


def _list_entries(dataset: DatasetBuilder, path: str) -> Iterator[tuple[str, Any]]:
    """A project has them under a key, and an export at the top."""
    from packline.sources.json_stream import entries_of, pairs_of

    head = read_head(dataset.tree, path)
    with dataset.open_text(path) as text:
        if re.match(rb"[^{]*\[", head):
            yield from ((f"entry {number}", one) for number, one in enumerate(entries_of(text, path), 1))
        else:
            yield from pairs_of(text, path, "_via_img_metadata" * (b'"_via_' in head))


def _list_regions(entry: dict[str, Any]) -> list[Any]:
    regions = entry.get("regions") or []
    return list(regions.values() if isinstance(regions, dict) else regions)


def _read_attributes(region: dict[str, Any]) -> dict[str, Any]:
    return {
        key: one.strip() if isinstance(one, str) else one
        for key, one in region.get("region_attributes", {}).items()
    }


def _list_choices(value: Any) -> list[str]:
    """A checkbox has a key for each choice."""
    chosen = [name for name, is_set in value.items() if is_set] if isinstance(value, dict) else [value]
    return [name for one in chosen if one is not None and (name := str(one).strip())]


def _read_entry(dataset: DatasetBuilder, entry: dict[str, Any], path: str, key: str | None) -> Labels:
    own = dict(entry.get("file_attributes") or {})
    labels = Labels(tags=_list_choices(own.pop(key)) or None if key in own else None)
    labels.fields = {"captions": _list_choices(own.pop("caption"))} if "caption" in own else {}
    labels.fields |= {"file_attributes": own} if own else {}
    for number, region in enumerate(_list_regions(entry), 1):
        with reject_if_malformed(where := f"region {number} of {entry['filename']} in {path}"):
            attributes = _read_attributes(region)
            names = _list_choices(attributes.pop(key, None)) if key and labels.tags is None else ["object"]
            if len(names) != 1:
                raise ValueError(f"it should have one {key}")
            if geometry := _read_geometry(region["shape_attributes"]):
                labels.shapes.append(Shape(names[0], where, geometry, attributes))
            else:
                dataset.refuse_shape(str(region["shape_attributes"]["name"]), where)
    return labels


def _read_geometry(shape: dict[str, Any]) -> Geometry | None:
    match shape["name"]:
        case "rect":
            x, y, width, height = shapes.parse_numbers(shape[key] for key in ("x", "y", "width", "height"))
            return shapes.make_box([x, y, x + width, y + height])
        case "circle":
            return shapes.make_ellipse(shape["cx"], shape["cy"], shape["r"], shape["r"])
        case "ellipse":
            degrees = math.degrees(float(shape.get("theta") or 0))
            return shapes.make_ellipse(*(shape[key] for key in ("cx", "cy", "rx", "ry")), degrees=degrees)
        case "point":
            return shapes.make_points([shape["cx"], shape["cy"]])
        case "polygon" | "polyline":
            path = chain(*zip(shape["all_points_x"], shape["all_points_y"], strict=True))
            return (shapes.make_polygon if shape["name"] == "polygon" else shapes.make_line)(path)
    return None
