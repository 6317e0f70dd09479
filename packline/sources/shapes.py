"""The shapes that labelling tools draw, as the values of an object's fields. Angles are degrees, clockwise."""

import cmath
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from packline.core.errors import PacklineError, Reason, Rejected

if TYPE_CHECKING:
    from packline.annotations.geometry import Array

# By field. `boxes` is always there, and `keypoints` maps each point's name to its x, y and visibility.
Geometry = dict[str, Any]

# A multiple of four, so that an upright ellipse touches its box.
_ELLIPSE_VERTICES = 64
_MOST_MASK_PIXELS = 500_000_000


@dataclass(slots=True)
class Shape:
    name: str
    where: str  # as in "line 3 of a.xml"
    geometry: Geometry
    attributes: dict[str, Any] = field(default_factory=dict)
    group: Any = None  # shapes that share one may be one object
    flags: dict[str, int] = field(default_factory=dict)  # such as crowd and difficult


@contextmanager
def reject_if_malformed(where: str) -> Iterator[None]:
    """One bad shape rejects its image, since training would take that object for background."""
    try:
        yield
    except (PacklineError, Rejected):
        raise
    except (LookupError, ValueError, TypeError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        cause = (
            "a value is null, or of the wrong type"
            if isinstance(error, TypeError | AttributeError)
            else cause
        )
        raise Rejected(Reason.MALFORMED, f"{where} cannot be read: {cause}") from None


def parse_numbers(values: Iterable[Any]) -> list[float]:
    numbers = list(map(float, values))
    if not all(-1e8 < one < 1e8 for one in numbers):
        raise ValueError("a number is not finite, or is far outside any picture")
    return numbers


def _enclose(path: Sequence[float], least: float = 0) -> list[float]:
    """Return the box around a path, with no edge shorter than `least`."""
    (left, right), (top, bottom) = ((min(own), max(own)) for own in (path[::2], path[1::2]))
    width, height = max(least, right - left), max(least, bottom - top)
    return [left - (width - (right - left)) / 2, top - (height - (bottom - top)) / 2, width, height]


def _list_corners(x: float, y: float, width: float, height: float) -> list[float]:
    return [x, y, x + width, y, x + width, y + height, x, y + height]


def _parse_path(values: Iterable[Any], least_points: int) -> list[float]:
    path = parse_numbers(values)
    if len(path) % 2 or len(path) < 2 * least_points:
        raise ValueError(f"it needs {least_points} or more points, each with an x and a y")
    return path


def _rotate(path: Sequence[float], degrees: float, centre: complex) -> list[float]:
    turn = cmath.rect(1, math.radians(degrees))
    points = (centre + (complex(x, y) - centre) * turn for x, y in zip(path[::2], path[1::2], strict=True))
    return [round(value, 6) for point in points for value in (point.real, point.imag)]


def make_box(points: Iterable[Any], degrees: Any = 0, *, about_first_point: bool = False) -> Geometry:
    """From opposite corners, in any order. It is rotated about its centre, unless said otherwise."""
    x, y, width, height = box = _enclose(path := _parse_path(points, 2))
    if not (angle := parse_numbers([degrees or 0])[0] % 360):
        return {"boxes": box}
    centre = complex(*path[:2]) if about_first_point else complex(x + width / 2, y + height / 2)
    return make_rotated_box(_rotate(_list_corners(*box), angle, centre))


def make_rotated_box(corners: Iterable[Any]) -> Geometry:
    if len(path := parse_numbers(corners)) != 8:
        raise ValueError("it needs four corners")
    return {"boxes": _enclose(path), "rotated_boxes": path}


def make_polygon(points: Iterable[Any]) -> Geometry:
    return {"boxes": _enclose(path := _parse_path(points, 3)), "polygons": [path]}


def make_line(points: Iterable[Any]) -> Geometry:
    return {"boxes": _enclose(path := _parse_path(points, 2)), "lines": [path]}


def make_ellipse(*centre_and_radii: Any, degrees: Any = 0) -> Geometry:
    x, y, across, down, angle = parse_numbers([*centre_and_radii, degrees or 0])
    steps = (math.tau * step / _ELLIPSE_VERTICES for step in range(_ELLIPSE_VERTICES))
    path = [value for step in steps for value in (x + across * math.cos(step), y + down * math.sin(step))]
    return make_polygon(_rotate(path, angle, complex(x, y)))


def make_keypoints(points: Mapping[str, Sequence[Any]]) -> Geometry:
    """The box is at least a pixel wide, since trainers drop an object of no size."""
    parsed = {name: [*parse_numbers([x, y]), state] for name, (x, y, state) in points.items() if state}
    path = [value for point in parsed.values() for value in point[:2]]
    return {"boxes": _enclose(path, 1) if path else [0, 0, 0, 0], "keypoints": parsed}


def make_points(points: Iterable[Any]) -> Geometry:
    """Points with no names go by their order."""
    path = _parse_path(points, 1)
    return make_keypoints({str(at // 2): (*path[at : at + 2], 2) for at in range(0, len(path), 2)})


def check_mask_size(width: float, height: float) -> None:
    if not (min(width, height) > 0 and width * height <= _MOST_MASK_PIXELS):
        raise ValueError(f"a mask needs the size of its picture, of up to {_MOST_MASK_PIXELS:,} pixels")


def make_mask(pixels: "Array", left: int, top: int, size: Sequence[float]) -> Geometry:
    """`pixels` is a part of the mask, which lies at `left` and `top` in a picture of that size."""
    import numpy as np
    from PIL import Image

    from packline.annotations.rle import encode_rle

    check_mask_size(*size)
    whole = Image.new("1", (int(size[0]), int(size[1])))
    whole.paste(Image.fromarray(pixels > 0), (left, top))
    return {"boxes": _enclose(whole.getbbox() or [0, 0]), "masks": encode_rle(np.asarray(whole))}


def decode_mask_file(data: bytes, band: str = "L") -> "Array":
    """Return one band of a picture file. Raises Rejected."""
    import numpy as np

    from packline.imaging.decode import open_image, translate_decode_errors
    from packline.imaging.guards import check_pixels
    from packline.imaging.signatures import identify

    with translate_decode_errors(data, kind := identify(data)):
        check_pixels(*(image := open_image(data, kind)).size, _MOST_MASK_PIXELS)
        return np.asarray(image.convert("RGBA").getchannel("A") if band == "A" else image.convert(band))


def join_groups(shapes: Sequence[Shape]) -> list[Shape]:
    """Make one object of a group's shapes that have one class. Its points are keypoints of its only other object."""
    owners: dict[Any, set[str]] = {}
    for one in shapes:
        if one.group is not None and "keypoints" not in one.geometry:
            owners.setdefault(one.group, set()).add(one.name)
    objects: dict[Any, list[Shape]] = {}
    for at, one in enumerate(shapes):
        has_owner = "keypoints" in one.geometry and len(owners.get(one.group, ())) == 1
        name = min(owners[one.group]) if has_owner else one.name
        objects.setdefault(at if one.group is None else (one.group, name), []).append(one)
    return [_join(own) if len(own) > 1 else own[0] for own in objects.values()]


def _join(shapes: list[Shape]) -> Shape:
    bodies = [one for one in shapes if "keypoints" not in one.geometry] or shapes
    first, parts = bodies[0], [one.geometry for one in bodies]
    joined: Geometry = {"boxes": _enclose([value for one in parts for value in _list_corners(*one["boxes"])])}
    boxes = [_list_corners(*one["boxes"]) for one in parts if len(one) == 1]
    rotated = [one["rotated_boxes"] for one in parts if "rotated_boxes" in one]
    polygons = [path for one in parts for path in one.get("polygons", ())]
    # One box only encloses the rest. Several are pieces of the object.
    polygons += [*boxes, *rotated] if len(boxes) + len(rotated) > 1 else []
    joined |= {"rotated_boxes": rotated[0]} if len(rotated) == 1 and not boxes else {}
    masks = [one["masks"] for one in parts if "masks" in one]
    joined |= {"masks": _unite(masks, polygons)} if masks else {"polygons": polygons}
    joined["lines"] = [path for one in parts for path in one.get("lines", ())]
    points: dict[str, Any] = {}
    for one in shapes:
        own = one.geometry.get("keypoints", {})
        for name, point in own.items():
            if own.keys() == {"0"} and one.name != first.name:
                name = one.name
            if name in points and not name.isdecimal():
                raise Rejected(Reason.MALFORMED, f"{one.where} is the second {name} of one object")
            points[str(len(points)) if name in points else name] = point
    attributes = {key: value for one in [*shapes, *bodies[::-1]] for key, value in one.attributes.items()}
    geometry = {key: value for key, value in (joined | {"keypoints": points}).items() if value}
    return Shape(first.name, first.where, geometry, attributes, first.group, first.flags)


def _unite(masks: list[dict[str, Any]], polygons: list[list[float]]) -> dict[str, Any]:
    import numpy as np

    from packline.annotations.rasterize import fill_polygons
    from packline.annotations.rle import decode_rle, encode_rle

    height, width = masks[0]["size"]
    united = fill_polygons((np.reshape(one, (-1, 2)) for one in polygons), (width, height))
    for mask in masks:
        united |= decode_rle(mask)
    return encode_rle(united)
