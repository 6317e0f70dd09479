"""One COCO annotation file, joined on disk with its images."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from packline.core.errors import DataError, Reason, Rejected, UsageError
from packline.core.items import IgnoredFiles, Item, ItemWarning, ListingEntry, SkippedFile
from packline.core.schema import Frame
from packline.core.text import open_text
from packline.sources.builder import DatasetBuilder
from packline.sources.catalog import open_catalog
from packline.sources.layouts.coco.files import KEYPOINTS, PANOPTIC, Annotations, CocoFiles, Place
from packline.sources.layouts.coco.image_labels import SCHEMA as LABELS_SCHEMA
from packline.sources.layouts.coco.image_labels import ImageLabels, is_image_label
from packline.sources.layouts.coco.objects import SCHEMA as OBJECTS_SCHEMA
from packline.sources.layouts.coco.objects import CocoOptions, Objects, as_number, parse_annotation
from packline.sources.layouts.coco.panoptic import is_panoptic, list_segments
from packline.sources.names import id_from_json, id_from_text
from packline.sources.unused_files import list_unused
from packline.storage.scratch import from_blob, to_blob
from packline.storage.trees.base import File, find

if TYPE_CHECKING:
    from packline.sources.json_sections import JsonSections

SCHEMA = f"""
    CREATE TABLE images (id BLOB, is_text INTEGER, name BLOB, width REAL, height REAL);
    CREATE TABLE captions (image BLOB, caption BLOB);
    CREATE TABLE listed (path BLOB PRIMARY KEY) WITHOUT ROWID;
    {OBJECTS_SCHEMA}
    {LABELS_SCHEMA}
"""
# Tells the id "7" from 7, in a file that has images with both. In any other they are the same.
_AS_TEXT = b"\0"
_TOOLS = re.compile(rb'Label Studio|[Rr]oboflow|"occluded"|"flickr_url": ?"",\s*"coco_url": ?""')


def _id_key(entry: Any, key: str) -> bytes | None:
    id = id_from_json(entry.get(key)) if isinstance(entry, dict) else None
    return None if id is None else to_blob(str(id))


def _image_row(image: Any) -> tuple[bytes | None, bool, bytes | None, float, float]:
    name = image.get("file_name") if isinstance(image, dict) else None
    if not (name and isinstance(name, str)):
        return _id_key(image, "id"), False, None, 0, 0
    width, height = (
        edge if type(edge := as_number(image.get(key))) in (int, float) and 0 < edge < 1e9 else 0
        for key in ("width", "height")
    )
    path = to_blob(name.replace("\\", "/").removeprefix("./"))
    return _id_key(image, "id"), isinstance(image.get("id"), str), path, width, height


class AnnotationFile:
    def __init__(
        self,
        layout: CocoFiles,
        file: Annotations,
        database: sqlite3.Connection,
        dataset: DatasetBuilder,
        options: CocoOptions,
    ) -> None:
        self._dataset, self._options, self._settings = dataset, options, dataset.settings
        self._objects: Objects | None = None
        self._image_labels: ImageLabels | None = None
        self._layout = layout
        self._file = file
        self._database = database
        self._clashing: set[bytes] = set()
        self._searches = False
        self._opened: dict[Place, JsonSections] = {}
        self.files_read = {file.place}

    def find_images(self) -> Place | None:
        """Load the list of images, and pick the folder that holds them."""
        rows = map(_image_row, self._entries("images"))
        if not self._database.executemany("INSERT INTO images VALUES (?, ?, ?, ?, ?)", rows).rowcount:
            if self._layout.is_single_file:
                raise UsageError(f'{self._file.name} lists no "images": give a COCO annotation file.')
            return next(self._layout.image_folders(self._file), None)
        query = "SELECT name FROM images WHERE name NOT NULL LIMIT 100"
        names = [from_blob(name) for (name,) in self._database.execute(query)]
        if not names:
            raise DataError(f'The images in {self._file.name} have no "file_name": add it to each.')
        named = list(self._layout.image_folders(self._file))
        for place in (*named, *self._layout.other_folders(self._file)):
            tree = self._layout.tree(place.archive)
            if any(find(tree, place.path + name).fingerprint for name in names):
                return place
        # The paths may lead into the folders of the tool that wrote them.
        if any("/" in name for name in names) or not (named or self._file.folder):
            root = self._layout.search_root()
            with open_catalog(self._layout.tree(root.archive), root.path) as catalog:
                self._searches = any(catalog.closest(name) for name in names)
            if self._searches:
                return root
        return named[0] if named else None

    def list_items(self, folder: Place) -> Iterator[ListingEntry]:
        clashes = "SELECT id FROM images WHERE id NOT NULL GROUP BY id HAVING count(DISTINCT is_text) > 1"
        self._clashing = {key for (key,) in self._database.execute(clashes)}
        self._database.executemany(
            "UPDATE images SET id = ? WHERE id = ? AND is_text",
            ((key + _AS_TEXT, key) for key in self._clashing),
        )
        settings, kind = self._options, self._file.kind
        # A folder with no captions has nothing but its objects, and nor has a file of keypoints.
        is_export = kind != "captions" and not self._layout.is_single_file
        has_points = settings.keypoints or (kind == KEYPOINTS and settings.keypoints is None)
        reads_all = settings.instances is None and self._settings.is_current
        if kind == "captions":
            is_there = (
                reads_all
                and not self._layout.is_single_file
                and bool(self._layout.find_sibling(self._file, "instances"))
            )
        else:
            is_there = (is_export or reads_all) and self._has_boxes()
        reads_objects = settings.instances or settings.masks or has_points or is_there
        panoptic = self._find_panoptic()
        if kind != "captions" and not panoptic and not self._has_boxes():
            self._load_image_labels()
        if kind in ("captions", None):
            yield from self._load_captions()
        if panoptic:
            self._load_segments(panoptic)
        elif reads_objects:
            yield from self._load_objects(
                keypoints=has_points
                or (None if (is_export or reads_all) and settings.keypoints is None else False)
            )
        elif kind != "captions" and self._has_boxes():
            yield ItemWarning(
                self._file.name,
                "The instances of COCO are not read",
                "set source.instances to true to pack them",
            )
        self._opened.clear()
        self._database.executescript("""
            CREATE INDEX by_image ON captions (image);
            CREATE INDEX by_id ON images (id);
        """)
        with ExitStack() as stack:
            tree = self._layout.tree(folder.archive)
            catalog = stack.enter_context(open_catalog(tree, folder.path)) if self._searches else None
            yield from self._items(
                folder, catalog.find if catalog else lambda name: find(tree, folder.path + name)
            )
        orphans = """SELECT image FROM (SELECT image FROM captions UNION SELECT image FROM objects)
            WHERE image NOT NULL AND image NOT IN (SELECT id FROM images WHERE id NOT NULL)"""
        for (key,) in self._database.execute(f"{orphans} ORDER BY image"):
            detail = f"{self._file.name} does not list this image, which has annotations"
            problem = Rejected(Reason.MISSING, detail)
            yield Item(id=id_from_text(from_blob(key)), split=self._file.split, problem=problem)
        # A folder above the source's own may hold anything, so it is not walked.
        if folder.path != "../":
            yield from self._unlisted(folder)

    def _entries(
        self, section: str, file: Annotations | None = None, parse: Callable[[Any], Any] | None = None
    ) -> Iterator[Any]:
        from packline.sources.json_sections import JsonSections  # detecting a layout needs no NumPy

        place, name = (file or self._file).place, (file or self._file).name
        if place not in self._opened:
            try:
                with (
                    self._layout.tree(place.archive).open(place.path) as raw,
                    open_text(raw, name, self._settings.encoding) as text,
                ):
                    self._opened[place] = JsonSections(text, name)
            except Rejected as problem:
                raise DataError(f"The annotations can't be read: {problem.detail}.") from None
        return self._opened[place].list_entries(section, parse)

    def _has_boxes(self) -> bool:
        return any(
            isinstance(entry, dict) and "bbox" in entry and not is_image_label(entry)
            for entry in self._entries("annotations")
        )

    def _find_panoptic(self) -> Annotations | None:
        file, is_wanted = self._file, self._options.panoptic
        if is_wanted is False or not (is_wanted or self._settings.is_current):
            return None
        if file.kind in (None, PANOPTIC) and is_panoptic(next(self._entries("annotations"), None)):
            return file
        is_all_there_is = (
            file.kind == "captions"
            and not self._layout.is_single_file
            and self._options.instances is None
            and not self._layout.find_sibling(file, "instances")
        )
        found = (
            self._layout.find_sibling(file, PANOPTIC)
            if file.kind and (is_wanted or is_all_there_is)
            else None
        )
        if is_wanted and not found:
            raise UsageError(
                f"source.panoptic needs a panoptic file for {file.name}: download it, or leave the key out."
            )
        return found

    def _load_segments(self, file: Annotations) -> None:
        folder = self._layout.find_segment_folder(file)
        self.files_read |= {file.place, folder}

        def read(name: str) -> bytes:
            self._database.execute("INSERT OR IGNORE INTO listed VALUES (?)", (to_blob(folder.path + name),))
            return self._layout.tree(folder.archive).read(folder.path + name, self._settings.max_bytes)

        segments = (
            (self._image_key(entry), segment)
            for number, entry in enumerate(self._entries("annotations", file), 1)
            for segment in list_segments(entry, read, f"annotation {number} of {file.name}")
        )
        self._objects = Objects(
            self._dataset, self._database, file.name, masks=self._options.masks, keypoints=False
        )
        self._objects.load(self._entries("categories", file), segments)

    def _load_image_labels(self) -> None:
        first = next(self._entries("annotations"), None)
        if is_image_label(first) and self._settings.is_current:
            keyed = ((self._image_key(entry), entry) for entry in self._entries("annotations"))
            self._image_labels = ImageLabels(
                self._dataset, self._database, self._entries("categories"), keyed
            )
        elif isinstance(first, dict) and "caption" not in first:
            self._dataset.refuse_unread_labels(
                f'The annotations in {self._file.name} have neither a "bbox" nor a "caption", so nothing reads them.',
                "Export them as COCO instances.",
            )

    def _image_key(self, entry: Any) -> bytes | None:
        key = _id_key(entry, "image_id")
        return key + _AS_TEXT if key in self._clashing and key and isinstance(entry["image_id"], str) else key

    def _load_captions(self) -> Iterator[Item]:
        for number, entry in enumerate(self._entries("annotations"), 1):
            key = self._image_key(entry)
            if key is not None and isinstance(entry.get("caption"), str):
                self._database.execute("INSERT INTO captions VALUES (?, ?)", (key, to_blob(entry["caption"])))
            elif self._file.kind == "captions" or (isinstance(entry, dict) and "caption" in entry):
                yield self._malformed(f"annotation {number}", 'an "image_id" and a "caption" that is text')

    def _load_objects(self, *, keypoints: bool | None) -> Iterator[ListingEntry]:
        file = self._layout.instances_for(self._file, keypoints=bool(keypoints))
        self.files_read.add(file.place)
        masks = self._options.masks if self._settings.is_current else bool(self._options.masks)
        self._objects = Objects(self._dataset, self._database, file.name, masks=masks, keypoints=keypoints)
        entries = self._entries("annotations", file, parse_annotation if self._settings.polygons else None)
        keyed = ((self._image_key(entry), entry) for entry in entries)
        boxes = (
            pair for pair in keyed if file.kind or not (isinstance(pair[1], dict) and "caption" in pair[1])
        )
        self._objects.load(self._entries("categories", file), boxes)
        for number in self._objects.without_image():
            yield self._malformed(f"annotation {number}", 'an "image_id"', file)

    def _items(self, folder: Place, file_named: Callable[[str], File]) -> Iterator[Item | ItemWarning]:
        query = "SELECT caption FROM captions WHERE image = ? ORDER BY rowid"
        is_upright = self._is_from_upright_tool() or None
        sharing = "SELECT 1 FROM images WHERE id = ? AND name != ?"
        for number, key, _, name, width, height in self._database.execute(
            "SELECT rowid, * FROM images ORDER BY rowid"
        ):
            if key is None or name is None:
                yield self._malformed(f"image {number}", 'an "id" and a "file_name"')
                continue
            captions = [from_blob(caption) for (caption,) in self._database.execute(query, (key,))]
            file = file_named(from_blob(name))
            item = file.as_item(
                id_from_text(from_blob(key.removesuffix(_AS_TEXT))), self._file.split, {"captions": captions}
            )
            item.location = [folder.archive, file.path]
            self._database.execute("INSERT OR IGNORE INTO listed VALUES (?)", (to_blob(file.path),))
            if self._database.execute(sharing, (key, name)).fetchone():
                detail = (
                    f"another image in {self._file.name} has this id, so its annotations could be either's"
                )
                item.problem = Rejected(Reason.DUPLICATE_ID, detail)
            if self._image_labels:
                item.fields = {**item.fields, **self._image_labels.of_image(key)}
            if self._objects:
                try:
                    frame = Frame(width, height, is_upright)
                    self._dataset.set_objects(item, self._objects.of_image(key), frame)
                except Rejected as problem:
                    item.problem = item.problem or problem
            yield item

    def _is_from_upright_tool(self) -> bool:
        """Label Studio, CVAT and Roboflow all show a photo upright."""
        with self._layout.tree(self._file.place.archive).open(self._file.place.path) as file:
            return self._file.name == "result.json" or bool(
                _TOOLS.search(file.read(1 << 16).replace(b"\0", b""))
            )

    def _unlisted(self, folder: Place) -> Iterator[IgnoredFiles | SkippedFile]:
        def is_used(path: str) -> bool:
            is_listed = self._database.execute(
                "SELECT 1 FROM listed WHERE path = ?", (to_blob(path),)
            ).fetchone()
            return bool(is_listed) or Place(folder.archive, path) in self.files_read

        why = f"Images that {self._file.name} does not list are left out"
        advice = "add them to it, or pack their folder"
        return list_unused(self._layout.tree(folder.archive), is_used, why, advice, under=folder.path)

    def _malformed(self, entry: str, needs: str, file: Annotations | None = None) -> Item:
        name = (file or self._file).name
        problem = Rejected(Reason.MALFORMED, f"{entry} of {name} needs {needs}")
        return Item(id=f"{name}:{entry}", split=self._file.split, problem=problem)
