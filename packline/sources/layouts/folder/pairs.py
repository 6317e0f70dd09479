"""Folders that lie side by side and hold the parts of the same records, such as `images/` and `masks/`."""

import json
from collections.abc import Callable, Iterator, Mapping

from packline.core.items import ListingEntry
from packline.core.schema import USUAL_PARTS
from packline.sources.builder import DatasetBuilder
from packline.sources.folders import Folder, FolderStructure, PartFolder, Place, folder_of
from packline.sources.parts.joining import PartMatcher
from packline.sources.parts.proposal import propose_parts
from packline.storage.trees.base import stem_of

_UNKNOWN = "unknown"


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
        # Folders of cities or of videos are not classes.
        self.structure.places = {
            folder: Place(one.split, None) for folder, one in self.structure.places.items()
        }

    def _key_of_part(self, name: str, path: str) -> str | None:
        """Return the path that its image would have, without a suffix."""
        depth, part = self._part_of.get(folder_of(path), (0, None))
        is_own = part and (part.name or _UNKNOWN) == name
        return stem_of("/".join([*part.beside, *path.split("/")[depth:]])) if part and is_own else None

    def join(self, items: Callable[[], Iterator[ListingEntry]]) -> Iterator[ListingEntry]:
        files, names = self._dataset.files, [*USUAL_PARTS, _UNKNOWN]
        matcher = PartMatcher(self._dataset, names, self._key_of_part, lambda name, path: stem_of(path))
        placed = self.structure.place(files.of_kind())
        found = matcher.survey(file.as_item(file.path, place.split, {}) for file, place in placed)
        yield from matcher.join(items(), {name: USUAL_PARTS[name] for name in found if name != _UNKNOWN})
        parts = propose_parts(files)
        advice = "to pack them as parts of the images, set source.parts" + f" to {json.dumps(parts)}" * bool(
            parts
        )
        for name in names:
            why = "Pictures that may be annotations are left out, and no classes are read"
            yield from matcher.skip_unused(name, why, advice)
