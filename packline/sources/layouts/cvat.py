"""CVAT's XML for images, of a job, a task or a project. It shows photos upright."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

from packline.core.errors import Rejected, UsageError
from packline.core.schema import Frame
from packline.sources import shapes
from packline.sources.annotation_files import ExportLayout
from packline.sources.builder import DatasetBuilder
from packline.sources.catalog import only_file
from packline.sources.labelled_images import LabelledImages, Labels
from packline.sources.shapes import Geometry, Shape, reject_if_malformed
from packline.sources.xml_stream import LINE, stream_xml
from packline.storage.trees.base import File

_BY_POINTS = {"polygon": shapes.make_polygon, "polyline": shapes.make_line, "points": shapes.make_points}
_BLOCK = 1 << 16

# The input type of each attribute, by its label's name and its own.
_InputTypes = Mapping[tuple[str, str], str]


class CvatLayout(ExportLayout):
    suffix = ".xml"
    marker = re.compile(rb"<annotations>\s*<(version|meta|image )")

    def parse(
        self, dataset: DatasetBuilder, path: str, images: LabelledImages
    ) -> Iterator[tuple[File, Labels | Rejected]]:
        inputs, subset = dict[tuple[str, str], str](), None
        with dataset.open_text(path) if self.settings.encoding else dataset.tree.open(path) as file:
            for element in stream_xml(iter(partial(file.read, _BLOCK), file.read(0)), path):
                if element.tag == "meta":
                    inputs, subset = _read_meta(element, images), element.findtext("*/subset")
                elif element.tag == "track":
                    raise UsageError(f'{path} has tracks: export it from CVAT again, as "CVAT for images".')
                elif element.tag == "image":
                    name, split = element.get("name", ""), element.get("subset") or subset or ""
                    found = only_file(dataset.files.near(name, path, split), f"{split}/{name}".lstrip("/"))
                    try:
                        yield found, _read_image(dataset, element, path, split, inputs)
                    except Rejected as problem:
                        yield found, problem


def _read_meta(meta: Element, images: LabelledImages) -> dict[tuple[str, str], str]:
    inputs = {}
    for label in meta.iterfind("*/labels/label"):
        name = label.findtext("name", "").strip()
        if parent := label.findtext("parent", "").strip():
            images.skeletons.setdefault(parent, {}).setdefault("names", []).append(name)
        else:
            images.classes.append(name)
        if edges := re.findall(r'data-node-from="(\d+)" data-node-to="(\d+)"', label.findtext("svg", "")):
            images.skeletons.setdefault(name, {})["edges"] = [list(map(int, edge)) for edge in edges]
        for one in label.iterfind("attributes/attribute"):
            inputs[name, one.findtext("name", "")] = one.findtext("input_type", "")
    return inputs


def _read_image(
    dataset: DatasetBuilder, image: Element, path: str, split: str, inputs: _InputTypes
) -> Labels:
    with reject_if_malformed(f"line {image.get(LINE)} of {path}"):
        size = [max(0, one) for one in shapes.parse_numbers(image.get(key, 0) for key in ("width", "height"))]
    labels = Labels(Frame(size[0], size[1], upright=True), split=split, tags=[])
    for one in image:
        with reject_if_malformed(where := f"line {one.get(LINE)} of {path}"):
            name, attributes = one.attrib["label"].strip(), _read_attributes(one, inputs)
            if one.tag == "tag":
                labels.tags = [*(labels.tags or ()), name]
                if attributes:
                    labels.fields.setdefault("tag_attributes", {})[name] = attributes
            elif geometry := _read_geometry(one, size):
                group = int(one.get("group_id", 0)) or None
                attributes |= {"occluded": one.get("occluded") == "1"} | (
                    {"group_id": group} if group else {}
                )
                labels.shapes.append(Shape(name, where, geometry, attributes, group))
            else:
                dataset.refuse_shape(one.tag, where)
    return labels


def _read_attributes(shape: Element, inputs: _InputTypes) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for one in shape.iterfind("attribute"):
        name, text = one.attrib["name"], one.text or ""
        kind = inputs.get((shape.attrib["label"], name))
        attributes[name] = text.lower() == "true" if kind == "checkbox" else text
        if kind == "number":
            with suppress(ValueError):
                (attributes[name],) = shapes.parse_numbers([text])
    return attributes


def _read_geometry(shape: Element, size: list[float]) -> Geometry | None:
    given, degrees = shape.attrib, shape.get("rotation")
    if shape.tag in _BY_POINTS:
        return _BY_POINTS[shape.tag](re.split("[,;]", given["points"].strip(" ;")))
    if shape.tag == "box":
        return shapes.make_box([given[key] for key in ("xtl", "ytl", "xbr", "ybr")], degrees)
    if shape.tag == "ellipse":
        return shapes.make_ellipse(*(given[key] for key in ("cx", "cy", "rx", "ry")), degrees=degrees)
    if shape.tag == "skeleton":
        points = {
            one.attrib["label"]: (*one.attrib["points"].split(","), 2 - (one.get("occluded") == "1"))
            for one in shape.iterfind("points")
            if one.get("outside") != "1"
        }
        return shapes.make_keypoints(points)
    return _read_mask(given, size) if shape.tag == "mask" else None


def _read_mask(given: Mapping[str, str], size: list[float]) -> Geometry:
    """The runs go along the rows of the mask's own box, and the first is of zeros."""
    import numpy as np

    left, top, width, height = map(
        int, shapes.parse_numbers(given[key] for key in ("left", "top", "width", "height"))
    )
    runs = [int(run) for run in given["rle"].split(",")]
    # Older versions note a width and a height that are one short.
    width, height = (width + 1, height + 1) if sum(runs) == (width + 1) * (height + 1) else (width, height)
    shapes.check_mask_size(width, height)
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError("its runs do not add up to its size")
    return shapes.make_mask(
        np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width), left, top, size
    )
