"""A table that has a row for each box."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from packline.core.errors import Rejected
from packline.core.items import Id, Item
from packline.core.links import URL_FIELD, is_linked
from packline.core.schema import FieldType, Frame, is_box
from packline.sources.builder import DatasetBuilder, LabelledObject
from packline.sources.layouts.table.csv_file import plain_name
from packline.sources.lines import bad_line, describe_line

_CORNERS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom"))
SIZED = (("x", "y", "w", "h"), ("x", "y", "width", "height"), ("bboxx", "bboxy", "bboxwidth", "bboxheight"))
_CLASS_COLUMNS = ("class", "classname", "labelname", "category", "label", "classid", "categoryid", "name")
ONE_CLASS = "object"

Rows = list[tuple[int, Item]]


def parse_box(box: Any, box_format: str, name: str, line: int) -> list[float]:
    with suppress(ValueError, TypeError):
        if is_box(numbers := [float(one) if isinstance(one, str) else one for one in box]):
            x, y, third, fourth = numbers
            sized = [x, y, third - x, fourth - y] if box_format.startswith("xyxy") else numbers
            if min(sized[2:]) >= 0:
                return sized
    raise bad_line(name, line, f"has a box that is not four numbers in the form {box_format}")


def parse_class(value: Any) -> Id | None:
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return value if type(value) in (int, str) and value != "" else None


def number_classes(values: Iterable[Id], names: Sequence[str]) -> dict[Id, tuple[Id, str]]:
    """Give each value of a column of classes a label and a name. Numbers are their own labels."""
    ordered = sorted(set(values), key=lambda value: (isinstance(value, str), value))
    if not all(isinstance(value, int) for value in ordered):
        return {value: (label, str(value)) for label, value in enumerate(ordered)}
    known = dict(enumerate(names))
    return {value: (value, known.get(int(value), str(value))) for value in ordered}


@dataclass(frozen=True)
class BoxColumns:
    corners: Sequence[str]
    class_column: str | None
    box_format: str | None
    name: str

    @classmethod
    def find(cls, columns: Collection[str], name: str, box_format: str | None) -> "BoxColumns | None":
        by_plain = {plain_name(column): column for column in columns}
        class_column = next((by_plain[one] for one in _CLASS_COLUMNS if one in by_plain), None)
        # x and y may be a corner or the centre, so those columns count only with a format.
        for names in SIZED if (box_format or "").startswith("xywh") else _CORNERS:
            if by_plain.keys() >= set(names):
                return cls([by_plain[one] for one in names], class_column, box_format, name)
        return None

    def _cells(self, item: Item) -> list[Any]:
        """Return the four cells of the row's box, or none if it has no box."""
        cells = [item.fields.get(column) for column in self.corners]
        return cells if any(cell not in (None, "") for cell in cells) else []

    def _class_of(self, item: Item) -> Id | None:
        return parse_class(item.fields.get(self.class_column)) if self.class_column else ONE_CLASS

    def read_items(self, dataset: DatasetBuilder, groups: Callable[[], Iterator[Rows]]) -> Iterator[Item]:
        """Each group is the rows of one image. A column that varies within a group describes the objects."""
        names, varying, largest, ids_vary = set(), set[str](), 0.0, False
        for rows in groups():
            first = rows[0][1]
            for _, item in rows:
                keys = {*item.fields, *first.fields}
                varying.update(key for key in keys if item.fields.get(key) != first.fields.get(key))
                ids_vary |= item.id != first.id
                names.add(self._class_of(item) if self._cells(item) else None)
                largest = max([largest, *(one for one in self._cells(item) if isinstance(one, int | float))])
        labels = number_classes((name for name in names if name is not None), dataset.settings.classes or ())
        is_normalized = self.box_format.endswith("normalized") if self.box_format else 0 < largest <= 1
        if is_normalized and not self.box_format:
            dataset.warn_of_source(
                f"No corner in {self.name} is over 1, so they are read as shares of the picture."
            )
        own = {*self.corners, self.class_column}
        lists = sorted(varying - own - {"captions"})
        dataset.declare_objects(dict(labels.values()), dict.fromkeys(lists, FieldType.OBJECT_VALUES))

        for rows in groups():
            item = rows[0][1]
            width, height = (
                value if isinstance(value := item.fields.get(edge), int | float) and value > 0 else 0
                for edge in ("width", "height")
            )
            try:
                objects = [self._read_object(line, one, labels) for line, one in rows if self._cells(one)]
                item.fields = {key: value for key, value in item.fields.items() if key not in own}
                dataset.set_objects(item, objects, Frame(width, height, None, is_normalized))
            except Rejected as problem:
                item.problem = item.problem or problem
            item.problem = next((one.problem for _, one in rows if one.problem), None)
            if ids_vary and is_linked(item.fingerprint):
                item.id = item.fields[URL_FIELD]
            elif ids_vary and item.location:
                item.id = item.location["image"] if isinstance(item.location, dict) else item.location
            yield item

    def _read_object(self, line: int, row: Item, labels: dict[Id, tuple[Id, str]]) -> LabelledObject:
        box = parse_box(self._cells(row), self.box_format or "xyxy", self.name, line)
        if (name := self._class_of(row)) is None:
            raise bad_line(self.name, line, f"has no {self.class_column}")
        return LabelledObject(*labels[name], box, describe_line(self.name, line), row.fields)
