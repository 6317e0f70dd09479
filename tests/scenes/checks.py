"""Compare a record's labels with what its pixels show."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tests.scenes.painting import fill
from tests.scenes.pixels import DOT_REACH, Picture, centre_of, grow, shrink

# In pixels. An edge is blurred and a corner rounded, but a centre stays where it is.
_EDGE, _CENTRE = 2.5, 1.0
# Of a figure that a crop has nearly cut off, the label may be there or not.
_SLIVER = 5


class WrongLabel(AssertionError):
    pass


def require(condition, fault):
    if not condition:
        raise WrongLabel(fault)


@dataclass
class Label:
    """One object, in the picture's pixels."""

    name: str
    number: object
    box: list
    polygons: list | None = None
    corners: list | None = None
    mask: np.ndarray | None = None
    keypoints: list | None = None  # x, y and visibility of each


@dataclass
class Example:
    """One record, as some reader gives it."""

    id: str
    image: np.ndarray
    objects: list[Label] | None = None
    name: str | None = None
    number: object = None
    label_map: np.ndarray | None = None


@dataclass(frozen=True)
class Expected:
    names: list[str]  # of the painted classes
    # Any of class, boxes, outlines, corners, keypoints and map.
    labels: frozenset[str]
    keypoints: tuple[str, ...] = ()
    map_values: list[int] | None = None  # None where the output may choose them
    upright: bool = True  # no transform has turned or mirrored the picture
    tight: bool = True  # a box that was turned with no shape to go by is loose
    slack: float = 0  # further pixels, for each further resampling
    checked: Counter = field(default_factory=Counter)


def check_example(example, expected):
    """Raise WrongLabel unless every label fits the pixels, and every figure is labelled. Gives the Picture."""
    picture = Picture(example.image)
    try:
        if expected.upright:
            poses = {figure.pose for figure in picture.figures} - {None, (False, 0)}
            require(not poses, f"the picture is not upright: (mirrored, quarter turns) is {poses}")
        if "class" in expected.labels:
            _check_class(example, picture, expected)
        if "boxes" in expected.labels:
            _check_objects(example, picture, expected)
        if "map" in expected.labels:
            _check_label_map(example.label_map, picture, expected)
    except WrongLabel as fault:
        raise WrongLabel(f"record {example.id}: {fault}") from None
    return picture


def _check_class(example, picture, expected):
    for name in (expected.names[one.category] for one in picture.figures if one.core.any()):
        require(example.name == name, f"the class is {example.name!r}, but the pixels show {name!r}")
        expected.checked["class"] += 1


def _check_objects(example, picture, expected):
    require(example.objects is not None, "it has no boxes")
    unlabelled = list(picture.figures)
    for label in example.objects:
        x, y, width, height = label.box
        edges = np.array([x, y, x + width, y + height])
        where = f"the {label.name!r} at {np.round(label.box, 1).tolist()}"
        require(edges.min() > -0.1 and (edges[2:] < np.add(picture.size, 0.1)).all(), f"{where} sticks out")
        figure = max(unlabelled, key=lambda one: _overlap(one, edges, label, expected), default=None)
        try:
            if figure and _overlap(figure, edges, label, expected) > 0:
                unlabelled.remove(figure)
                _check_object(label, edges, figure, expected)
            else:
                _check_empty_label(label, edges, picture, expected)
        except WrongLabel as fault:
            raise WrongLabel(f"{where}: {fault}") from None
    for figure in unlabelled:
        name = expected.names[figure.category]
        require(
            not shrink(figure.mask, _SLIVER // 2 + 1).any(), f"the {name!r} at {figure.edges} has no label"
        )


def _overlap(figure, edges, label, expected):
    """How well a box fits a figure, from 0 to 1. A loose box may hold a bit of another class by chance."""
    low, high = np.maximum(figure.edges[:2], edges[:2] - 1), np.minimum(figure.edges[2:], edges[2:] + 1)
    shared = np.prod(np.maximum(high - low, 0))
    share = shared / max(np.prod(figure.edges[2:] - figure.edges[:2]), np.prod(edges[2:] - edges[:2] + 2))
    return share if share > 0.3 or expected.names[figure.category] == label.name else 0


def _check_empty_label(label, edges, picture, expected):
    """A crop can keep the corner of a box, and none of the figure in it."""
    corners = edges[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
    require(min(map(picture.depth_at, corners)) <= 3 + expected.slack, "there is no figure")
    if "outlines" in expected.labels or "corners" in expected.labels:
        for kind, shape in _shapes(label, picture.size):
            require(not shrink(shape & ~picture.padding, 2).any(), f"there is no figure in its {kind}")


def _shapes(label, size):
    if label.polygons:
        vertices = np.concatenate([np.ravel(polygon) for polygon in label.polygons])
        is_traced = np.allclose(vertices, vertices.round(), rtol=0, atol=0.01)
        yield "traced mask" if is_traced else "polygon", fill(label.polygons, size) > 0.5
    if label.corners is not None:
        yield "rotated box", fill([label.corners], size) > 0.5
    if label.mask is not None:
        require(
            label.mask.shape == size[::-1], f"its mask is {label.mask.shape} on a picture of {size[::-1]}"
        )
        yield "mask", label.mask > 0


def _check_object(label, edges, figure, expected):
    if not figure.core.any():
        return
    name = expected.names[figure.category]
    require(label.name == name, f"the pixels show a {name!r}")
    _check_box(edges, figure, expected)
    expected.checked["box"] += 1
    for wanted in expected.labels & {"outlines", "corners"}:
        shapes = list(_shapes(label, figure.picture.size))
        require(shapes, f"it has lost its {wanted}")
        for kind, shape in shapes:
            if wanted == "corners" and not figure.is_whole:
                require(not (figure.core & ~grow(shape, 2)).any(), f"its {kind} misses the figure")
            else:
                _check_shape(
                    kind, shape, figure.hull if wanted == "corners" else figure.mask, figure, expected
                )
            expected.checked[kind] += 1
    if "keypoints" in expected.labels:
        _check_keypoints(label.keypoints, figure, expected)


def _check_box(edges, figure, expected):
    beyond = (edges - figure.edges) * [-1, -1, 1, 1]
    fault = f"the figure's edges are {figure.edges.tolist()}"
    require(beyond.min() >= -_EDGE - expected.slack, fault)
    if expected.tight and figure.is_whole:
        require(beyond.max() <= _EDGE + expected.slack, fault)
        centre = (edges[:2] + edges[2:]) / 2
        require(
            np.abs(centre - centre_of(figure.hull)).max() <= _CENTRE + expected.slack, f"off centre: {fault}"
        )
    elif expected.tight and "outlines" in expected.labels and shrink(figure.mask, 4).any():
        # A cut can leave a tip too thin to see, so only a box far too large counts.
        require(beyond.max() <= 4 * _EDGE + expected.slack, f"it does not fit what is left: {fault}")


def _check_shape(kind, shape, painted, figure, expected):
    reach = 2 + round(expected.slack)
    missed = shrink(painted, reach) & ~shape
    spilled = shrink(shape & ~figure.picture.padding, 1) & ~grow(painted, reach)
    wrong = missed.sum() + spilled.sum()
    require(wrong <= (4 if figure.is_whole else 16), f"its {kind} is wrong in {wrong} pixels")
    if figure.is_whole:
        shift = centre_of(shape) - centre_of(painted)
        # A resize rounds a mask's edges to whole pixels a second time.
        limit = _CENTRE + expected.slack + (0 if kind in ("polygon", "rotated box") else 0.5)
        require(np.abs(shift).max() <= limit, f"its {kind} is shifted by {shift.round(2)}")


def _check_keypoints(keypoints, figure, expected):
    require(keypoints is not None and np.size(keypoints) == 9, f"its keypoints are {keypoints}")
    rows = zip(expected.keypoints, np.reshape(keypoints, (3, 3)), strict=True)
    visible = {name: row[:2] for name, row in rows if row[2] > 0}
    for name, dot in figure.dots:
        near = [
            one for one, point in visible.items() if np.abs(point - dot).max() <= _CENTRE + expected.slack
        ]
        require(
            near, f"no keypoint of {np.round(keypoints, 1).tolist()} is on the {name} dot at {dot.round(1)}"
        )
        fits = near[0] == name or (name == "side" and near[0] != "head")
        require(fits, f"its {near[0]} keypoint is on the {name} dot")
        del visible[near[0]]
        expected.checked[f"{name} keypoint"] += 1
    for name, point in visible.items():
        is_inside = point.min() >= -0.5 and (point <= np.add(figure.picture.size, 0.5)).all()
        is_cut = not figure.is_whole and figure.picture.depth_at(point) <= DOT_REACH + 3
        require(is_inside and is_cut, f"its {name} keypoint at {point.round(1)} is on no dot")


def _check_label_map(values, picture, expected):
    require(values is not None, "it has no label map")
    require(values.shape == picture.size[::-1], f"its label map is {values.shape} on {picture.size[::-1]}")
    reach = 3 + round(expected.slack)
    background = values[(picture.depth > reach) & ~grow(picture.coloured, reach)]
    require(np.count_nonzero(background) <= 16, f"the background has the values {np.unique(background)}")
    padding = set(np.unique(values[shrink(picture.padding, reach)]))
    if expected.upright:
        require(0 not in padding, "the padding is labelled as background")
    for figure in picture.figures:
        if not (inner := shrink(figure.mask, reach)).any():
            continue
        value, name = np.bincount(values[inner]).argmax(), expected.names[figure.category]
        is_right = value == expected.map_values[figure.category] if expected.map_values else value != 0
        require(is_right, f"the {name!r} at {figure.edges} has the value {value}")
        require(value not in padding, f"the padding has the value {value}, as the {name!r} has")
        shape = (values == value) & grow(figure.hull, reach + 2)
        _check_shape("label map", shape, figure.mask, figure, expected)
        expected.checked["label map"] += 1
