"""Folders that lie side by side and hold the parts of the same records, such as `images/` and `masks/`."""

from collections.abc import Iterator, Mapping

from packline.core.items import ListingEntry
from packline.core.schema import USUAL_PARTS
from packline.sources.builder import DatasetBuilder
from packline.sources.folders import Folder, FolderStructure, PartFolder, folder_of
from packline.sources.parts.joining import PartMatcher
from packline.storage.trees.base import stem_of

_UNKNOWN = "unknown"
_NAMES = (*USUAL_PARTS, _UNKNOWN)


class Pairs:
    def __init__(self, dataset: DatasetBuilder, parts: Mapping[Folder, PartFolder]) -> None:
        self._dataset, folders = dataset, dataset.files.folders
        self._part_of = {
            folder: (len(root), parts[root])
            for folder in folders
            for root in (folder[:depth] for depth in range(len(folder), 0, -1))
            if root in parts
        }
        self.image_folders = folders - self._part_of.keys()
        self.structure = FolderStructure(self.image_folders)
        self.structure.drop_classes()  # folders of cities or of videos are none
        self._matcher = PartMatcher(dataset, _NAMES, self._key_of_part, lambda name, path: stem_of(path))
        self._found: list[str] = []

    def _key_of_part(self, name: str, path: str) -> str | None:
        """Return the path that its image would have, without a suffix."""
        depth, part = self._part_of.get(folder_of(path), (0, None))
        is_own = part and (part.name or _UNKNOWN) == name
        return stem_of("/".join([*part.beside, *path.split("/")[depth:]])) if part and is_own else None

    def survey(self) -> bool:
        """Match the files. Returns whether the usual parts are all that the images have."""
        placed = self.structure.place(self._dataset.files.of_kind())
        self._found = self._matcher.survey(file.as_item(file.path, place.split, {}) for file, place in placed)
        return bool(self._found) and _UNKNOWN not in self._found

    def join(self, items: Iterator[ListingEntry]) -> Iterator[ListingEntry]:
        yield from self._matcher.join(
            items, {name: USUAL_PARTS[name] for name in self._found if name != _UNKNOWN}
        )
        for name in _NAMES:
            why = "Pictures that may be annotations are left out, and no classes are read"
            yield from self._matcher.skip_unused(name, why, "to pack them with the images, set source.parts")
