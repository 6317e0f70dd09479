"""DOTA: a text file for each image. A row has a rotated box's four corners, its class, and whether it is difficult."""

import re

from packline.sources import shapes
from packline.sources.annotation_files import SidecarLayout
from packline.sources.builder import DatasetBuilder
from packline.sources.labelled_images import Labels
from packline.sources.shapes import Shape, reject_if_malformed

_HEADER = re.compile(r"(?i)(imagesource|gsd|acquisition dates?)\s*:(.*)")


class DotaLayout(SidecarLayout):
    suffix = ".txt"
    marker = re.compile(rb"(?:^[^\w-]{0,8}|[\r\n] *)(imagesource:|(-?[\d.]+[ \t]+){8}[^\d\s.+-])")

    def parse_text(self, dataset: DatasetBuilder, text: str, path: str) -> Labels:
        labels = Labels()
        for number, line in enumerate(text.split("\n"), 1):
            if header := _HEADER.match(line.strip()):
                labels.fields[header[1].lower().replace(" ", "_")] = header[2].strip()
            elif cells := line.split():
                with reject_if_malformed(where := f"line {number} of {path}"):
                    has_flag = len(cells) > 9 and cells[-1].isdecimal()
                    if not (name := " ".join(cells[8 : len(cells) - has_flag])):
                        raise ValueError("it should be eight numbers and a class")
                    flags = {"difficult": int(has_flag and int(cells[-1]) > 0)}
                    labels.shapes.append(Shape(name, where, shapes.make_rotated_box(cells[:8]), flags=flags))
        return labels
