"""Folders that lie side by side and hold the parts of the same records, such as `images/` and `masks/`."""

from collections.abc import Callable, Iterator, Mapping

from packline.core.items import Item, ListingEntry, SkippedFile
from packline.core.schema import USUAL_PARTS
from packline.sources.layout import Folder, Layout, PartFolder, Place, folder_of
from packline.sources.parts.joining import part_files
from packline.sources.parts.proposal import advice_for
from packline.sources.sorted_files import SortedFiles
from packline.storage.trees.base import stem_of


class Pairs:
    def __init__(self, files: SortedFiles, parts: Mapping[Folder, PartFolder]) -> None:
        self._files = files
        self._part_of = {
            folder: (len(root), parts[root])
            for folder in files.folders
            for root in (folder[:depth] for depth in range(len(folder), 0, -1))
            if root in parts
        }
        self._others = files.folders - self._part_of.keys()
        self.layout = Layout(self._others)
        # Folders of cities or of videos are no classes.
        self.layout.places = {
            folder: Place(place.split, None) for folder, place in self.layout.places.items()
        }

    def joined(self, items: Callable[[], Iterator[ListingEntry]]) -> Iterator[ListingEntry]:
        with part_files() as parts:
            for file in self._files:
                depth, part = self._part_of.get(folder_of(file.path), (0, None))
                if part:
                    beside = "/".join([*part.beside, *file.path.split("/")[depth:]])
                    parts.add(part.name or "", stem_of(beside), file)

            def key_of(item: Item, name: str) -> str:
                return stem_of(str(item.id))

            places = self._files.placed(self.layout)
            found = parts.match(
                (file.as_item(file.path, place.split, {}) for file, place in places), key_of, USUAL_PARTS
            )
            yield from parts.joined(items(), key_of, {name: USUAL_PARTS[name] for name in found})
            advice = advice_for(self._files)
            for name, path in parts.unused():
                if name in found:
                    yield SkippedFile(
                        path,
                        f"Files of the part {name} have no image, and are left out",
                        "add or delete them",
                    )
                else:
                    yield SkippedFile(
                        path, "Pictures that may be annotations are left out, and no classes are read", advice
                    )
        yield from self._files.outside(self._others - self.layout.places.keys())
