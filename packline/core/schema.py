"""What a record's fields mean. Geometry goes by these types, never by a field's name."""

import enum
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Fields = dict[str, Any]

# Where a record has several sizes, its own objects fit the largest, and this field holds those for the others.
AT_SIZE = "at_size"
# Among an item's fields as they were listed, this key holds its `Frame`. No record has it.
FRAME = "packline:frame"
# The number of a train record's fold.
FOLD = "fold"


class FieldType(enum.StrEnum):
    """The values appear in manifests and reports. Any other type of a field is one of `annotations/types/`."""

    PHOTO = "photo"
    LABEL_MAP = "label_map"
    ARRAY = "array"
    # A record's class: its number, and its name.
    LABEL = "label"
    CLASS = "class"
    # Its several classes: their numbers, and their names.
    TAG_LABELS = "tag_labels"
    TAGS = "tags"
    REGIONS = "regions"
    # Lists with one entry for each object, like those of any other annotation type.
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
TAG_FIELDS = {"tag_labels": FieldType.TAG_LABELS, "tags": FieldType.TAGS}
BOX_FIELDS = {
    "boxes": FieldType.BOXES,
    "labels": FieldType.OBJECT_LABELS,
    "classes": FieldType.OBJECT_CLASSES,
}
OBJECT_FIELDS = BOX_FIELDS | {"crowd": FieldType.OBJECT_VALUES}
# The types of pictures with these names, where nothing declares them.
USUAL_PARTS = {"mask": FieldType.LABEL_MAP, "lq": FieldType.PHOTO}
_PLAIN = (FieldType.TEXT, FieldType.NUMBER, FieldType.JSON)
# The type of the labels and that of the names: for the record's class, its objects' classes, and its tags.
CLASS_TYPE_PAIRS = (
    (FieldType.LABEL, FieldType.CLASS),
    (FieldType.OBJECT_LABELS, FieldType.OBJECT_CLASSES),
    (FieldType.TAG_LABELS, FieldType.TAGS),
)
_CLASS_TYPES = {kind for pair in CLASS_TYPE_PAIRS for kind in pair}
_NUMBERS = frozenset({int, float})
_PICTURES = (FieldType.PHOTO, FieldType.LABEL_MAP)
_NO_GEOMETRY = {*_PICTURES, *_PLAIN, *_CLASS_TYPES, FieldType.ARRAY, FieldType.OBJECT_VALUES}
_PER_RECORD = {
    *_PICTURES,
    *_PLAIN,
    *CLASS_FIELDS.values(),
    *TAG_FIELDS.values(),
    FieldType.ARRAY,
    FieldType.REGIONS,
}
# By class name, or "" for every class: `flip`, where each point goes in a mirror; `names` and `edges`, if known.
Skeletons = dict[str, dict[str, Any]]


class Frame(NamedTuple):
    """The size of the picture that boxes were drawn on, 0 where unknown, and whether it was shown upright."""

    width: float = 0
    height: float = 0
    upright: bool | None = False  # as the tool that drew them does it; None where that is unknown
    # Coordinates are shares of the picture's edges, whatever its shape.
    normalized: bool = False
    # The user has said which way up, so the size has no say.
    is_certain: bool = False

    def as_json(self) -> tuple[Any, ...]:
        """Stored digests hash this as text, so the last values are there only if they are set."""
        return self[: 5 if self.is_certain else 4 if self.normalized else 3]


def is_box(value: Any) -> bool:
    if not (isinstance(value, list) and len(value) == 4 and _NUMBERS.issuperset(map(type, value))):
        return False
    x, y, width, height = value
    return bool(-1e9 < x < 1e9 and -1e9 < y < 1e9 and -1e9 < width < 1e9 and -1e9 < height < 1e9)


def _is_given(value: Any) -> bool:
    return value is not None


def _plain_type(value: Any) -> FieldType:
    if isinstance(value, str) or (isinstance(value, list) and all(isinstance(one, str) for one in value)):
        return FieldType.TEXT
    return FieldType.NUMBER if type(value) in (int, float) else FieldType.JSON


def infer_types(types: dict[str, str], fields: Mapping[str, Any], declared: Container[str] = ()) -> None:
    """Infer the type of each undeclared field from its value. A field whose type varies is JSON."""
    for name, value in fields.items():
        if name in declared:
            types.setdefault(name, FieldType.JSON)
        elif types.setdefault(name, kind := _plain_type(value)) != kind:
            types[name] = FieldType.JSON


class Schema:
    def __init__(self, types: Mapping[str, str], skeletons: Skeletons | None = None) -> None:
        self.skeletons = skeletons or {}
        self.types = dict(types)
        # The first field of each type. That of boxes says which objects a record has.
        self._names = {kind: name for name, kind in reversed(self.types.items())}
        self.boxes, self.masks = self._names.get(FieldType.BOXES), self._names.get(FieldType.MASKS)
        self.keypoints = self._names.get(FieldType.KEYPOINTS)
        # The pictures that a record has besides `image`.
        self.parts = {name: kind for name, kind in types.items() if kind in _PICTURES and name != "image"}
        # The fields of annotation types, which move with the image.
        self.shapes = {name: kind for name, kind in types.items() if kind not in _NO_GEOMETRY}
        self.polygons = [name for name, kind in self.shapes.items() if kind == "polygons"]
        self.per_object = [name for name, kind in types.items() if kind not in _PER_RECORD]
        # Each field of labels, with that of their names.
        self.class_fields = [
            (self._names.get(label, ""), self._names[name])
            for label, name in CLASS_TYPE_PAIRS
            if name in self._names
        ]
        self.has_classes = bool(self.class_fields)

    def declared_types(self) -> dict[str, str]:
        """Return the fields whose types cannot be inferred from their values."""
        inferred = (*_PICTURES, *_PLAIN, FieldType.ARRAY)
        return self.parts | {name: kind for name, kind in self.types.items() if kind not in inferred}

    def as_json(self) -> dict[str, str]:
        return {name: str(kind) for name, kind in self.types.items()}

    def boxes_in(self, fields: Fields) -> list[list[float]] | None:
        boxes = fields.get(self.boxes) if self.boxes else None
        return boxes if isinstance(boxes, list) and all(map(is_box, boxes)) else None

    def select_objects(self, fields: Fields, kept: list[int]) -> Fields:
        """Return each list that has an entry for every object, with only these objects."""
        count = len(fields[self.boxes or ""])
        lists = {name: fields[name] for name in self.per_object if isinstance(fields.get(name), list)}
        return {name: [values[at] for at in kept] for name, values in lists.items() if len(values) == count}

    def flip_of(self, fields: Fields, at: int) -> Sequence[int]:
        """Return the order of an object's keypoints in a mirror. It is empty if that is unknown."""
        names = fields.get(self._names.get(FieldType.OBJECT_CLASSES, ""))
        skeleton = self.skeletons.get(names[at] if names else "") or self.skeletons.get("") or {}
        return read_flip(skeleton)

    def for_size(self, fields: Fields, size: str) -> Fields:
        """A stored record's fields, as they fit its image of that size."""
        others = fields.get(AT_SIZE)
        if not (self.boxes and isinstance(others, dict)):
            return fields
        return {name: value for name, value in fields.items() if name != AT_SIZE} | dict(others.get(size, {}))

    def classes_in(self, fields: Fields) -> Iterator[tuple[Any, str]]:
        """The label and name of the record's class, of each of its objects, and of each of its tags."""
        for labels, names in ((fields.get(label), fields.get(name)) for label, name in self.class_fields):
            are_lists = isinstance(labels, list) and isinstance(names, list)
            for label, name in (
                zip(labels or (), names or (), strict=False) if are_lists else [(labels, names)]
            ):
                if isinstance(label, int | str) and isinstance(name, str):
                    yield label, name

    def name_objects(self, fields: Fields) -> list[str]:
        """The class of each object: its name, or else its label."""
        for kind in (FieldType.OBJECT_CLASSES, FieldType.OBJECT_LABELS):
            if isinstance(names := fields.get(self._names.get(kind, "")), list):
                return list(map(str, names))
        return []

    def name_classes(self, fields: Fields) -> list[str]:
        """The record's class, and those of its objects and tags. Another tool's store may have only numbers."""
        for_plain = (fields.get(name) for name in ("classes", "labels", "class", "label"))
        values = [fields.get(name) for _, name in self.class_fields] or [
            next(filter(_is_given, for_plain), None)
        ]
        names = (one for value in values for one in (value if isinstance(value, list) else [value]))
        return [str(name) for name in names if isinstance(name, str | int)]

    def relabel(self, fields: Fields, label_for: Callable[[Any, str], Any]) -> Fields:
        """`label_for` is given each label with its class's name."""
        changed = dict(fields)
        for label, name in self.class_fields:
            if isinstance(fields.get(label), list) and isinstance(fields.get(name), list):
                labels = (
                    fields[label] if len(fields[label]) == len(fields[name]) else [None] * len(fields[name])
                )
                changed[label] = list(map(label_for, labels, fields[name]))
            elif label in fields and isinstance(fields.get(name), str):
                changed[label] = label_for(fields[label], fields[name])
        return changed


class ClassList:
    """Looks up the classes of an output, given each as its label and its name."""

    # The label of a class that a step has just named. It gets its own before anything is published.
    NEW = -1

    def __init__(self, classes: Iterable[Sequence[Any]]) -> None:
        self.names = {entry[0]: entry[1] for entry in classes}
        self._labels = {name: label for label, name in reversed(self.names.items())}

    def find_label(self, label: Any, name: str) -> Any:
        """Return the label if it fits the name, or else the name's own."""
        return label if self.names.get(label) == name else self._labels.get(name, self.NEW)


def read_flip(skeleton: Mapping[str, Any]) -> tuple[int, ...]:
    """Return a skeleton's order in a mirror. It is empty if it was inferred from names that show no sides."""
    order = tuple(skeleton.get("flip", ()))
    is_guess = "names" in skeleton and not skeleton.get("is_given") and order == tuple(range(len(order)))
    return () if is_guess else order


def sort_by_label(classes: Mapping[Any, str]) -> list[list[Any]]:
    """Each class as its label and its name. Labels that are text come after the numbers."""
    return [[label, classes[label]] for label in sorted(classes, key=lambda one: (isinstance(one, str), one))]
