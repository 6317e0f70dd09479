"""The base of the layouts whose annotation files name their images. A subclass gives a marker, and parses."""

import posixpath
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import ClassVar

from packline.core.errors import Rejected, UsageError
from packline.core.items import ListingEntry, SkippedFile
from packline.core.splits import find_split_in_path, parse_plain_split
from packline.sources.base import Confidence, Layout, LayoutOptions, Match
from packline.sources.builder import DatasetBuilder
from packline.sources.catalog import only_file
from packline.sources.folders import folder_of
from packline.sources.labelled_images import LabelledImages, Labels, gather_labels
from packline.sources.probe import SourceProbe, read_head
from packline.sources.unused_files import describe_unused
from packline.storage.trees.base import File, Location, stem_of

_LABEL_FOLDER = re.compile(r"(?i)(ann(otation|o)?s?|jsons?|xmls?|labels?|labeltxt)([_-].*)?")
_FILES_TO_PROBE, _FILES_TO_TRY = 8, 20


class AnnotationOptions(LayoutOptions):
    # Pack the images that have no annotation too, as background.
    keep_unlabelled: bool = False


class _AnnotationLayout(Layout):
    Options: ClassVar[type[LayoutOptions]] = AnnotationOptions
    suffix: ClassVar[str]
    # What the start of an annotation file has.
    marker: ClassVar[re.Pattern[bytes]]

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        if not probe.is_tree:
            is_own = probe.path.name.lower().endswith(cls.suffix) and cls.marker.search(probe.own_head)
            return Match(Confidence.CONTENT, "it reads like its annotations") if is_own else None
        for folder, names in list(probe.files.items()) * (not probe.is_output):
            own = (folder + name for name in names if name.lower().endswith(cls.suffix))
            for path in islice(own, _FILES_TO_PROBE):
                if cls.marker.search(probe.head(path)):
                    return Match(Confidence.CONTENT, f"it has {path}")
        return None

    @abstractmethod
    def parse_all(self, dataset: DatasetBuilder, images: LabelledImages) -> None: ...

    def root(self) -> Location:
        """The images of `labels/1.txt` are beside its folder."""
        root = super().root()
        return root.parent if root != self.path and _LABEL_FOLDER.fullmatch(root.name) else root

    @property
    def given_file(self) -> str | None:
        """The annotation file's path, if it is the source."""
        if self.root() == self.path:
            return None
        return (
            self.path.name if self.root() == self.path.parent else f"{self.path.parent.name}/{self.path.name}"
        )

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        if (given := self.given_file) and not self.has_marker(dataset, given):
            raise UsageError(f"{self.path} is no annotation file of that kind: check source.kind.")
        with gather_labels(dataset) as images:
            self.parse_all(dataset, images)
            if not images.folders:
                raise UsageError(
                    f"{self.path} has no {self.suffix} file that labels an image: check source.kind, "
                    "and that the images are in the same folder or below it."
                )
            if not self.given_file:
                self._add_unlabelled(dataset, images)
            yield from images.list_items()
        if not self.given_file:
            advice = "to pack them as background, add --set source.keep_unlabelled=true"
            yield from dataset.files.list_unused("Images that have no annotation are left out", advice)

    @classmethod
    def has_marker(cls, dataset: DatasetBuilder, path: str) -> bool:
        return bool(cls.marker.search(read_head(dataset.tree, path)))

    def _add_unlabelled(self, dataset: DatasetBuilder, images: LabelledImages) -> None:
        """A test split that has no labels at all is meant to have none."""
        splits, names = images.find_splits(), {folder[-1:] for folder in images.folders}
        has_test = any(splits.get(folder) == "test" for folder in images.folders)
        for file in dataset.files.of_kind(unused_only=True):
            folder = folder_of(file.path)
            is_test = splits.get(folder) == "test" and (folder[-1:] in names or parse_plain_split(folder[-1]))
            if self.options.keep_unlabelled or (is_test and not has_test):
                images.add(file.as_item(file.path, None, {}), "", Labels())


def is_annotation_file(layout: type[Layout], dataset: DatasetBuilder, path: str) -> bool:
    return (
        issubclass(layout, _AnnotationLayout)
        and path.lower().endswith(layout.suffix)
        and layout.has_marker(dataset, path)
    )


class ExportLayout(_AnnotationLayout):
    """Each annotation file labels many images."""

    @abstractmethod
    def parse(
        self, dataset: DatasetBuilder, path: str, images: LabelledImages
    ) -> Iterator[tuple[File, Labels | Rejected]]:
        """Yield each image with its labels, or with what is wrong with them. Raising Rejected stops the pack."""

    def parse_all(self, dataset: DatasetBuilder, images: LabelledImages) -> None:
        found = (one.path for one in dataset.files.of_kind(self.suffix) if self.has_marker(dataset, one.path))
        for path in [self.given_file] if self.given_file else list(found):
            dataset.files.use(path)
            split = None if self.given_file else find_split_in_path(path)
            for file, labels in self.parse(dataset, path, images):
                images.add(file.as_item(file.path, split, {}), path, labels)


class SidecarLayout(_AnnotationLayout):
    """Each image has an annotation file of its own, with the same name."""

    # Where several images have that name, the one in this folder is meant.
    image_folder: ClassVar[str] = "images"

    @abstractmethod
    def parse_text(self, dataset: DatasetBuilder, text: str, path: str) -> Labels:
        """Rejected rejects that one image."""

    def read_text(self, dataset: DatasetBuilder, path: str) -> str:
        return dataset.read_text(path)

    def parse_all(self, dataset: DatasetBuilder, images: LabelledImages) -> None:
        def read(path: str) -> tuple[str, str | Rejected]:
            try:
                return path, self.read_text(dataset, path)
            except Rejected as problem:
                return path, problem

        for path, text in dataset.tree.each(
            read, [self.given_file] if self.given_file else self._list(dataset)
        ):
            dataset.files.use(path)
            if not self.add_sidecar(dataset, images, path, text) and isinstance(
                describe_unused(path), SkippedFile
            ):
                dataset.skip_file(path, "Label files have no image", "add the images, or delete the labels")

    def add_sidecar(
        self, dataset: DatasetBuilder, images: LabelledImages, path: str, text: str | Rejected
    ) -> bool:
        """Returns whether it has an image."""
        if found := self.find_own_image(dataset, path):
            file = only_file(found, stem_of(path))
            images.add(file.as_item(file.path, None, {}), path, self.try_parsing(dataset, text, path))
        return bool(found)

    def find_own_image(self, dataset: DatasetBuilder, path: str) -> list[File]:
        name = posixpath.basename(stem_of(path))
        # Among images, a namesake in another folder is another picture.
        if folder_of(path) in dataset.files.folders:
            return dataset.files.at(stem_of(path))
        return dataset.files.near(name, path, self.image_folder)

    def try_parsing(self, dataset: DatasetBuilder, text: str | Rejected, path: str) -> Labels | Rejected:
        try:
            return text if isinstance(text, Rejected) else self.parse_text(dataset, text, path)
        except Rejected as problem:
            return problem

    def _list(self, dataset: DatasetBuilder) -> Iterator[str]:
        """Go by whole folders, so that an empty or a malformed file is not taken for some other kind."""
        folders, tries = set[str](), Counter[str]()
        for file in dataset.files.of_kind(self.suffix):
            folder = posixpath.basename(posixpath.dirname(file.path))
            if file.size and folder not in folders and tries[folder] < _FILES_TO_TRY:
                tries[folder] += 1
                folders.update([folder] * self.has_marker(dataset, file.path))
        paths = (file.path for file in dataset.files.of_kind(self.suffix))
        return (path for path in paths if posixpath.basename(posixpath.dirname(path)) in folders)
