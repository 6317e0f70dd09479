"""What a record's fields mean. Geometry goes by these types, never by a field's name."""

import enum
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

Fields = dict[str, Any]

# Where a record has several sizes, its own objects fit the largest, and this field holds those for the others.
AT_SIZE = "at_size"
# Among an item's fields as they were listed, this key holds its `Frame`. No record has it.
FRAME = "packline:frame"


class FieldType(enum.StrEnum):
    """The values appear in manifests and reports."""

    PHOTO = "photo"
    LABEL_MAP = "label_map"
    ARRAY = "array"
    # A record's class: its number, and its name.
    LABEL = "label"
    CLASS = "class"
    # Lists with one entry for each object. They move and are cut together.
    BOXES = "boxes"
    MASKS = "masks"
    KEYPOINTS = "keypoints"
    OBJECT_LABELS = "object_labels"
    OBJECT_CLASSES = "object_classes"
    OBJECT_VALUES = "object_values"
    # Never touched.
    TEXT = "text"
    NUMBER = "number"
    JSON = "json"


CLASS_FIELDS = {"label": FieldType.LABEL, "class": FieldType.CLASS}
BOX_FIELDS = {
    "boxes": FieldType.BOXES,
    "labels": FieldType.OBJECT_LABELS,
    "classes": FieldType.OBJECT_CLASSES,
}
OBJECT_FIELDS = BOX_FIELDS | {"crowd": FieldType.OBJECT_VALUES}
MASK_FIELDS = {"masks": FieldType.MASKS}
# What pictures of these names are taken for, where nothing says.
USUAL_PARTS = {"mask": FieldType.LABEL_MAP, "lq": FieldType.PHOTO}
KEYPOINT_FIELDS = {"keypoints": FieldType.KEYPOINTS}
_PER_OBJECT = {*OBJECT_FIELDS.values(), FieldType.MASKS, FieldType.KEYPOINTS}
_NUMBERS = frozenset({int, float})
_PICTURES = (FieldType.PHOTO, FieldType.LABEL_MAP)
# By class name, or "" for every class: `flip`, where each point goes in a mirror; `names` and `edges`, if known.
Skeletons = dict[str, dict[str, Any]]


class Frame(NamedTuple):
    """The size of the picture that boxes were drawn on, 0 where unknown, and whether it was shown upright."""

    width: float = 0
    height: float = 0
    upright: bool = False
    # Coordinates are shares of the picture's edges, whatever its shape.
    normalized: bool = False

    def as_json(self) -> tuple[Any, ...]:
        """Version 1 has three values, and its records are compared as text."""
        return self if self.normalized else self[:3]


def is_box(value: Any) -> bool:
    if not (isinstance(value, list) and len(value) == 4 and _NUMBERS.issuperset(map(type, value))):
        return False
    x, y, width, height = value
    return bool(-1e9 < x < 1e9 and -1e9 < y < 1e9 and -1e9 < width < 1e9 and -1e9 < height < 1e9)


def _plain_type(value: Any) -> FieldType:
    if isinstance(value, str) or (isinstance(value, list) and all(isinstance(one, str) for one in value)):
        return FieldType.TEXT
    return FieldType.NUMBER if type(value) in (int, float) else FieldType.JSON


def infer_types(
    types: dict[str, FieldType], fields: Mapping[str, Any], declared: Container[str] = ()
) -> None:
    """Type the fields that no source has declared by their values. One that varies is JSON."""
    for name, value in fields.items():
        if name in declared:
            types.setdefault(name, FieldType.JSON)
        elif types.setdefault(name, kind := _plain_type(value)) is not kind:
            types[name] = FieldType.JSON


class Schema:
    def __init__(self, types: Mapping[str, str], skeletons: Skeletons | None = None) -> None:
        self.skeletons = skeletons or {}
        self.types = {name: FieldType(kind) for name, kind in types.items()}
        self._names = {kind: name for name, kind in self.types.items()}
        self.boxes, self.masks = self._names.get(FieldType.BOXES), self._names.get(FieldType.MASKS)
        self.keypoints = self._names.get(FieldType.KEYPOINTS)
        # The pictures that a record has besides `image`.
        self.parts = {
            name: kind for name, kind in self.types.items() if kind in _PICTURES and name != "image"
        }
        self.per_object = [name for name, kind in self.types.items() if kind in _PER_OBJECT]
        self.has_classes = bool(self._names.keys() & {FieldType.CLASS, FieldType.OBJECT_CLASSES})

    @classmethod
    def guessed(cls, sample: Iterable[Fields]) -> "Schema":
        """For a store that has none. Only a whole set of packline's own fields is taken to mean anything."""
        plain: dict[str, FieldType] = {}
        meant: dict[str, FieldType] = {}
        for fields in sample:
            infer_types(plain, {name: value for name, value in fields.items() if name not in ("id", AT_SIZE)})
            if type(fields.get("label")) is int and isinstance(fields.get("class"), str):
                meant |= CLASS_FIELDS
            if OBJECT_FIELDS.keys() <= fields.keys() and cls(OBJECT_FIELDS).boxes_in(fields) is not None:
                meant |= OBJECT_FIELDS | {
                    name: kind for name, kind in (MASK_FIELDS | KEYPOINT_FIELDS).items() if name in fields
                }
                meant |= {"difficult": FieldType.OBJECT_VALUES} if "difficult" in fields else {}
        return cls(plain | meant)

    def declared_types(self) -> dict[str, FieldType]:
        """The fields that only a declaration can give their types."""
        return self.parts | {
            name: kind for name, kind in self.types.items() if kind in {*_PER_OBJECT, *_CLASS_TYPES}
        }

    def as_json(self) -> dict[str, str]:
        return {name: kind.value for name, kind in self.types.items()}

    def boxes_in(self, fields: Fields) -> list[list[float]] | None:
        boxes = fields.get(self.boxes) if self.boxes else None
        return boxes if isinstance(boxes, list) and all(map(is_box, boxes)) else None

    def kept_objects(self, fields: Fields, kept: list[int]) -> Fields:
        """The lists that run beside the boxes, with only these entries."""
        count = len(fields[self.boxes or ""])
        lists = {name: fields[name] for name in self.per_object if isinstance(fields.get(name), list)}
        return {name: [values[at] for at in kept] for name, values in lists.items() if len(values) == count}

    def mirrored(self, fields: Fields) -> list[list[float]]:
        """Each object's keypoints, with left and right swapped where that is known."""
        objects = fields[self.keypoints or ""]
        names = fields.get(self._names.get(FieldType.OBJECT_CLASSES, "")) or [""] * len(objects)

        def swapped(points: list[float], name: str) -> list[float]:
            flip = (self.skeletons.get(name) or self.skeletons.get("") or {}).get("flip", ())
            if 3 * len(flip) != len(points):
                return points
            return [value for at in flip for value in points[3 * at : 3 * at + 3]]

        return list(map(swapped, objects, names))

    def for_size(self, fields: Fields, size: str) -> Fields:
        """A stored record's fields, as they fit its image of that size."""
        others = fields.get(AT_SIZE)
        if not (self.boxes and isinstance(others, dict)):
            return fields
        return {name: value for name, value in fields.items() if name != AT_SIZE} | dict(others.get(size, {}))

    def classes_in(self, fields: Fields) -> Iterator[tuple[Any, str]]:
        """The label and name of the record's class, and of each of its objects."""
        label, name, labels, names = (fields.get(self._names.get(kind, "")) for kind in _CLASS_TYPES)
        pairs = (
            zip(labels, names, strict=False) if isinstance(labels, list) and isinstance(names, list) else ()
        )
        for one, its_name in ((label, name), *pairs):
            if isinstance(one, int | str) and isinstance(its_name, str):
                yield one, its_name

    def relabelled(self, fields: Fields, label_for: Callable[[Any, str], Any]) -> Fields:
        """`label_for` is given each label with its class's name."""
        label, name, labels, names = (self._names.get(kind, "") for kind in _CLASS_TYPES)
        changed = dict(fields)
        if label in fields and isinstance(fields.get(name), str):
            changed[label] = label_for(fields[label], fields[name])
        if isinstance(fields.get(labels), list) and isinstance(fields.get(names), list):
            changed[labels] = list(map(label_for, fields[labels], fields[names]))
        return changed


_CLASS_TYPES = (FieldType.LABEL, FieldType.CLASS, FieldType.OBJECT_LABELS, FieldType.OBJECT_CLASSES)


def sort_by_label(classes: Mapping[Any, str]) -> list[list[Any]]:
    """Each class as its label and its name. Labels that are text come after the numbers."""
    return [[label, classes[label]] for label in sorted(classes, key=lambda one: (isinstance(one, str), one))]
