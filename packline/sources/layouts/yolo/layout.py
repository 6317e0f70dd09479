"""YOLO: images, each with a text file of its objects, and perhaps a YAML that names the splits and classes."""

import json
import os
import posixpath
import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import Item, ListingEntry, SkippedFile
from packline.core.splits import display_sort_key, held_out_sort_key, parse_plain_split
from packline.core.text import open_text
from packline.sources.base import Confidence, Layout, Match, ObjectOptions
from packline.sources.builder import DatasetBuilder
from packline.sources.folders import is_container
from packline.sources.layouts.yolo.class_files import NAME_FILES, ClassFiles
from packline.sources.layouts.yolo.description import Description, read_darknet_data, read_description
from packline.sources.layouts.yolo.rows import FRAME, count_shapes, looks_like_rows
from packline.sources.probe import SourceProbe
from packline.sources.unused_files import describe_unused
from packline.storage.paths import is_within
from packline.storage.scratch import from_blob, open_scratch, to_blob
from packline.storage.trees.base import File, Location, stem_of

_YAML, _DARKNET = (".yaml", ".yml"), ".data"
_DESCRIPTIONS = (*_YAML, _DARKNET)
_KEYS = (
    re.compile(rb"(?m)(?:^|\r)\W{0,3}train\s*[:=]"),
    re.compile(rb"(?m)(?:^|\r)\W{0,3}(names|nc)\s*[:=]"),
)
_SCHEMA = """
    CREATE TABLE labels (stem BLOB PRIMARY KEY, loose_stem BLOB, path BLOB, text BLOB, problem TEXT);
    CREATE INDEX by_loose_stem ON labels (loose_stem);
"""


def _find_descriptions(probe: SourceProbe, suffixes: tuple[str, ...] = _DESCRIPTIONS) -> list[str]:
    found = [
        path
        for path in islice(probe.paths(*suffixes), 20)
        if all(key.search(probe.head(path)) for key in _KEYS)
    ]
    found = [path for path in found if not path.endswith(_DARKNET)] or found
    return [path for path in found if posixpath.basename(path) == "data.yaml"] or found


def _parse_description(text: str, name: str) -> Description:
    return read_darknet_data(text) if name.lower().endswith(_DARKNET) else read_description(text, name)


def _label_stem(image: str) -> str:
    above, marker, below = f"/{stem_of(image)}".rpartition("/images/")
    return (f"{above}/labels/{below}" if marker else below).removeprefix("/")


class YoloLayout(Layout):
    Options = ObjectOptions
    takes_a_file = False  # except its YAML

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        if probe.path.suffix.lower() in _DESCRIPTIONS and not probe.is_tree:
            return Match(Confidence.FILE_NAMES, "its name says so")
        # What packline wrote in this layout is read through its index.
        if not probe.is_output and (found := _find_descriptions(probe)):
            return Match(Confidence.DESCRIPTION, f"it has {found[0]}")
        for folder, names in list(probe.files.items()):
            parts = folder.split("/")[:-1]
            is_beside = any(name.lower() in NAME_FILES for name in names) or all(
                is_container(name) or parse_plain_split(name) or name.startswith("obj_") for name in parts
            )
            texts = (
                folder + name for name in names if name.endswith(".txt") and name.lower() not in NAME_FILES
            )
            heads = [
                probe.head(path).lstrip(b"\xef\xbb\xbf\xff\xfe")
                for path in islice(texts, 5 * ("labels" in parts or is_beside))
            ]
            rows = [
                looks_like_rows(head.decode("latin-1").replace("\r", "\n")) for head in heads if head.strip()
            ]
            if rows and 2 * sum(rows) >= len(rows):
                return Match(
                    Confidence.CONTENT, f"it has text files of boxes in {folder or 'its top folder'}"
                )
        return None

    def root(self) -> Location:
        """A YAML that is given as the source may point to its data with `path`."""
        if self.path.suffix.lower() not in _DESCRIPTIONS or self.path.is_dir():
            return super().root()
        given = self._read_own_description().root
        if isinstance(self.path, Path) and given and (elsewhere := self.path.parent / given).is_dir():
            return elsewhere
        return self.path.parent

    def _read_own_description(self) -> Description:
        with open_text(self.path.open("rb"), self.path.name, self.settings.encoding) as text:
            return _parse_description(text.read(16 << 20), self.path.name)

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        files, (description, folder) = dataset.files, self._read_description(dataset)
        self._check_paths(description, folder)
        classes = ClassFiles(dataset, description)
        with open_scratch(_SCHEMA) as labels:
            shapes = _load_labels(dataset, labels, description)
            shapes = ["masks"] * bool(
                self.options.masks or shapes in (["polygons"], ["rotated_boxes"])
            ) + shapes
            types, flip = {name: name for name in shapes}, description.flip
            dataset.declare_objects(description.names or {}, types, {"": {"flip": flip}} if flip else {})
            highest, labelled = -1, 0
            by_folders = dataset.split_by_folders(files.of_kind)
            for item in (
                _split_as_described(dataset, description, folder) if description.splits else by_folders
            ):
                if item.location:
                    labelled += _add_objects(dataset, item, labels, classes)
                    highest = max([highest, *item.fields.get("labels", ())])
                yield item
        if not labelled:
            dataset.refuse_unread_labels(
                "No image has a label file, so none has objects.", "labels/ should lie beside images/."
            )
        if description.names is None:
            dataset.declare({}, {label: str(label) for label in range(highest + 1)})
            dataset.warn_of_source(
                "Nothing names the classes, so each has its number as its name: set source.classes."
            )
        for file in files.of_kind(".txt", unused_only=True):
            if isinstance(describe_unused(file.path), SkippedFile) and "labels" in file.path.split("/"):
                files.use(file.path)
                yield SkippedFile(
                    file.path, "Label files have no image", "add the images, or delete the labels"
                )
        yield from files.list_unused(
            "Images in no split are left out", "name their folder in the YAML, or move them"
        )

    def _check_paths(self, description: Description, folder: str) -> None:
        """A folder outside the source is what the trainer would read, and one of its name inside is not."""
        if not (isinstance(root := self.root(), Path) and root.is_dir() and self.settings.is_current):
            return
        start = root if self.root() != self.path else root / folder
        for split, entry in ((split, one) for split, own in description.splits.items() for one in own):
            path = Path(os.path.abspath(start / entry))
            if os.path.exists(path) and not is_within(str(path), str(root)) and not path.is_relative_to(root):
                raise UsageError(
                    f"The YAML names {entry} for {split}, which lies outside {root}: link it into that folder and "
                    "name it there, or set `path` in the YAML to a folder that holds all splits, and give the YAML."
                )

    def _read_description(self, dataset: DatasetBuilder) -> tuple[Description, str]:
        """Also return the folder that its paths start from."""
        is_given, suffixes = self.root() != self.path, _DESCRIPTIONS if self.settings.is_current else _YAML
        files, found = dataset.files, [] if is_given else _find_descriptions(SourceProbe(self.path), suffixes)
        if len(found) > 1:
            raise UsageError(
                f"{found[0]} and {found[1]} both describe a dataset: give one of them as the source."
            )
        if found:
            description = _parse_description(dataset.read_text(found[0]), found[0])
        else:
            description = self._read_own_description() if is_given else Description()
        files.use(found[0] if found else self.path.name)
        return description, posixpath.dirname(found[0]) if found else ""


def _load_labels(dataset: DatasetBuilder, labels: sqlite3.Connection, description: Description) -> list[str]:
    """Read all label files first, since one polygon gives every record that field. Returns the shapes found."""

    def read(file: File) -> tuple[File, str, str]:
        try:
            return file, dataset.read_text(file.path), ""
        except Rejected as problem:
            return file, "", json.dumps(problem.args)

    shapes = Counter[str]()
    for file, text, fault in dataset.tree.each(read, dataset.files.of_kind(".txt", unused_only=True)):
        if (own := count_shapes(text)) and not shapes["polygon"] and looks_like_rows(text):
            shapes += own
        labels.execute(
            "INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?, ?)",
            (to_blob(stem := stem_of(file.path)), _loosen(stem), to_blob(file.path), to_blob(text), fault),
        )
    if description.points or not shapes:
        return ["keypoints"] * bool(description.points)
    return [
        "polygons" if shapes["polygon"] or shapes["four corners"] > shapes["rectangle"] else "rotated_boxes"
    ]


def _add_objects(
    dataset: DatasetBuilder, item: Item, labels: sqlite3.Connection, classes: ClassFiles
) -> bool:
    """Returns whether the image has a label file."""
    stems = _label_stem(item.location), stem_of(item.location)
    rows = (
        labels.execute(f"SELECT path, text, problem FROM labels WHERE {column} = ?", (key(stem),)).fetchone()
        for column, key in (("stem", to_blob), ("loose_stem", _loosen))
        for stem in stems
    )
    found, text, fault = next(filter(None, rows), (b"", b"", ""))
    dataset.files.use(path := from_blob(found))
    try:
        if fault:
            raise Rejected(Reason(json.loads(fault)[0]), json.loads(fault)[1])
        dataset.set_objects(item, classes.read_objects(from_blob(text), path), FRAME)
    except Rejected as problem:
        item.problem = item.problem or problem
    return bool(found)


def _loosen(stem: str) -> bytes:
    """Tools and downloads percent-encode a name, or compose its accents otherwise."""
    return to_blob(unicodedata.normalize("NFC", unquote(stem)))


def _find_places(dataset: DatasetBuilder, description: Description, folder: str) -> dict[str, str]:
    """Find the folder or the list that each of the YAML's entries means."""
    places: dict[str, str] = {}
    for split, entry in (
        (name, one)
        for name in sorted(description.splits, key=display_sort_key)
        for one in description.splits[name]
    ):
        spellings = [posixpath.join(folder, one) for one in description.spellings(entry, split)]
        # A shortened path that leads to another split's images has only the same name as the folder that was meant.
        taken = [f"{place}/".lstrip("/") for other, place in places.items() if other != entry]
        for place in spellings:
            is_guess = place != posixpath.normpath(posixpath.join(folder, entry)) and entry not in (".", "./")
            is_taken = is_guess and any(one.startswith(f"{place}/".lstrip("/")) for one in taken)
            if not is_taken and _has_files(dataset, place):
                places[entry] = place
                break
    return places


def _split_as_described(dataset: DatasetBuilder, description: Description, folder: str) -> Iterator[Item]:
    """An image that two splits name goes to the held-out one."""
    splits = description.splits
    if "train" in splits and splits["train"] == splits.get("valid"):
        del splits["valid"]
        dataset.warn_of_source(
            "The YAML names the same images for train and val, so all are train: give --valid to hold some out."
        )
    places = _find_places(dataset, description, folder)
    for split, entry in (
        (name, one) for name in sorted(splits, key=held_out_sort_key) for one in splits[name]
    ):
        if entry not in places:
            dataset.warn_of_source(f"The YAML names {entry} for {split}, and there are no images there.")
        for file in _list_files(dataset, places[entry]) if entry in places else ():
            if file.problem and not file.fingerprint:
                yield Item(id=file.path, split=split, problem=file.problem)
            elif dataset.files.use(file.path):
                yield file.as_item(file.path, split, {})
            else:
                dataset.warn(
                    file.path, "Images are named twice, and are packed once", "a held-out split keeps them"
                )


def _has_files(dataset: DatasetBuilder, place: str) -> bool:
    return (
        not dataset.tree.file(place).problem if place.endswith(".txt") else any(_list_files(dataset, place))
    )


def _list_files(dataset: DatasetBuilder, place: str) -> Iterable[File]:
    """`place` is a folder, or a text file that lists images."""
    if not place.endswith(".txt"):
        return dataset.files.starting_with(f"{place.rstrip('/')}/".lstrip("/"))
    dataset.files.use(place)
    return (dataset.files.find(line.replace("\\", "/")) for _, line in dataset.read_lines(place))
