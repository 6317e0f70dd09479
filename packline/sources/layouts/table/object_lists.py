"""A table that has a row for each image, with lists of its objects' boxes, classes and other annotations."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from packline.annotations import list_types
from packline.core.errors import Rejected
from packline.core.items import Id, Item, ListingEntry
from packline.core.schema import FieldType, Frame, is_box
from packline.sources.builder import DatasetBuilder, LabelledObject
from packline.sources.layouts.table.boxes import ONE_CLASS, SIZED, number_classes, parse_box, parse_class
from packline.sources.layouts.table.csv_file import plain_name
from packline.sources.lines import bad_line, describe_line

BOX_COLUMNS = ("boxes", "bboxes", "bbox", "objects")
# In order of preference.
CLASS_KEYS = (
    *("classes", "categories", "category", "labels", "label", "class", "class_name", "name"),
    *("category_id", "category_ids", "class_id", "class_ids"),
)
_FOUR_NUMBERS = re.compile(r"([\d.]+['\"]?[, ]+['\"]?-?){3}\d")


def read_object_lists(
    dataset: DatasetBuilder,
    items: Iterable[tuple[int, Item]],
    columns: Collection[str],
    name: str,
    box_format: str | None,
    classes: Sequence[str],
    *,
    has_all_classes: bool = False,
) -> Iterator[ListingEntry]:
    """`name` is the table's. `classes` names the labels if those are numbers, and may be the table's own list."""
    column = next((one for one in BOX_COLUMNS if one in columns), None)
    if not (column and box_format):
        plain = set(map(plain_name, columns))
        sized = next((", ".join(names) for names in SIZED if plain >= set(names)), None)
        is_settled = False
        for _, item in items:
            if not is_settled and (sized or (column and _FOUR_NUMBERS.search(str(item.fields.get(column))))):
                is_settled = True
                dataset.refuse_unread_labels(
                    f"The {sized or column} of {name} look like boxes, in a form that is not known.",
                    "Add --set source.box_format=xywh, or xyxy, with -normalized after it if they are from 0 to 1.",
                )
            yield item
        return
    shapes = {
        one: one if one in list_types() else FieldType.BOXES
        for one in sorted(set(columns) - {column})
        if one in list_types() or one.endswith(("_boxes", "_bboxes"))
    }
    reader = _ListReader(dataset, name, box_format, classes)
    dataset.declare_objects(dict(enumerate(classes)) if has_all_classes else {})
    dataset.declare(shapes)
    for line, item in items:
        try:
            if item.location:
                reader.read_row(item, line, column, shapes)
        except Rejected as problem:
            item.problem = item.problem or problem
        yield item


def _parse_cell(value: Any) -> Any:
    """CSV holds lists as JSON text, or as Python prints them."""
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and value:
            return json.loads(value if '"' in value else value.replace("'", '"'))
    return value


class _ListReader:
    def __init__(self, dataset: DatasetBuilder, name: str, box_format: str, classes: Sequence[str]) -> None:
        self._dataset, self._name, self._box_format, self._classes = dataset, name, box_format, classes
        # Names get labels in the order in which they are first met. source.classes can give them another.
        self._labels: dict[Id, tuple[Id, str]] = {}

    def read_row(self, item: Item, line: int, column: str, shapes: dict[str, str]) -> None:
        fields = dict(item.fields)
        given, lists = _parse_cell(fields.pop(column, None)) or [], fields
        if isinstance(given, list) and given and all(isinstance(one, dict) for one in given):
            given = {key: [one.get(key) for one in given] for each in given for key in each}
        if isinstance(given, dict):  # Hugging Face keeps all the lists in one column
            lists = dict(given)
            given = next((lists.pop(key) for key in BOX_COLUMNS if key in lists), [])
        boxes = self._parse_boxes(given, line, column)
        classes = self._take_classes(lists, len(boxes), line, is_nested=lists is not fields)
        others = {} if lists is fields else {f"object_{key}": own for key, own in lists.items()}
        for key in shapes.keys() & fields.keys():
            fields[key] = _parse_cell(fields[key]) or []
            if shapes[key] in (FieldType.BOXES, FieldType.REGIONS):
                fields[key] = self._parse_boxes(fields[key], line, key, may_lack=True)
        item.fields = fields | others
        if others:
            self._dataset.declare(dict.fromkeys(others, FieldType.OBJECT_VALUES))
        where = describe_line(self._name, line)
        objects = [LabelledObject(*one, box, where) for one, box in zip(classes, boxes, strict=True)]
        frame = Frame(0, 0, None, self._box_format.endswith("normalized"))
        self._dataset.set_objects(item, objects, frame)

    def _parse_boxes(self, given: Any, line: int, column: str, *, may_lack: bool = False) -> list[Any]:
        if not isinstance(given, list):
            raise bad_line(self._name, line, f"has no list in {column}")
        return [
            None if may_lack and not box else parse_box(box, self._box_format, self._name, line)
            for box in ([given] if is_box(given) else given)
        ]

    def _take_classes(
        self, lists: dict[str, Any], count: int, line: int, *, is_nested: bool
    ) -> list[tuple[Id, str]]:
        named = {}
        # Beside the boxes, a column such as `label` may be the picture's own.
        keys = [key for key in CLASS_KEYS[:4] if key in lists]
        for key in keys or [key for key in CLASS_KEYS if is_nested and key in lists][:1]:
            own = _parse_cell(lists.pop(key))
            named[key] = [
                parse_class(one)
                for one in (own if isinstance(own, list) else [] if own in (None, "") else [own])
            ]
            if len(named[key]) != count or None in named[key]:
                raise bad_line(self._name, line, f"has not one of its {key} for each box")
        names: list[Any] = next(iter(named.values()), [ONE_CLASS] * count)
        for one, number in zip(names, named.get("labels", names), strict=True):
            if isinstance(one, int) and one not in self._labels:
                self._labels |= number_classes([one], self._classes)
            self._labels.setdefault(one, (number if isinstance(number, int) else len(self._labels), one))
        return [self._labels[one] for one in names]
