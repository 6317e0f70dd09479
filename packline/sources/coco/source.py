"""COCO: images in the order of their annotation file, each with its captions and, if asked, its objects."""

import sqlite3
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar

import ijson

from packline.core.errors import DataError, Reason, Rejected, UsageError
from packline.core.items import Ignored, Item, Listed, Notice
from packline.core.once import Once
from packline.core.recipe.model import SourceSettings
from packline.core.schema import Frame
from packline.core.text import as_text
from packline.sources.base import HasAnnotations, Prefetching
from packline.sources.coco.layout import Annotations, CocoLayout, Place
from packline.sources.coco.objects import SCHEMA as OBJECTS_SCHEMA
from packline.sources.coco.objects import Objects, as_number
from packline.sources.names import id_from_json, id_from_text
from packline.storage.scratch import packed, scratch, unpacked
from packline.storage.trees.base import Location, Skip, find
from packline.storage.trees.roots import require

_SCHEMA = """
    CREATE TABLE images (id BLOB, name BLOB, width REAL, height REAL);
    CREATE TABLE captions (image BLOB, caption BLOB);
"""


def _id_key(entry: Any, key: str) -> bytes | None:
    id = id_from_json(entry.get(key)) if isinstance(entry, dict) else None
    return None if id is None else packed(str(id))


def _image_row(image: Any) -> tuple[bytes | None, bytes | None, float, float]:
    name = image.get("file_name") if isinstance(image, dict) else None
    if not (name and isinstance(name, str)):
        return _id_key(image, "id"), None, 0, 0
    width, height = (
        edge if type(edge := as_number(image.get(key))) in (int, float) and 0 < edge < 1e9 else 0
        for key in ("width", "height")
    )
    return _id_key(image, "id"), packed(name.replace("\\", "/").removeprefix("./")), width, height


class CocoSource(Prefetching, HasAnnotations):
    fills_folder: ClassVar[bool] = False

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        self._path = path
        self._settings = settings
        self._layout = Once(partial(CocoLayout, path))

    @staticmethod
    def recognises(path: Location) -> bool:
        layout = CocoLayout(path)
        if layout.is_single_file:
            return path.suffix.lower() == ".json"
        try:
            return bool(layout.annotation_files())
        except DataError:
            # A damaged zip of annotations marks a COCO root all the same. Listing it says what is wrong.
            return path.is_dir()
        except PermissionError:
            return False

    def list_items(self, skip: Skip) -> Iterator[Listed]:
        require(self._path)
        layout = CocoLayout(self._path, skip)
        files = layout.files_of_year(self._settings.year)
        # One downloaded split is common, and its siblings' annotations are too large to read for nothing.
        present = [file for file in files if next(layout.image_folders(file), None)]
        absent = []
        for file in files:
            with scratch(_SCHEMA + OBJECTS_SCHEMA) as database:
                split = _Split(layout, file, database, self._settings)
                if (file in present or not present) and (folder := split.find_images()):
                    yield from split.list_items(folder)
                else:
                    absent.append(file)
        if absent == files:
            where = f"{files[0].folder}/ or {files[0].folder}.zip" if files[0].folder else "images/"
            raise UsageError(
                f"The images that {files[0].name} lists are not with {self._path}: put them in {where}."
            )
        for file in absent:
            yield Notice(
                f"The {file.split} split is left out: there is no {file.folder}/ or {file.folder}.zip."
            )

    def has_objects(self) -> bool:
        try:
            return all(map(self._layout().instances_for, self._layout().files_of_year(self._settings.year)))
        except UsageError:
            return False

    def prefetch(self, location: Any) -> None:
        if not location[0]:
            self._layout().tree("").prefetch(location[1])

    def read(self, location: Any, fingerprint: str) -> bytes:
        archive, path = location
        return self._layout().tree(archive).read(path, self._settings.max_bytes)


class _Split:
    """One annotation file, joined on disk with its images."""

    def __init__(
        self, layout: CocoLayout, file: Annotations, database: sqlite3.Connection, settings: SourceSettings
    ) -> None:
        self._settings = settings
        self._objects: Objects | None = None
        self._layout = layout
        self._file = file
        self._database = database

    def find_images(self) -> Place | None:
        """Load the list of images, and pick the folder that holds them."""
        rows = map(_image_row, self._entries("images"))
        if not self._database.executemany("INSERT INTO images VALUES (?, ?, ?, ?)", rows).rowcount:
            if self._layout.is_single_file:
                raise UsageError(f'{self._file.name} lists no "images": give a COCO annotation file.')
            return next(self._layout.image_folders(self._file), None)
        query = "SELECT name FROM images WHERE name NOT NULL LIMIT 100"
        names = [unpacked(name) for (name,) in self._database.execute(query)]
        if not names:
            raise DataError(f'The images in {self._file.name} have no "file_name": add it to each.')
        named = list(self._layout.image_folders(self._file))
        for place in (*named, *self._layout.other_folders()):
            tree = self._layout.tree(place.archive)
            if any(find(tree, place.path + name).fingerprint for name in names):
                return place
        return named[0] if named else None

    def list_items(self, folder: Place) -> Iterator[Listed]:
        if self._file.kind in ("captions", None):
            yield from self._load_captions()
        if self._settings.instances or self._settings.masks:
            yield from self._load_objects()
        self._database.executescript("""
            CREATE INDEX by_image ON captions (image);
            CREATE INDEX by_id ON images (id);
            CREATE INDEX by_name ON images (name);
        """)
        yield from self._items(folder)
        orphans = """SELECT image FROM (SELECT image FROM captions UNION SELECT image FROM objects)
            WHERE image NOT NULL AND image NOT IN (SELECT id FROM images WHERE id NOT NULL)"""
        for (key,) in self._database.execute(f"{orphans} ORDER BY image"):
            detail = f"{self._file.name} does not list this image, which has annotations"
            problem = Rejected(Reason.MISSING, detail)
            yield Item(id=id_from_text(unpacked(key)), split=self._file.split, problem=problem)
        # A folder above the source's own may hold anything, so it is not walked.
        if folder.path != "../" and (unlisted := self._count_unlisted(folder)):
            yield Ignored(unlisted)

    def _entries(self, section: str, file: Annotations | None = None) -> Iterator[Any]:
        place, name = (file or self._file).place, (file or self._file).name
        try:
            with (
                self._layout.tree(place.archive).open(place.path) as raw,
                as_text(raw, name, self._settings.encoding) as text,
            ):
                # ijson reads bytes.
                stream = SimpleNamespace(read=lambda size: text.read(size).encode())
                try:
                    yield from ijson.items(stream, f"{section}.item", use_float=True)
                except ijson.JSONError as error:
                    said = error.args[0].decode("ascii", "replace") if type(error.args[0]) is bytes else error
                    cause = str(said).partition("\n")[0].rstrip(".")
                    raise DataError(
                        f"{name} is cut off or is not valid JSON ({cause}): download or write it again."
                    ) from None
        except Rejected as problem:
            raise DataError(f"The annotations can't be read: {problem.detail}.") from None

    def _load_captions(self) -> Iterator[Item]:
        for number, entry in enumerate(self._entries("annotations"), 1):
            key = _id_key(entry, "image_id")
            if key is not None and isinstance(entry.get("caption"), str):
                self._database.execute("INSERT INTO captions VALUES (?, ?)", (key, packed(entry["caption"])))
            elif self._file.kind == "captions" or (isinstance(entry, dict) and "caption" in entry):
                yield self._malformed(f"annotation {number}", 'an "image_id" and a "caption" that is text')

    def _load_objects(self) -> Iterator[Listed]:
        file = self._layout.instances_for(self._file)
        self._objects = Objects(self._database, file.name, masks=self._settings.masks)
        keyed = ((_id_key(entry, "image_id"), entry) for entry in self._entries("annotations", file))
        boxes = (
            pair for pair in keyed if file.kind or not (isinstance(pair[1], dict) and "caption" in pair[1])
        )
        self._objects.load(self._entries("categories", file), boxes)
        yield self._objects.declared()
        for number in self._objects.without_image():
            yield self._malformed(f"annotation {number}", 'an "image_id"', file)

    def _items(self, folder: Place) -> Iterator[Item]:
        tree = self._layout.tree(folder.archive)
        query = "SELECT caption FROM captions WHERE image = ? ORDER BY rowid"
        for number, key, name, width, height in self._database.execute(
            "SELECT rowid, * FROM images ORDER BY rowid"
        ):
            if key is None or name is None:
                yield self._malformed(f"image {number}", 'an "id" and a "file_name"')
                continue
            captions = [unpacked(caption) for (caption,) in self._database.execute(query, (key,))]
            file = find(tree, folder.path + unpacked(name))
            item = file.as_item(id_from_text(unpacked(key)), self._file.split, {"captions": captions})
            item.location = [folder.archive, file.path]
            if self._objects:
                try:
                    item.fields = {**item.fields, **self._objects.fields_of(key)}
                    item.frame = Frame(width, height, self._settings.upright_boxes)
                except Rejected as problem:
                    item.problem = item.problem or problem
            yield item

    def _count_unlisted(self, folder: Place) -> int:
        count = 0
        for found in self._layout.tree(folder.archive).files(folder.path):
            if isinstance(found, Ignored):
                count += found.count
            else:
                name = packed(found.path.removeprefix(folder.path))
                count += not self._database.execute("SELECT 1 FROM images WHERE name = ?", (name,)).fetchone()
        return count

    def _malformed(self, entry: str, needs: str, file: Annotations | None = None) -> Item:
        name = (file or self._file).name
        problem = Rejected(Reason.MALFORMED, f"{entry} of {name} needs {needs}")
        return Item(id=f"{name}:{entry}", split=self._file.split, problem=problem)
