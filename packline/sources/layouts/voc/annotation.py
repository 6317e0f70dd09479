"""One image's XML file."""

import math
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from packline.core.errors import Reason, Rejected, UsageError
from packline.sources.xml_stream import LINE, parse_xml

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclass
class Annotation:
    file_name: str
    width: float
    height: float
    # Each object's line, class, box, and whether it is difficult.
    objects: list[tuple[int, str, list[float], int]] = field(default_factory=list)


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: Element, path: str) -> float | None:
    try:
        number = float(_text(element, path))
    except ValueError:
        return None
    return number if math.isfinite(number) and abs(number) < 1e8 else None


def read_annotation(data: bytes | str, path: str) -> Annotation:
    """Raises Rejected for a bad object, since training would take it for background."""
    root = parse_xml(data, path)
    if root.tag != "annotation":
        raise Rejected(Reason.MALFORMED, f"{path} holds no <annotation>")
    width, height = (max(0, _number(root, f"size/{edge}") or 0) for edge in ("width", "height"))
    found = Annotation(_text(root, "filename"), width, height)
    # Only an object's own box: a <part> in it, such as a hand, has another.
    for one in root.findall("object"):
        line, name = int(one.attrib[LINE]), _text(one, "name")
        edges = [edge for corner in _CORNERS if (edge := _number(one, f"bndbox/{corner}")) is not None]
        if not edges and (one.find("polygon/pt") is not None or one.find("segm") is not None):
            raise UsageError(
                f"{path} is LabelMe's XML, which packline does not read: convert it to VOC or COCO, "
                "or give the folder of the photos to pack them alone."
            )
        if not name or len(edges) < len(_CORNERS):
            raise Rejected(
                Reason.MALFORMED, f"the object on line {line} of {path} needs a name and four corners"
            )
        left, top, right, bottom = edges
        if right < left or bottom < top:
            raise Rejected(
                Reason.MALFORMED, f"the object on line {line} of {path} has its corners the wrong way round"
            )
        # Pixels count from 1, and both ends are in the box.
        box = [left - 1, top - 1, right - left + 1, bottom - top + 1]
        found.objects.append((line, name, box, int(_text(one, "difficult").lower() in ("1", "true"))))
    return found
