"""YOLO: images, each with a text file of its objects, and perhaps a YAML that names the splits and classes."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from packline.core.errors import DataError, Reason, Rejected, UsageError
from packline.core.items import FieldDeclaration, Item, ItemWarning, ListingEntry, SkippedFile, SourceWarning
from packline.core.schema import BOX_FIELDS, KEYPOINT_FIELDS, MASK_FIELDS
from packline.core.splits import held_out_sort_key, parse_plain_split
from packline.core.text import open_text
from packline.sources.file_catalog import IMAGE, FileCatalog, catalog_of
from packline.sources.layout import Layout, folder_of, is_container
from packline.sources.probe import SourceProbe
from packline.sources.tree_source import TreeSource
from packline.sources.warning_groups import unused
from packline.sources.yolo.description import Description, read_description
from packline.sources.yolo.rows import FRAME, has_polygons, looks_like_rows, read_rows
from packline.storage.scratch import packed, scratch, unpacked
from packline.storage.trees.base import File, Location, Tree, stem_of

_YAML = (".yaml", ".yml")
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_KEYS = (re.compile(rb"(?m)(?:^|\r)\W{0,3}train\s*:"), re.compile(rb"(?m)(?:^|\r)\W{0,3}(names|nc)\s*:"))
_SCHEMA = "CREATE TABLE labels (path BLOB PRIMARY KEY, text BLOB, problem TEXT) WITHOUT ROWID"


def _descriptions(glance: SourceProbe) -> list[str]:
    found = [
        path
        for path in islice(glance.paths(*_YAML), 20)
        if all(key.search(glance.head(path)) for key in _KEYS)
    ]
    return [path for path in found if posixpath.basename(path) == "data.yaml"] or found


def _label_stem(image: str) -> str:
    above, marker, below = f"/{stem_of(image)}".rpartition("/images/")
    return (f"{above}/labels/{below}" if marker else below).removeprefix("/")


class YoloSource(TreeSource):
    @staticmethod
    def recognises(path: Location) -> bool:
        if path.suffix.lower() in _YAML and path.is_file():
            return True
        glance = SourceProbe(path)
        if _descriptions(glance):
            return True
        for folder, names in list(glance.files.items()):
            parts = folder.split("/")[:-1]
            is_beside = all(
                is_container(name) or parse_plain_split(name) or name.startswith("obj_") for name in parts
            )
            texts = (folder + name for name in names if name.endswith(".txt") and name not in _NAME_FILES)
            heads = [
                glance.head(path).lstrip(b"\xef\xbb\xbf\xff\xfe")
                for path in islice(texts, 5 * ("labels" in parts or is_beside))
            ]
            rows = [
                looks_like_rows(head.decode("latin-1").replace("\r", "\n")[:2000])
                for head in heads
                if head.strip()
            ]
            if rows and 2 * sum(rows) >= len(rows):
                return True
        return False

    def root(self) -> Location:
        """A YAML that is given as the source may point to its data with `path`."""
        if self.path.suffix.lower() not in _YAML:
            return super().root()
        given = self._own_description().root
        if isinstance(self.path, Path) and given and (elsewhere := self.path.parent / given).is_dir():
            return elsewhere
        return self.path.parent

    def _own_description(self) -> Description:
        with open_text(self.path.open("rb"), self.path.name, self.settings.encoding) as text:
            return read_description(text.read(16 << 20), self.path.name)

    def list_tree(self, tree: Tree) -> Iterator[ListingEntry]:
        with catalog_of(tree) as catalog, scratch(_SCHEMA) as labels:
            try:
                dataset, folder = self._description(catalog)
            except Rejected as problem:
                raise DataError(f"The dataset can't be read: {problem.detail}.") from None
            # All are read first, since one polygon gives every object a mask.
            masks = self.settings.masks
            for file, text, fault in tree.each(
                lambda file: self._read(tree, file), catalog.of_kind(".txt", unused_only=True)
            ):
                masks = masks or (not dataset.points and has_polygons(text) and looks_like_rows(text[:2000]))
                labels.execute(
                    "INSERT INTO labels VALUES (?, ?, ?)", (packed(stem_of(file.path)), packed(text), fault)
                )
            types = BOX_FIELDS | (MASK_FIELDS if masks else {}) | (KEYPOINT_FIELDS if dataset.points else {})
            yield FieldDeclaration(
                types,
                dict((dataset.names or {}).items()),
                {"": {"flip": dataset.flip}} if dataset.flip else {},
            )
            if dataset.points and not dataset.flip:
                yield SourceWarning(
                    "The YAML has no flip_idx, so a flip leaves left and right keypoints unswapped."
                )

            highest, labelled = -1, 0
            for listed in self._listed(catalog, dataset, folder) if dataset.splits else _by_folders(catalog):
                if isinstance(listed, Item) and listed.location:
                    stems = (
                        packed(stem) for stem in (_label_stem(listed.location), stem_of(listed.location))
                    )
                    rows = (
                        labels.execute("SELECT * FROM labels WHERE path = ?", (stem,)).fetchone()
                        for stem in stems
                    )
                    stem, written, fault = next(filter(None, rows), (b"", b"", ""))
                    catalog.use(path := f"{unpacked(stem)}.txt")
                    labelled += bool(stem)
                    try:
                        if fault:
                            raise Rejected(Reason(json.loads(fault)[0]), json.loads(fault)[1])
                        listed.fields, doubts = read_rows(unpacked(written), path, dataset, masks=masks)
                        listed.frame, highest = FRAME, max([highest, *listed.fields["labels"]])
                        yield from doubts
                    except Rejected as problem:
                        listed.problem = listed.problem or problem
                yield listed
            if not labelled:
                yield SourceWarning(
                    "No image has a label file, so none has objects: labels/ should lie beside images/."
                )
            if dataset.names is None:
                yield FieldDeclaration(types, {label: str(label) for label in range(highest + 1)})
                yield SourceWarning(
                    "Nothing names the classes, so each has its number as its name: set source.classes."
                )
            for file in catalog.of_kind(".txt", unused_only=True):
                if isinstance(unused(file.path), SkippedFile) and "labels" in file.path.split("/"):
                    catalog.use(file.path)
                    yield SkippedFile(
                        file.path, "Label files have no image", "add the images, or delete the labels"
                    )
            yield from catalog.rest(
                "Images in no split are left out", "name their folder in the YAML, or move them"
            )

    def _read(self, tree: Tree, file: File) -> tuple[File, str, str]:
        try:
            return file, self.text_of(tree, file.path), ""
        except Rejected as problem:
            return file, "", json.dumps(problem.args)

    def _description(self, catalog: FileCatalog) -> tuple[Description, str]:
        """With the folder that its paths start from."""
        folder, found = "", [] if self.path.suffix.lower() in _YAML else _descriptions(SourceProbe(self.path))
        if len(found) > 1:
            raise UsageError(
                f"{found[0]} and {found[1]} both describe a dataset: give one of them as the source."
            )
        if found:
            dataset, folder = (
                read_description(self.text_of(catalog.tree, found[0]), found[0]),
                posixpath.dirname(found[0]),
            )
        else:
            dataset = self._own_description() if self.path.suffix.lower() in _YAML else Description()
        catalog.use(found[0] if found else self.path.name)
        files = (file for name in _NAME_FILES for file in catalog.named(name, posixpath.splitext(name)[1]))
        for file in files:
            catalog.use(file.path)
            if dataset.names is None:
                dataset.names = dict(
                    enumerate(map(str.strip, self.text_of(catalog.tree, file.path).strip().split("\n")))
                )
        is_unnamed = all(name == str(label) for label, name in (dataset.names or {}).items())
        if is_unnamed and isinstance(self.settings.classes, tuple):
            dataset.names = dict(enumerate(self.settings.classes))
        return dataset, folder

    def _listed(self, catalog: FileCatalog, dataset: Description, folder: str) -> Iterator[ListingEntry]:
        """An image that two splits name goes to the held-out one."""
        if "train" in dataset.splits and dataset.splits["train"] == dataset.splits.get("valid"):
            del dataset.splits["valid"]
            yield SourceWarning(
                "The YAML names the same images for train and val, so all are train: give --valid to hold some out."
            )
        for split in sorted(dataset.splits, key=held_out_sort_key):
            for entry in dataset.splits[split]:
                places = [posixpath.join(folder, one) for one in dataset.spellings(entry)]
                files = next(filter(None, (self._files_at(catalog, place) for place in places)), None)
                if files is None:
                    yield SourceWarning(f"The YAML names {entry} for {split}, and there are no images there.")
                for file in files or ():
                    if file.problem and not file.fingerprint:
                        yield Item(id=file.path, split=split, problem=file.problem)
                    elif catalog.use(file.path):
                        yield file.as_item(file.path, split, {})
                    else:
                        yield ItemWarning(
                            file.path,
                            "Images are named twice, and are packed once",
                            "a held-out split keeps them",
                        )

    def _files_at(self, catalog: FileCatalog, place: str) -> Iterable[File] | None:
        if not place.endswith(".txt"):
            start = f"{place.rstrip('/')}/".lstrip("/")
            return catalog.starting_with(start) if any(catalog.starting_with(start)) else None
        if catalog.tree.file(place).problem:
            return None
        catalog.use(place)
        return _lines_of(catalog, place, self.settings.encoding)


def _lines_of(catalog: FileCatalog, path: str, encoding: str | None) -> Iterator[File]:
    with catalog.tree.open(path) as file, open_text(file, path, encoding) as lines:
        for line in filter(None, map(str.strip, lines)):
            yield catalog.find(line.replace("\\", "/"))


def _by_folders(catalog: FileCatalog) -> Iterator[Item]:
    layout = Layout({folder_of(file.path) for file in catalog.of_kind(IMAGE)})
    for file in catalog.of_kind(IMAGE):
        if place := layout.places.get(folder_of(file.path)):
            catalog.use(file.path)
            yield file.as_item(file.path, place.split, {})
