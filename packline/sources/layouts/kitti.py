"""KITTI's objects: a text file for each image. A row has a class, a box in the picture, and a place in space."""

import re

from packline.sources import shapes
from packline.sources.annotation_files import SidecarLayout
from packline.sources.builder import DatasetBuilder
from packline.sources.labelled_images import Labels
from packline.sources.shapes import Shape, reject_if_malformed


class KittiLayout(SidecarLayout):
    suffix = ".txt"
    marker = re.compile(rb"^\W{0,8}[A-Za-z][^\s:]*([ \t]+-?\d[\d.e+-]*){14,15}[ \t]*([\r\n]|$)")
    image_folder = "image_2"  # the left colour camera

    def parse_text(self, dataset: DatasetBuilder, text: str, path: str) -> Labels:
        labels = Labels()
        for number, cells in enumerate(map(str.split, text.split("\n")), 1):
            if cells:
                with reject_if_malformed(where := f"line {number} of {path}"):
                    _add_row(labels, cells[0], shapes.parse_numbers(cells[1:]), where)
        return labels


def _add_row(labels: Labels, name: str, numbers: list[float], where: str) -> None:
    if len(numbers) not in (14, 15):
        raise ValueError("it should be a class and 14 or 15 numbers")
    geometry = shapes.make_box(numbers[3:7])
    if name.lower() == "dontcare":
        labels.regions.append(geometry["boxes"])
        return
    attributes = {"truncated": numbers[0], "occluded": int(numbers[1]), "alpha": numbers[2]}
    in_space = {"dimensions": numbers[7:10], "location": numbers[10:13], "rotation_y": numbers[13]}
    score = {"score": numbers[14]} if numbers[14:] else {}
    labels.shapes.append(Shape(name, where, geometry, attributes | in_space | score))
