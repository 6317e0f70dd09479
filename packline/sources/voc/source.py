"""Pascal VOC: an XML file of objects for each image, lists of the splits, and label maps."""

import json
import posixpath
import re
import sqlite3
from collections.abc import Iterator
from itertools import islice

from packline.core.errors import DataError, Reason, Rejected
from packline.core.items import FieldDeclaration, Item, ItemWarning, ListingEntry, SkippedFile
from packline.core.schema import BOX_FIELDS, FieldType, Frame
from packline.core.splits import parse_plain_split, parse_split_name
from packline.core.text import open_text
from packline.sources.file_catalog import IMAGE, FileCatalog, catalog_of
from packline.sources.layout import Layout, folder_of, is_container
from packline.sources.objects import doubt_of, object_fields
from packline.sources.probe import SourceProbe
from packline.sources.tree_source import TreeSource, add_parts
from packline.sources.voc.annotation import read_annotation
from packline.storage.scratch import packed, scratch, unpacked
from packline.storage.trees.base import File, Location, Tree, stem_of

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
    *(
        "diningtable",
        "dog",
        "horse",
        "motorbike",
        "person",
        "pottedplant",
        "sheep",
        "sofa",
        "train",
        "tvmonitor",
    ),
)


class VocSource(TreeSource):
    @staticmethod
    def recognises(path: Location) -> bool:
        glance = SourceProbe(path)
        for folder, names in list(glance.files.items()):
            parts = folder.split("/")[:-1]
            if parts[-1:] == [_MASKS] and names:
                return True
            # XML in a class's folder leaves that a class.
            if "annotations" in folder.lower().split("/") or all(
                is_container(one) or parse_plain_split(one) for one in parts
            ):
                files = islice((folder + name for name in names if name.lower().endswith(".xml")), 5)
                if any(re.search(rb"(?i)<annotation[\s>]", glance.head(file)) for file in files):
                    return True
        return False

    def list_tree(self, tree: Tree) -> Iterator[ListingEntry]:
        with catalog_of(tree) as catalog, scratch(_SCHEMA) as database:
            names: set[str] = set()
            yield from self._load_annotations(catalog, database, names)
            yield from self._load_lists(catalog, database)
            has_objects, has_lists = (
                bool(database.execute(f"SELECT 1 FROM {table}").fetchone())
                for table in ("annotations", "sets")
            )
            has_masks = any(f"/{_MASKS}/" in f"/{file.path}" for file in catalog.of_kind(IMAGE))
            ordered = _PASCAL if has_masks and names and names <= set(_PASCAL) else sorted(names)
            labels = {name: label for label, name in enumerate(ordered)}
            types = (BOX_FIELDS | {"difficult": FieldType.OBJECT_VALUES}) if has_objects else {}
            yield FieldDeclaration(
                types | ({"mask": FieldType.LABEL_MAP} if has_masks else {}), dict(enumerate(ordered))
            )

            layout = Layout({folder_of(file.path) for file in _photos(catalog)})
            for file in _photos(catalog):
                listed = database.execute(
                    "SELECT split FROM sets WHERE image = ?", (packed(file.path),)
                ).fetchone()
                place = listed if has_lists else layout.places.get(folder_of(file.path))
                if not place:
                    continue
                catalog.use(file.path)
                item = file.as_item(file.path, place[0], {})
                if has_objects:
                    yield from self._add_objects(item, database, labels)
                if has_masks:
                    yield from _add_mask(item, catalog)
                yield item
            for file in catalog.of_kind(IMAGE, unused_only=True):
                if _NO_PHOTO.search(file.path) and catalog.use(file.path):
                    yield SkippedFile(
                        file.path,
                        "Label maps of objects, or of no image, are not read",
                        "source.parts reads any",
                    )
            yield from catalog.rest(
                "Images in no split are left out", "add them to a list in ImageSets, or to a split's folder"
            )

    def _load_annotations(
        self, catalog: FileCatalog, database: sqlite3.Connection, names: set[str]
    ) -> Iterator[ListingEntry]:
        def read(file: File) -> tuple[File, str, str]:
            try:
                data = (self.text_of if self.settings.encoding else self.small_file)(catalog.tree, file.path)
                return file, json.dumps(list(vars(read_annotation(data, file.path)).values())), ""
            except Rejected as problem:
                return file, json.dumps(["", 0, 0, []]), json.dumps(problem.args)

        for file, found, problem in catalog.tree.each(read, catalog.of_kind(".xml")):
            file_name, _, _, objects = json.loads(found)
            images = _images_for(catalog, stem_of(file.path)) or _images_for(
                catalog, file_name.replace("\\", "/")
            )
            catalog.use(file.path)
            row = (packed(file.path), found, problem)
            if (
                len(images) == 1
                and database.execute(
                    "INSERT OR IGNORE INTO annotations VALUES (?, ?, ?, ?)", (packed(images[0].path), *row)
                ).rowcount
            ):
                names.update(name for _, name, _, _ in objects)
            else:
                yield SkippedFile(
                    file.path, "XML files have no image of their own", "name each as its image is named"
                )

    def _load_lists(self, catalog: FileCatalog, database: sqlite3.Connection) -> Iterator[ListingEntry]:
        lists = []
        for file in catalog.of_kind(".txt"):
            if not (named := _LIST.fullmatch(file.path)):
                continue
            task, name = (
                (named["task"] or "").lower(),
                parse_split_name(named["name"]) or named["name"].lower(),
            )
            # Lists for one class, or for another task, only repeat the others.
            if name.rpartition("_")[2] in (*_LISTS, "val"):
                catalog.use(file.path)
            if task in _TASKS and name in _LISTS:
                lists.append((_TASKS.index(task), _LISTS.index(name), file.path, named["root"]))
        for task_number, list_number, path, root in sorted(lists):
            split, is_whole = _LISTS[min(list_number, 2)], list_number > 2
            for number, name in self._names_in(catalog.tree, path):
                images = _images_for(catalog, f"{root}JPEGImages/{name}") or _images_for(
                    catalog, name.split()[0]
                )
                if len(images) != 1:
                    if not is_whole or not any(one[1] <= 2 for one in lists):
                        fault = Rejected(
                            Reason.MISSING, f"line {number} of {path} names no image, or several"
                        )
                        yield Item(id=root + name, split=split, problem=fault)
                    continue
                key = packed(images[0].path)
                database.execute(
                    "INSERT OR IGNORE INTO sets VALUES (?, ?, ?)", (key, split, _TASKS[task_number])
                )
                kept, task = database.execute(
                    "SELECT split, task FROM sets WHERE image = ?", (key,)
                ).fetchone()
                if kept != split and task == _TASKS[task_number] and not is_whole:
                    yield ItemWarning(
                        f"line {number} of {path}",
                        "Images are in two splits' lists",
                        "the held-out one keeps them",
                    )

    def _names_in(self, tree: Tree, path: str) -> Iterator[tuple[int, str]]:
        try:
            with tree.open(path) as file, open_text(file, path, self.settings.encoding) as lines:
                yield from ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip())
        except Rejected as problem:
            raise DataError(f"The splits can't be read: {problem.detail}.") from None

    def _add_objects(
        self, item: Item, database: sqlite3.Connection, labels: dict[str, int]
    ) -> Iterator[ItemWarning]:
        row = database.execute(
            "SELECT * FROM annotations WHERE image = ?", (packed(item.location),)
        ).fetchone()
        if row is None:
            yield ItemWarning(
                item.location,
                "Images have no XML file, and are packed with no objects",
                "add any that are lost",
            )
        _, path, found, problem = row or (b"", b"", '["", 0, 0, []]', "")
        _, width, height, objects = json.loads(found)
        if problem:
            item.problem = item.problem or Rejected(Reason(json.loads(problem)[0]), json.loads(problem)[1])
        lines, names, boxes, difficult = ([one[at] for one in objects] for at in range(4))
        item.frame = frame = Frame(width, height, self.settings.upright_boxes)
        item.fields = object_fields(boxes, [labels[name] for name in names], names, difficult=difficult)
        where = (f"line {line} of {unpacked(path)}" for line in lines)
        yield from filter(
            None, (doubt_of(box, frame, place) for box, place in zip(boxes, where, strict=True))
        )


def _photos(catalog: FileCatalog) -> Iterator[File]:
    return (file for file in catalog.of_kind(IMAGE) if not _NO_PHOTO.search(file.path))


def _shared_folders(one: str, other: str) -> int:
    return len(set(one.split("/")[:-1]) & set(other.split("/")[:-1]))


def _nearest(files: list[File], path: str) -> list[File]:
    """Of files with one name, those that have the most folders in common with the path."""
    shared = [_shared_folders(file.path, path) for file in files]
    return [file for file, count in zip(files, shared, strict=True) if count == max(shared)]


def _images_for(catalog: FileCatalog, path: str) -> list[File]:
    named = catalog.named(posixpath.basename(path)) if path else []
    return _nearest([file for file in named if not _NO_PHOTO.search(file.path)], path)


def _add_mask(item: Item, catalog: FileCatalog) -> Iterator[ItemWarning]:
    root = item.location.rpartition("JPEGImages/")[0]
    named = catalog.named(posixpath.basename(stem_of(item.location)))
    masks = _nearest([file for file in named if f"/{root}{_MASKS}/" in f"/{file.path}"], item.location)
    if len(masks) == 1:
        catalog.use(masks[0].path)
        add_parts(item, {"mask": masks[0]})
    else:
        yield ItemWarning(
            item.location, f"Images have no label map in {_MASKS}", "they are packed without a mask"
        )
