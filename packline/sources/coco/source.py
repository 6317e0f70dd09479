"""COCO: images in the order of their annotation file, each with its captions and, if asked, its objects."""

from collections.abc import Iterator
from typing import Any, ClassVar

from packline.core.errors import DataError, UsageError
from packline.core.items import ItemWarning, ListingEntry, SkippedFile, SourceWarning
from packline.core.lazy import Lazy
from packline.core.recipe.source import SourceSettings
from packline.sources.base import HasAnnotations, Prefetching, work_of
from packline.sources.coco.annotation_file import SCHEMA, AnnotationFile
from packline.sources.coco.layout import KEYPOINTS, Annotations, CocoLayout, Place
from packline.sources.probe import SourceProbe
from packline.sources.sniffing import has_image_suffix
from packline.sources.warning_groups import unused
from packline.storage.scratch import scratch
from packline.storage.trees.base import Location, Skip
from packline.storage.trees.roots import require

_SETTING_FOR = {"instances": "instances", KEYPOINTS: "keypoints"}


class CocoSource(Prefetching, HasAnnotations):
    fills_folder: ClassVar[bool] = False

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        self._path = path
        self._settings = settings
        self._layout = Lazy(lambda: CocoLayout(path, work=work_of(settings)))

    @staticmethod
    def recognises(path: Location) -> bool:
        layout = CocoLayout(path)
        if layout.is_single_file:
            return path.suffix.lower() == ".json"
        try:
            files = layout.annotation_files()
            # What packline wrote in this layout is read through its index.
            return bool(files) and not (
                files[0].kind == "instances" and _is_own_output(SourceProbe(path), files[0])
            )
        except DataError:
            # A damaged zip of annotations marks a COCO root all the same. Listing it says what is wrong.
            return path.is_dir()
        except PermissionError:
            return False

    def list_items(self, skip: Skip) -> Iterator[ListingEntry]:
        require(self._path)
        layout = CocoLayout(self._path, skip, work_of(self._settings))
        files = layout.files_of_year(self._settings.year)
        # One downloaded split is common, and its siblings' annotations are too large to read for nothing.
        present = [file for file in files if next(layout.image_folders(file), None)]
        absent, used = [], set()
        for file in files:
            with scratch(SCHEMA) as database:
                split = AnnotationFile(layout, file, database, self._settings)
                if (file in present or not present) and (folder := split.find_images()):
                    yield from split.list_items(folder)
                    used |= {folder, *split.files_read}
                else:
                    absent.append(file)
        if absent == files:
            where = f"{files[0].folder}/ or {files[0].folder}.zip" if files[0].folder else "images/"
            raise UsageError(
                f"The images that {files[0].name} lists are not with {self._path}: put them in {where}."
            )
        for file in absent:
            yield SourceWarning(
                f"The {file.split} split is left out: there is no {file.folder}/ or {file.folder}.zip."
            )
        yield from _others(layout, used | {file.place for file in absent}, {file.split for file in absent})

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


def _is_own_output(glance: SourceProbe, file: Annotations) -> bool:
    return glance.is_output and not glance.tree.file(f"{file.folder}/{file.name}").problem


def _others(layout: CocoLayout, used: set[Place], absent: set[str | None]) -> Iterator[ItemWarning]:
    """They are not counted as ignored, since a download holds much that one pack has no use for."""
    for file in layout.files_besides(used):
        named = Annotations.at(Place("", file.path))
        if named.kind in _SETTING_FOR and named.split not in absent:
            advice = f"set source.{_SETTING_FOR[named.kind]} to true to pack them"
            yield ItemWarning(file.path, f"The {named.kind.replace('_', ' ')} of COCO are not read", advice)
        elif has_image_suffix(file.path):
            yield ItemWarning(
                file.path, "Images that no annotation file lists are left out", "pack their folder by itself"
            )
        elif named.kind not in _SETTING_FOR and isinstance(other := unused(file.path), SkippedFile):
            yield ItemWarning(other.path, other.why, other.advice)
