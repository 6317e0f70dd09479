"""COCO: images in the order of their annotation file, each with its captions and its objects."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from packline.core.errors import DataError, UsageError
from packline.core.items import ItemWarning, ListingEntry, SkippedFile, SourceWarning
from packline.core.lazy import Lazy
from packline.core.recipe.source import SourceSettings
from packline.sources.base import Confidence, Layout, Match
from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.coco.annotation_file import SCHEMA, AnnotationFile
from packline.sources.layouts.coco.files import KEYPOINTS, PANOPTIC, Annotations, CocoFiles, Place
from packline.sources.layouts.coco.objects import CocoOptions
from packline.sources.probe import SourceProbe
from packline.sources.sniffing import has_image_suffix
from packline.sources.unused_files import describe_unused
from packline.storage.scratch import open_scratch
from packline.storage.trees.base import Location

_SETTING_FOR = {"instances": "instances", KEYPOINTS: "keypoints", PANOPTIC: "panoptic"}


class CocoLayout(Layout):
    Options = CocoOptions
    fills_folder = False
    caches_listing = True

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        self._files = Lazy(lambda: CocoFiles(path, work=self.work_folder))

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        if not probe.is_tree:
            return (
                Match(Confidence.FILE_NAMES, "it is JSON") if probe.path.suffix.lower() == ".json" else None
            )
        try:
            files = CocoFiles(probe.path, probe=probe).annotation_files()
        except DataError:
            # A damaged zip of annotations marks a COCO root all the same. Listing it says what is wrong.
            return (
                Match(Confidence.DESCRIPTION, "it has a zip of annotations") if probe.path.is_dir() else None
            )
        except PermissionError:
            return None
        # What packline wrote in this layout is read through its index.
        is_found = files and not (files[0].kind == "instances" and _is_own_output(probe, files[0]))
        return Match(Confidence.DESCRIPTION, f"it has {files[0].place.path}") if is_found else None

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        layout = CocoFiles(self.path, dataset.skip, self.work_folder)
        files = layout.files_of_year(self.options.year)
        if self.settings.is_current and all(file.split != "train" for file in files):
            # CVAT's name for data that has not been split.
            files = [replace(file, split=None) if file.split == "default" else file for file in files]
        # One downloaded split is common, and its siblings' annotations are too large to read for nothing.
        present = [file for file in files if next(layout.image_folders(file), None)]
        absent, used = [], set()
        for file in files:
            with open_scratch(SCHEMA) as database:
                split = AnnotationFile(layout, file, database, dataset, self.options)
                if (file in present or not present) and (folder := split.find_images()):
                    yield from split.list_items(folder)
                    used |= {folder, *split.files_read}
                else:
                    absent.append(file)
        if absent == files:
            where = f"{files[0].folder}/ or {files[0].folder}.zip" if files[0].folder else "images/"
            raise UsageError(
                f"The images that {files[0].name} lists are not with {self.path}: put them in {where}."
            )
        for file in absent:
            yield SourceWarning(
                f"The {file.split} split is left out: there is no {file.folder}/ or {file.folder}.zip."
            )
        yield from _list_other_files(
            layout, used | {file.place for file in absent}, {file.split for file in absent}
        )

    def prefetch(self, location: Any) -> None:
        if not location[0]:
            self._files().tree("").prefetch(location[1])

    def read(self, location: Any, fingerprint: str) -> bytes:
        archive, path = location
        return self._files().tree(archive).read(path, self.settings.max_bytes)


def _is_own_output(probe: SourceProbe, file: Annotations) -> bool:
    return probe.is_output and not probe.tree.file(f"{file.folder}/{file.name}").problem


def _list_other_files(layout: CocoFiles, used: set[Place], absent: set[str | None]) -> Iterator[ItemWarning]:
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
        elif named.kind not in _SETTING_FOR and isinstance(other := describe_unused(file.path), SkippedFile):
            yield ItemWarning(other.path, other.why, other.advice)
