"""What all layouts share while they scan a source: its files, its text, splits, classes, objects and warnings."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Self, TextIO

from packline.annotations import list_types, load_type
from packline.core.errors import DataError, Reason, Rejected, UsageError
from packline.core.items import (
    FieldDeclaration,
    Id,
    Item,
    ItemWarning,
    ListingEntry,
    SkippedFile,
    SourceWarning,
)
from packline.core.recipe.source import SourceSettings
from packline.core.schema import BOX_FIELDS, FieldType, Frame, Skeletons
from packline.core.text import open_text
from packline.sources.catalog import FileCatalog, open_catalog
from packline.sources.folders import FolderStructure, folder_of
from packline.storage.trees.base import File, Skip, Tree
from packline.storage.trees.zip import ZipTree

# For the text of one image: its caption, or its objects.
_MOST_TEXT_BYTES = 16 << 20
# Rounding puts many boxes a little past the edge: by a pixel, or by this share of the picture.
_SLACK = 0.01


class LabelledObject(NamedTuple):
    label: Id
    name: str
    box: list[float]
    # Where the source has it, as in "line 3 of a.txt".
    where: str
    # Its entries in the other declared fields, such as `crowd` and `polygons`.
    values: Mapping[str, Any] = {}


class DatasetBuilder:
    def __init__(self, tree: Callable[[], Tree], settings: SourceSettings, skip: Skip) -> None:
        self._open_tree, self.settings, self.skip = tree, settings, skip
        self._stack = ExitStack()
        self._catalogs: dict[str, FileCatalog] = {}
        self._pending: deque[ListingEntry] = deque()
        self._object_types: Mapping[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def collect(self, scan: Callable[["DatasetBuilder"], Iterable[ListingEntry]]) -> Iterator[ListingEntry]:
        """Run a layout's scan. What it has told the builder comes before the next entry that it yields."""
        with self:
            try:
                for entry in scan(self):
                    while self._pending:
                        yield self._pending.popleft()
                    yield entry
            except Rejected as problem:
                raise DataError(f"The source can't be read: {problem.detail}.") from None
            yield from self._pending
            if self._catalogs and isinstance(self.tree, ZipTree):
                yield from self.tree.garbled_names()

    # Files

    @property
    def tree(self) -> Tree:
        return self._open_tree()

    @property
    def files(self) -> FileCatalog:
        return self.catalog()

    def catalog(self, under: str = "", **options: Any) -> FileCatalog:
        """List the files under a folder. That is done once, with the first call's options for `FileCatalog`."""
        if under not in self._catalogs:
            self._catalogs[under] = self._stack.enter_context(open_catalog(self.tree, under, **options))
        return self._catalogs[under]

    def read_bytes(self, path: str, *, has_image: bool = False) -> bytes:
        """Read one image's caption or label file, which is larger if it holds the image too. Raises Rejected."""
        limit = self.settings.max_bytes if has_image else min(_MOST_TEXT_BYTES, self.settings.max_bytes)
        try:
            return self.tree.read(path, limit)
        except Rejected as problem:
            if problem.reason is Reason.TOO_LARGE and limit == _MOST_TEXT_BYTES:
                raise Rejected(
                    Reason.TOO_LARGE, f"{path} has over {limit:,} bytes, the most for one image"
                ) from None
            raise

    def read_text(self, path: str, *, has_image: bool = False) -> str:
        try:
            with open_text(
                io.BytesIO(self.read_bytes(path, has_image=has_image)), path, self.settings.encoding
            ) as text:
                return text.read()
        except UsageError as error:
            raise Rejected(Reason.MALFORMED, str(error)) from None

    @contextmanager
    def open_text(self, path: str) -> Iterator[TextIO]:
        """Open a file of any length."""
        with self.tree.open(path) as file, open_text(file, path, self.settings.encoding) as text:
            yield text

    def read_lines(self, path: str) -> Iterator[tuple[int, str]]:
        """Yield the lines of a list of any length, stripped and with their numbers. Blank ones are skipped."""
        with self.open_text(path) as lines:
            yield from ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip())

    def split_by_folders(self, images: Callable[[], Iterable[File]]) -> Iterator[Item]:
        """Make an item of each image, in the split that its folders name. Others stay unused."""
        for file, place in FolderStructure({folder_of(file.path) for file in images()}).place(images()):
            self.files.use(file.path)
            yield file.as_item(file.path, place.split, {})

    # Warnings

    def warn(self, path: str, why: str, advice: str) -> None:
        """Warnings with the same words are counted, and shown as one."""
        self._pending.append(ItemWarning(path, why, advice))

    def skip_file(self, path: str, why: str, advice: str) -> None:
        self._pending.append(SkippedFile(path, why, advice))

    def refuse_shape(self, kind: str, where: str) -> None:
        """Stop at a shape that no annotation type holds. With leave, count it and go on."""
        kind = repr(kind[:40])
        if not self.settings.ignore_labels:
            raise UsageError(
                f"packline cannot keep shapes of the type {kind}, such as {where}. "
                "To go on without them, add --set source.ignore_labels=true."
            )
        self.warn(where, f"Shapes of the type {kind} are left out", "packline has no field for them")

    def warn_of_source(self, message: str) -> None:
        self._pending.append(SourceWarning(message))

    def refuse_unread_labels(self, problem: str, fix: str) -> None:
        """Stop, since the records would lack labels that the source plainly has. With leave, only warn."""
        if self.settings.is_current and not self.settings.ignore_labels:
            raise UsageError(f"{problem} {fix} To go on without them, add --set source.ignore_labels=true.")
        self.warn_of_source(f"{problem} {fix}")

    # Classes and objects

    def declare(self, types: Mapping[str, str], classes: Mapping[Id, str] | None = None) -> None:
        """Declare the types of fields, before the items that have them."""
        self._pending.append(FieldDeclaration(types, classes or {}))

    def declare_objects(
        self,
        classes: Mapping[Any, str],
        types: Mapping[str, str] | None = None,
        skeletons: Skeletons | None = None,
    ) -> None:
        """Declare each label's class, and the type of each field that objects have besides a box and a class."""
        self._object_types = types or {}
        stored = {name: kind for name, kind in self._object_types.items() if not self._is_rasterized(kind)}
        self._pending.append(FieldDeclaration(BOX_FIELDS | stored, classes, skeletons or {}))

    def _is_rasterized(self, kind: str) -> bool:
        return not self.settings.polygons and kind in list_types() and load_type(kind).has_area

    def set_objects(self, item: Item, objects: Sequence[LabelledObject], frame: Frame) -> None:
        """`frame` is the picture that their coordinates are in."""
        fields: dict[str, list[Any]] = {
            "boxes": [one.box for one in objects],
            "labels": [one.label for one in objects],
            "classes": [one.name for one in objects],
        }
        for name, kind in self._object_types.items():
            if kind == FieldType.MASKS and not self.settings.polygons:
                fields[name] = [one.values.get(name) or self._outline_of(one) for one in objects]
            elif not self._is_rasterized(kind):
                empty = load_type(kind).empty if kind in list_types() else None
                values = [one.values.get(name, empty) for one in objects]
                fields |= {name: values} if kind != FieldType.MASKS or any(values) else {}
        item.fields, item.frame = {**item.fields, **fields}, self._apply_setting(frame)
        for one in objects:
            if not one.values.get("lines") and (fault := _find_box_fault(one.box, frame)):
                self.warn(one.where, *fault)

    def _apply_setting(self, frame: Frame) -> Frame:
        given = self.settings.upright_boxes
        if not self.settings.is_current:
            return frame._replace(upright=bool(frame.upright or given))
        return frame if given is None else frame._replace(upright=given, is_certain=True)

    def _outline_of(self, one: LabelledObject) -> list[list[float]]:
        from packline.annotations.geometry import corners

        types = ((name, kind) for name, kind in self._object_types.items() if self._is_rasterized(kind))
        outlines = (
            load_type(kind).to_polygons(one.values[name]) for name, kind in types if one.values.get(name)
        )
        return next(outlines, [corners(*one.box)])


def _find_box_fault(box: Sequence[float], frame: Frame) -> tuple[str, str] | None:
    """Say what the resize will do to a box that is not wholly in its picture."""
    x, y, width, height = box
    across, down = (1, 1) if frame.normalized else (frame.width or 1e9, frame.height or 1e9)
    if width <= 0 or height <= 0:
        return "Boxes of no size are left out, unless they have an outline", "fix or delete them"
    if x >= across or y >= down or x + width <= 0 or y + height <= 0:
        return "Boxes outside their picture are left out", "fix or delete them"
    slack_x, slack_y = (_SLACK if frame.normalized else max(1, _SLACK * edge) for edge in frame[:2])
    if x < -slack_x or y < -slack_y or x + width > across + slack_x or y + height > down + slack_y:
        return "Boxes that reach past their picture are cut at its edge", "check them in the report"
    return None
