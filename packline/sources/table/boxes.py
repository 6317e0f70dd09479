"""A table's boxes: one in each row, or a list of them in a column named `boxes`."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from packline.core.errors import Rejected
from packline.core.items import FieldDeclaration, Id, Item, ListingEntry, SourceWarning
from packline.core.recipe.source import SourceSettings
from packline.core.schema import BOX_FIELDS, FieldType, Frame, is_box
from packline.sources.lines import bad_line
from packline.sources.objects import doubt_of, object_fields
from packline.sources.table.csv_file import plain_name

_CORNERS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom"))
_SIZED = (("x", "y", "w", "h"), ("x", "y", "width", "height"), ("bboxx", "bboxy", "bboxwidth", "bboxheight"))
_CLASS_COLUMNS = ("class", "classname", "labelname", "category", "label", "classid", "categoryid", "name")
_LIST_COLUMNS = ("boxes", "bboxes", "bbox", "objects")
_ONE_CLASS = "object"


def _as_xywh(box: Any, box_format: str, name: str, line: int) -> list[float]:
    with suppress(ValueError, TypeError):
        if is_box(numbers := [float(one) if isinstance(one, str) else one for one in box]):
            x, y, third, fourth = numbers
            sized = [x, y, third - x, fourth - y] if box_format.startswith("xyxy") else numbers
            if min(sized[2:]) >= 0:
                return sized
    raise bad_line(name, line, f"has a box that is not four numbers in the form {box_format}")


def _labels(names: Iterable[Id], settings: SourceSettings) -> dict[Id, tuple[Id, str]]:
    """What each value of a column of classes stands for: a label and a name. Numbers are their own labels."""
    ordered = sorted(set(names), key=lambda name: (isinstance(name, str), name))
    if not all(isinstance(name, int) for name in ordered):
        return {name: (label, str(name)) for label, name in enumerate(ordered)}
    known = dict(enumerate(settings.classes)) if isinstance(settings.classes, tuple) else {}
    return {name: (name, known.get(int(name), str(name))) for name in ordered}


def _class_in(value: Any) -> Id | None:
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return value if type(value) in (int, str) and value != "" else None


@dataclass(frozen=True)
class BoxColumns:
    """Of a table with a row for each box."""

    corners: Sequence[str]
    class_column: str | None
    box_format: str
    name: str
    settings: SourceSettings

    @classmethod
    def among(cls, columns: Collection[str], name: str, settings: SourceSettings) -> "BoxColumns | None":
        by_plain, given = {plain_name(column): column for column in columns}, settings.box_format or ""
        class_column = next((by_plain[one] for one in _CLASS_COLUMNS if one in by_plain), None)
        # x and y may be a corner or the centre, so those columns count only with a format.
        for names in _SIZED if given.startswith("xywh") else _CORNERS:
            if by_plain.keys() >= set(names):
                return cls([by_plain[one] for one in names], class_column, given or "xyxy", name, settings)
        return None

    def _has_box(self, item: Item) -> bool:
        return any(item.fields.get(column) not in (None, "") for column in self.corners)

    def _class_of(self, item: Item) -> Id | None:
        return _class_in(item.fields.get(self.class_column)) if self.class_column else _ONE_CLASS

    def items(self, groups: Callable[[], Iterator[list[tuple[int, Item]]]]) -> Iterator[ListingEntry]:
        names, varying, largest, ids_vary = set(), set[str](), 0.0, False
        for rows in groups():
            first = rows[0][1]
            for _, item in rows:
                varying.update(
                    key
                    for key in {*item.fields, *first.fields}
                    if item.fields.get(key) != first.fields.get(key)
                )
                ids_vary |= item.id != first.id
                names.add(self._class_of(item) if self._has_box(item) else None)
                numbers = (item.fields.get(column) for column in self.corners)
                largest = max([largest, *(one for one in numbers if isinstance(one, int | float))])
        labels = _labels((name for name in names if name is not None), self.settings)
        is_normalized = self.box_format.endswith("normalized") or (
            not self.settings.box_format and 0 < largest <= 1
        )
        if is_normalized and not self.settings.box_format:
            yield SourceWarning(
                f"No corner in {self.name} is over 1, so they are taken for shares of the picture's size."
            )
        own = {*self.corners, self.class_column, "captions"}
        lists = sorted(varying - own)
        yield FieldDeclaration(
            BOX_FIELDS | dict.fromkeys(lists, FieldType.OBJECT_VALUES), dict(labels.values())
        )

        for rows in groups():
            item, boxed = rows[0][1], [(line, one) for line, one in rows if self._has_box(one)]
            fields = {key: value for key, value in item.fields.items() if key not in own - {"captions"}}
            width, height = (
                value if isinstance(value := fields.get(edge), int | float) and value > 0 else 0
                for edge in ("width", "height")
            )
            item.frame = frame = Frame(width, height, self.settings.upright_boxes, is_normalized)
            try:
                boxes, classes = [], []
                for line, one in boxed:
                    boxes.append(
                        _as_xywh(
                            [one.fields.get(column) for column in self.corners],
                            self.box_format,
                            self.name,
                            line,
                        )
                    )
                    if (name := self._class_of(one)) is None:
                        raise bad_line(self.name, line, f"has no {self.class_column}")
                    classes.append(labels[name])
                    yield from filter(None, [doubt_of(boxes[-1], frame, f"line {line} of {self.name}")])
                values = {key: [one.fields.get(key) for _, one in boxed] for key in lists}
                item.fields = (
                    fields
                    | values
                    | object_fields(boxes, [one[0] for one in classes], [one[1] for one in classes])
                )
            except Rejected as problem:
                item.problem = item.problem or problem
            item.problem = next((one.problem for _, one in rows if one.problem), None)
            if ids_vary and item.location:
                item.id = item.location["image"] if isinstance(item.location, dict) else item.location
            yield item


def with_box_lists(
    items: Iterable[tuple[int, Item]], columns: Collection[str], name: str, settings: SourceSettings
) -> Iterator[ListingEntry]:
    column = next((one for one in _LIST_COLUMNS if one in columns), None)
    if not (column and settings.box_format):
        plain = set(map(plain_name, columns))
        if column := column or next((", ".join(names) for names in _SIZED if plain >= set(names)), None):
            yield SourceWarning(
                f"The {column} of {name} are stored as they are, and no resize or flip moves them: "
                "if they are boxes, set source.box_format."
            )
        yield from (item for _, item in items)
        return
    # Labels come in the order in which the names are first met, and source.classes can give them another.
    labels: dict[Id, tuple[Id, str]] = {}
    yield FieldDeclaration(BOX_FIELDS)
    for line, item in items:
        try:
            if item.location:
                yield from _read_lists(item, column, labels, name, line, settings)
        except Rejected as problem:
            item.problem = item.problem or problem
        yield item


def _loaded(value: Any) -> Any:
    """CSV holds lists as JSON text."""
    with suppress(ValueError, RecursionError):
        return (
            json.loads(value.replace("'", '"') if '"' not in value else value)
            if isinstance(value, str) and value
            else value
        )
    return value


def _read_lists(
    item: Item, column: str, labels: dict[Id, tuple[Id, str]], name: str, line: int, settings: SourceSettings
) -> Iterator[ListingEntry]:
    fields, box_format = dict(item.fields), settings.box_format or ""
    given = _loaded(fields.pop(column, None)) or []
    # Hugging Face keeps all the lists in one column.
    lists = dict(given) if isinstance(given, dict) else fields
    given = (
        next((lists.pop(key) for key in _LIST_COLUMNS if key in lists), [])
        if isinstance(given, dict)
        else given
    )
    if not isinstance(given, list):
        raise bad_line(name, line, f"has no list in {column}")
    boxes = [_as_xywh(box, box_format, name, line) for box in ([given] if is_box(given) else given)]
    named = {
        key: _loaded(lists.pop(key))
        for key in ("classes", "categories", "category", "labels")
        if key in lists
    }
    for key, own in named.items():
        named[key] = list(map(_class_in, own if isinstance(own, list) else [own] if own else []))
        if len(named[key]) != len(boxes) or None in named[key]:
            raise bad_line(name, line, f"has not one of its {key} for each box")
    names = next(iter(named.values()), [_ONE_CLASS] * len(boxes))
    for one, number in zip(names, named.get("labels", names), strict=True):
        if one not in labels:
            own_label = number if isinstance(number, int) else len(labels)
            labels[one] = _labels([one], settings)[one] if isinstance(one, int) else (own_label, one)
    others = {} if lists is fields else {f"object_{key}": own for key, own in lists.items()}
    if others:
        yield FieldDeclaration(dict.fromkeys(others, FieldType.OBJECT_VALUES))
    item.frame = Frame(0, 0, settings.upright_boxes, box_format.endswith("normalized"))
    item.fields = (
        fields
        | others
        | object_fields(boxes, [labels[one][0] for one in names], [labels[one][1] for one in names])
    )
    yield from filter(None, (doubt_of(box, item.frame, f"line {line} of {name}") for box in boxes))
