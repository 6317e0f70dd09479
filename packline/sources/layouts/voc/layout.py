"""Pascal VOC: an XML file of objects for each image, lists of the splits, and label maps."""

import json
import posixpath
import re
import sqlite3
from collections.abc import Iterator
from itertools import islice
from typing import Any

from packline.core.errors import Reason, Rejected
from packline.core.items import Item, ListingEntry, SkippedFile
from packline.core.schema import FieldType, Frame
from packline.core.splits import parse_plain_split, parse_split_name
from packline.sources.base import Confidence, Layout, Match, ObjectOptions
from packline.sources.builder import DatasetBuilder, LabelledObject
from packline.sources.catalog import FileCatalog
from packline.sources.folders import is_container
from packline.sources.layouts.voc.annotation import read_annotation
from packline.sources.parts.joining import add_parts
from packline.sources.probe import SourceProbe
from packline.storage.scratch import from_blob, open_scratch, to_blob
from packline.storage.trees.base import File, stem_of

_SCHEMA = """
    CREATE TABLE annotations (image BLOB PRIMARY KEY, path BLOB, found TEXT, problem TEXT) WITHOUT ROWID;
    CREATE TABLE sets (image BLOB PRIMARY KEY, split TEXT, task TEXT) WITHOUT ROWID;
"""
_MASKS = "SegmentationClass"
_NO_PHOTO = re.compile(r"(^|/)Segmentation(Class|Object)\w*/")
_LIST = re.compile(r"(?i)(?P<root>.*?)ImageSets/(?:(?P<task>\w+)/)?(?P<name>[^/]+)\.txt")
# Where an image is in several lists, the first keeps it. So trainval adds only what train and val lack.
_TASKS, _LISTS = ("main", "", "segmentation"), ("test", "valid", "train", "trainval", "default")
# The numbers of Pascal's own label maps.
_PASCAL = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train"),
    "tvmonitor",
)


class VocLayout(Layout):
    class Options(ObjectOptions):
        label_maps: bool = True

    takes_a_file = False

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        for folder, names in list(probe.files.items()):
            parts = folder.split("/")[:-1]
            if parts[-1:] == [_MASKS] and names:
                return Match(Confidence.CONTENT, f"it has {folder}")
            # XML files in class folders leave those classes.
            if "annotations" in map(str.lower, parts) or all(
                is_container(one) or parse_plain_split(one) for one in parts
            ):
                for path in islice((folder + name for name in names if name.lower().endswith(".xml")), 5):
                    if re.search(rb"(?i)<annotation[\s>]", probe.head(path)):
                        return Match(Confidence.CONTENT, f"it has annotations in XML, such as {path}")
        return None

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        files = dataset.files
        with open_scratch(_SCHEMA) as database:
            names: set[str] = set()
            yield from _load_annotations(dataset, database, names)
            has_masks = any(f"/{_MASKS}/" in f"/{file.path}" for file in files.of_kind())
            has_masks &= self.options.label_maps
            yield from _load_lists(dataset, database, masks_first=has_masks and self.settings.is_current)
            has_objects, has_lists = (
                bool(database.execute(f"SELECT 1 FROM {table}").fetchone())
                for table in ("annotations", "sets")
            )
            ordered = _PASCAL if has_masks and names and names <= set(_PASCAL) else sorted(names)
            labels = {name: label for label, name in enumerate(ordered)}
            masks = {"masks": FieldType.MASKS} if self.options.masks and self.settings.polygons else {}
            if has_objects:
                dataset.declare_objects(
                    dict(enumerate(ordered)), {"difficult": FieldType.OBJECT_VALUES} | masks
                )
            if has_masks:
                dataset.declare({"mask": FieldType.LABEL_MAP})
            by_folders = dataset.split_by_folders(lambda: _list_photos(files))
            for item in _split_by_lists(files, database) if has_lists else by_folders:
                if has_objects:
                    _add_objects(dataset, item, database, labels)
                if has_masks:
                    _add_mask(dataset, item)
                yield item
        for file in files.of_kind(unused_only=True):
            if _NO_PHOTO.search(file.path) and files.use(file.path):
                why = "Label maps of objects, or of no image, are not read"
                yield SkippedFile(file.path, why, "source.parts reads any")
        yield from files.list_unused(
            "Images in no split are left out", "add them to a list in ImageSets, or to a split's folder"
        )


def _load_annotations(
    dataset: DatasetBuilder, database: sqlite3.Connection, names: set[str]
) -> Iterator[SkippedFile]:
    def read(file: File) -> tuple[File, list[Any], str]:
        try:
            data = (dataset.read_text if dataset.settings.encoding else dataset.read_bytes)(file.path)
            return file, list(vars(read_annotation(data, file.path)).values()), ""
        except Rejected as problem:
            return file, ["", 0, 0, []], json.dumps(problem.args)

    files, sql = dataset.files, "INSERT OR IGNORE INTO annotations VALUES (?, ?, ?, ?)"
    for file, (file_name, *found), problem in dataset.tree.each(read, files.of_kind(".xml")):
        images = _find_images(files, stem_of(file.path)) or _find_images(files, file_name.replace("\\", "/"))
        files.use(file.path)
        row = to_blob(file.path), json.dumps(found), problem
        if len(images) == 1 and database.execute(sql, (to_blob(images[0].path), *row)).rowcount:
            names.update(name for _, name, _, _ in found[-1])
        else:
            yield SkippedFile(
                file.path, "XML files have no image of their own", "name each as its image is named"
            )


def _load_lists(
    dataset: DatasetBuilder, database: sqlite3.Connection, *, masks_first: bool
) -> Iterator[Item]:
    """Yield an item to reject for each name that has no image."""
    files, lists, tasks = dataset.files, [], (_TASKS[-1], *_TASKS[:-1]) if masks_first else _TASKS
    for named in filter(None, (_LIST.fullmatch(file.path) for file in files.of_kind(".txt"))):
        task, name = (named["task"] or "").lower(), parse_split_name(named["name"]) or named["name"].lower()
        # Lists for one class, or for another task, only repeat the others.
        if name.rpartition("_")[2] in (*_LISTS, "val"):
            files.use(named[0])
        if task in _TASKS and name in _LISTS:
            lists.append((tasks.index(task), _LISTS.index(name), named[0], named["root"]))
    for task_number, list_number, path, root in sorted(lists):
        split, is_whole = _LISTS[min(list_number, 2)], list_number > 2
        for number, name in dataset.read_lines(path):
            images = _find_images(files, f"{root}JPEGImages/{name}") or _find_images(files, name.split()[0])
            if len(images) != 1:
                if not is_whole or not any(one[1] <= 2 for one in lists):
                    fault = Rejected(Reason.MISSING, f"line {number} of {path} names no image, or several")
                    yield Item(id=root + name, split=split, problem=fault)
                continue
            key = to_blob(images[0].path)
            database.execute("INSERT OR IGNORE INTO sets VALUES (?, ?, ?)", (key, split, tasks[task_number]))
            kept, task = database.execute("SELECT split, task FROM sets WHERE image = ?", (key,)).fetchone()
            if kept != split and task == tasks[task_number] and not is_whole:
                dataset.warn(
                    f"line {number} of {path}",
                    "Images are in two splits' lists",
                    "the held-out one keeps them",
                )


def _split_by_lists(files: FileCatalog, database: sqlite3.Connection) -> Iterator[Item]:
    for file in _list_photos(files):
        for (split,) in database.execute("SELECT split FROM sets WHERE image = ?", (to_blob(file.path),)):
            files.use(file.path)
            yield file.as_item(file.path, split, {})


def _add_objects(
    dataset: DatasetBuilder, item: Item, database: sqlite3.Connection, labels: dict[str, int]
) -> None:
    row = database.execute("SELECT * FROM annotations WHERE image = ?", (to_blob(item.location),)).fetchone()
    if row is None:
        dataset.warn(
            item.location, "Images have no XML file, and are packed with no objects", "add any that are lost"
        )
    _, path, found, problem = row or (b"", b"", "[0, 0, []]", "")
    width, height, listed = json.loads(found)
    if problem:
        item.problem = item.problem or Rejected(Reason(json.loads(problem)[0]), json.loads(problem)[1])
    objects = [
        LabelledObject(labels[name], name, box, f"line {line} of {from_blob(path)}", {"difficult": difficult})
        for line, name, box, difficult in listed
    ]
    dataset.set_objects(item, objects, Frame(width, height, None))


def _list_photos(files: FileCatalog) -> Iterator[File]:
    return (file for file in files.of_kind() if not _NO_PHOTO.search(file.path))


def _shared_folders(one: str, other: str) -> int:
    return len(set(one.split("/")[:-1]) & set(other.split("/")[:-1]))


def _nearest(files: list[File], path: str) -> list[File]:
    """Of files with one name, those that have the most folders in common with the path."""
    shared = [_shared_folders(file.path, path) for file in files]
    return [file for file, count in zip(files, shared, strict=True) if count == max(shared)]


def _find_images(catalog: FileCatalog, path: str) -> list[File]:
    named = catalog.named(posixpath.basename(path)) if path else []
    return _nearest([file for file in named if not _NO_PHOTO.search(file.path)], path)


def _add_mask(dataset: DatasetBuilder, item: Item) -> None:
    catalog, root = dataset.files, item.location.rpartition("JPEGImages/")[0]
    named = catalog.named(posixpath.basename(stem_of(item.location)))
    masks = _nearest([file for file in named if f"/{root}{_MASKS}/" in f"/{file.path}"], item.location)
    if len(masks) == 1:
        catalog.use(masks[0].path)
        add_parts(item, {"mask": masks[0]})
    else:
        dataset.warn(item.location, f"Images have no label map in {_MASKS}", "they are packed without a mask")
