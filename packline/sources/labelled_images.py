"""Gather what a layout has parsed, on disk. The classes and fields can be declared only once all of it is known."""

import json
import pickle
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import Any

from packline.core.errors import Reason, Rejected
from packline.core.items import Item
from packline.core.schema import FieldType, Frame, Skeletons
from packline.core.splits import parse_plain_split
from packline.sources.builder import DatasetBuilder, LabelledObject
from packline.sources.folders import Folder, FolderStructure, folder_of
from packline.sources.names import split_from
from packline.sources.shapes import Shape, join_groups
from packline.sources.skeletons import infer_flip
from packline.sources.tags import Tags
from packline.storage.scratch import open_scratch

_SCHEMA = "CREATE TABLE images (id TEXT, source TEXT, image BLOB); CREATE INDEX by_id ON images (id);"


@dataclass(slots=True)
class Labels:
    """What an annotation file says of one image."""

    frame: Frame = Frame(upright=None)  # noqa: RUF009 (a tuple)
    shapes: list[Shape] = field(default_factory=list)
    tags: list[str] | None = None  # None where nobody has said which apply
    unused_classes: list[str] = field(
        default_factory=list
    )  # those that were offered, though they may not apply
    regions: list[list[float]] = field(default_factory=list)  # boxes in which objects are not labelled
    fields: dict[str, Any] = field(default_factory=dict)
    split: str | None = None


class LabelledImages:
    def __init__(self, dataset: DatasetBuilder, database: Connection) -> None:
        self._dataset, self._database = dataset, database
        # What the tool lists, in its own order. Any other names follow, sorted.
        self.classes: list[str] = []
        self.skeletons: Skeletons = {}
        self.folders: set[Folder] = set()
        self._names, self._types, self._tags = set[str](), dict[str, str](), Tags()
        # By class: how many objects have each set of keypoints.
        self._points = defaultdict[str, Counter[frozenset[str]]](Counter)
        self._splits: set[str | None] = set()
        self._has_regions = False

    def add(self, item: Item, source: str, labels: Labels | Rejected) -> None:
        """`source` is the annotation file. A split that the item has holds if nothing else gives one."""
        try:
            if isinstance(labels, Rejected):
                raise labels
            labels.shapes = join_groups(labels.shapes)
            self._take_note(labels)
        except Rejected as problem:
            item.problem, labels = item.problem or problem, Labels()
        self.folders.add(folder_of(str(item.id)))
        self._dataset.files.use(str(item.id))
        # The table is this process's own, so nobody else's pickle is ever loaded.
        row = json.dumps(item.id), json.dumps(source), pickle.dumps((item, labels))
        self._database.execute("INSERT INTO images VALUES (?, ?, ?)", row)

    def _take_note(self, labels: Labels) -> None:
        self._tags.see(labels.tags)
        self._tags.names.update(labels.unused_classes)
        self._splits.add(labels.split)
        self._has_regions |= bool(labels.regions)
        for one in labels.shapes:
            self._names.add(one.name)
            self._types |= {kind: kind for kind in one.geometry if kind != "boxes"}
            self._types |= dict.fromkeys(
                [*one.flags, *["attributes"] * bool(one.attributes)], FieldType.OBJECT_VALUES
            )
            if "keypoints" in one.geometry:
                self._points[one.name][frozenset(one.geometry["keypoints"])] += 1

    def find_splits(self) -> dict[Folder, str | None]:
        """Return the split of each folder of images that has one."""
        named = {one for one in self._dataset.files.folders if any(map(parse_plain_split, one))}
        return {folder: place.split for folder, place in FolderStructure(self.folders | named).places.items()}

    def list_items(self) -> Iterator[Item]:
        dataset, by_folder = self._dataset, self.find_splits()
        names = dict.fromkeys([*self.classes, *sorted(self._names), *sorted(self._tags.names)])
        numbers = {name: number for number, name in enumerate(names)}
        skeletons = {name: self._describe_skeleton(name) for name in sorted(self._points)}
        has_objects = bool(self._names) or self._has_regions
        if has_objects:
            declared = {name: skeleton for name, (_, skeleton) in skeletons.items() if skeleton}
            dataset.declare_objects(dict(enumerate(names)), dict(sorted(self._types.items())), declared)
        if self._has_regions:
            dataset.declare({"ignore_regions": FieldType.REGIONS})
        self._tags.declare(dataset, numbers, may_be_classes=not has_objects)
        for item, labels in self._read_back():
            # A tool's one subset is all of the data, whatever it is called.
            subset = labels.split or "" if len(self._splits) > 1 else ""
            own = parse_plain_split(subset) or split_from(subset)
            item.split = (own != "default" and own) or by_folder.get(folder_of(str(item.id))) or item.split
            item.fields = labels.fields | self._tags.to_fields(labels.tags)
            if self._has_regions:
                item.fields = {**item.fields, "ignore_regions": labels.regions}
            if has_objects:
                objects = [
                    _make_object(one, numbers, skeletons.get(one.name, ([],))[0]) for one in labels.shapes
                ]
                dataset.set_objects(item, objects, labels.frame)
            yield item

    def _read_back(self) -> Iterator[tuple[Item, Labels]]:
        sql = "SELECT rowid, source FROM images WHERE id = ? ORDER BY rowid LIMIT 2"
        for row, key, image in self._database.execute("SELECT rowid, id, image FROM images ORDER BY rowid"):
            (item, labels), sources = pickle.loads(image), self._database.execute(sql, (key,)).fetchall()
            if len(sources) > 1 and not item.problem:
                first, second = (json.loads(source) for _, source in sources)
                fault = (
                    f"both {first} and {second} label it" if first != second else f"{first} labels it twice"
                )
                item.problem = Rejected(Reason.DUPLICATE_ID, f"{fault}: keep one")
            if row == sources[0][0]:
                yield item, labels

    def _describe_skeleton(self, name: str) -> tuple[list[str], dict[str, Any]]:
        """Return the order of a class's keypoints, and its skeleton."""
        given, seen = self.skeletons.get(name, {}), self._points[name]
        names = set().union(*seen)
        # A point that is hidden in every cat is known from the dogs, which have its other points too.
        each = [set().union(*own) for other, own in self._points.items() if other not in self.skeletons]
        related = (own for own in each if not given and any(not one.isdecimal() for one in own & names))
        others = sorted(names.union(*related), key=_sort_naturally)
        order = list(dict.fromkeys([*given.get("names", ()), *others]))
        if not given and all(map(str.isdecimal, order)) and (len(seen) > 1 or len(order) == 1):
            return order, {"flip": list(range(len(order)))}  # points of varying number have no sides
        return order, {"edges": [], **given, "names": order, "flip": infer_flip(order)}


def _sort_naturally(name: str) -> list[Any]:
    return [int(piece[:18]) if at % 2 else piece for at, piece in enumerate(re.split(r"([0-9]+)", name))]


def _make_object(shape: Shape, numbers: dict[str, int], order: Sequence[str]) -> LabelledObject:
    values = {**shape.geometry, "crowd": 0, "difficult": 0, **shape.flags, "attributes": shape.attributes}
    if "keypoints" in values:
        values["keypoints"] = [value for name in order for value in values["keypoints"].get(name, (0, 0, 0))]
    return LabelledObject(numbers[shape.name], shape.name, values["boxes"], shape.where, values)


@contextmanager
def gather_labels(dataset: DatasetBuilder) -> Iterator[LabelledImages]:
    with open_scratch(_SCHEMA) as database:
        yield LabelledImages(dataset, database)
