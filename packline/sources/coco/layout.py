"""Where a COCO download keeps its annotation files and its images."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from packline.core.errors import DataError, UsageError
from packline.sources.names import split_from
from packline.storage.trees.base import Location, Skip, Tree
from packline.storage.trees.zip import is_zip, open_tree

_NAME = re.compile(
    r"(?P<kind>captions|instances|person_keypoints|image_info)_"
    r"(?P<split>[a-z][a-z_-]*)(?P<year>[0-9]{4})?\.json",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Place:
    """A file or folder: the zip that holds it, or "" on disk, and its path in there."""

    archive: str
    path: str


@dataclass(frozen=True, slots=True)
class Annotations:
    """An annotation file and what its name says."""

    place: Place
    kind: str | None = None
    split: str | None = None
    year: int | None = None
    # The name of its images' folder, such as `train2017`.
    folder: str | None = None

    @staticmethod
    def at(place: Place) -> "Annotations":
        match = _NAME.fullmatch(place.path.rpartition("/")[2])
        if not match:
            return Annotations(place)
        split, year = match["split"], match["year"] or ""
        folder = split.removesuffix("-dev") + year
        return Annotations(place, match["kind"].lower(), split_from(split), int(year or 0) or None, folder)

    @property
    def name(self) -> str:
        return self.place.path.rpartition("/")[2]


class CocoLayout:
    """The path is a COCO root, a zip of one or of its annotations, or one annotation file."""

    def __init__(self, path: Location, skip: Skip = frozenset()) -> None:
        self._path = path
        self._skip = skip
        self._base: Location = path if path.is_dir() else path.parent
        self._own_archive = path.name if is_zip(path) else ""
        self._trees: dict[str, Tree] = {}
        self.is_single_file = not (path.is_dir() or self._own_archive)

    def tree(self, archive: str) -> Tree:
        if archive not in self._trees:
            # Threads that get here together must all end up with the same tree.
            self._trees.setdefault(archive, open_tree(self._base / archive, self._skip))
        return self._trees[archive]

    def annotation_files(self) -> list[Annotations]:
        """Every split's captions. A root that has none still lists its images in the instances."""
        if self.is_single_file:
            name = os.fsencode(self._path.name).decode("utf-8", "surrogateescape")
            return [Annotations.at(Place("", name))]
        found: dict[str, Annotations] = {}
        for place in self._json_files():
            file = Annotations.at(place)
            found.setdefault(file.name, file)
        files = [found[name] for name in sorted(found)]
        return [file for file in files if file.kind == "captions"] or [
            file for file in files if file.kind == "instances"
        ]

    def instances_for(self, file: Annotations) -> Annotations:
        """The file that has the boxes for another's images: itself, unless it holds captions."""
        if file.kind != "captions":
            return file
        name = f"instances{file.name[len('captions') :]}"
        places = [Place("", name)] if self.is_single_file else self._json_files()
        for other in map(Annotations.at, places):
            if (
                other.name.lower() == name.lower()
                and not self.tree(other.place.archive).file(other.place.path).problem
            ):
                return other
        raise UsageError(
            f"source.instances needs {name} beside {file.name}: download it, or leave the key out."
        )

    def files_of_year(self, year: int | None) -> list[Annotations]:
        files = self.annotation_files()
        if not files:
            raise UsageError(
                f"{self._path} has no annotations/captions_<split><year>.json: "
                "give the COCO root or one annotation file."
            )
        years = sorted({file.year for file in files if file.year})
        listed = " and ".join(map(str, years))
        if year is None and len(years) > 1:
            raise UsageError(f"{self._path} holds COCO {listed}, which share images: set source.year to one.")
        if year is None or not years:
            return files
        if year not in years:
            raise UsageError(f"{self._path} holds COCO {listed}, not {year}: change source.year.")
        return [file for file in files if file.year == year]

    def image_folders(self, file: Annotations) -> Iterator[Place]:
        """The folders and zips that exist and are named for this file's split, likeliest first."""
        if file.folder is None:
            return
        name = file.folder
        beside_annotations = self._base.resolve().name.lower().startswith("annotations")
        roots = ("", "../") if self.is_single_file or beside_annotations else ("",)
        for archive in dict.fromkeys((self._own_archive, "")):
            for parent in (root + images for root in roots for images in ("", "images/")):
                # Unpacking on Windows tends to double the folder.
                for folder in (f"{parent}{name}/{name}/", f"{parent}{name}/"):
                    if self.tree(archive).has_folder(folder):
                        yield Place(archive, folder)
                if not archive and is_zip(self._base / f"{parent}{name}.zip"):
                    yield Place(f"{parent}{name}.zip", "")

    def other_folders(self) -> Iterator[Place]:
        """Where datasets in COCO's format, but not its layout, keep their images."""
        for folder in ("images/", "data/", "", *(("../images/", "../") if self.is_single_file else ())):
            if self.tree(self._own_archive).has_folder(folder):
                yield Place(self._own_archive, folder)

    def _json_files(self) -> Iterator[Place]:
        archives = [self._own_archive]
        if not self._own_archive:
            # A root may be a plain folder of a million images: don't hold their names.
            archives += sorted(path.name for path in self._base.glob("annotations*.zip") if is_zip(path))
        found = False
        for archive in archives:
            tree = self.tree(archive)
            folders = ["annotations/"]
            if archive or self._base.resolve().name.lower() == "annotations":
                folders.append("")
            try:
                places = [Place(archive, folder + name) for folder in folders for name in tree.names(folder)]
            except DataError:
                # A zip that was unpacked already may be in any state.
                if not found:
                    raise
                continue
            places = [place for place in places if place.path.lower().endswith(".json")]
            found = found or bool(places)
            yield from places
