"""Where a COCO download keeps its annotation files and its images."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from packline.core.errors import DataError, UsageError
from packline.core.splits import parse_plain_split, parse_split_folder, parse_split_name
from packline.sources.names import split_from
from packline.sources.probe import SourceProbe
from packline.storage.trees.base import File, Location, Skip, Tree
from packline.storage.trees.opening import is_archive, open_tree
from packline.storage.trees.zip import is_zip

KEYPOINTS, PANOPTIC = "person_keypoints", "panoptic"
_MOST_EXPORTS = 4
_OWN_KEYS = re.compile(rb'"(images|annotations|categories|file_name|image_id|category_id|height)"\s*:')
_NAME = re.compile(
    r"(?P<kind>captions|instances|person_keypoints|image_info|panoptic|labels)_"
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
    def at(place: Place, folder_name: str = "") -> "Annotations":
        """`folder_name` is that of the folder which the path starts from."""
        *folders, name = [folder_name, *place.path.split("/")]
        match = _NAME.fullmatch(name)
        # `panoptic_examples.json` names no split.
        if not match or (
            match["kind"].lower() in (PANOPTIC, "labels") and not parse_split_name(match["split"])
        ):
            named = parse_split_folder(name)
            return Annotations(place, split=named[0] if named else parse_plain_split(folders[-1]))
        split, year = match["split"], match["year"] or ""
        folder = split.removesuffix("-dev") + year
        return Annotations(place, match["kind"].lower(), split_from(split), int(year or 0) or None, folder)

    @property
    def name(self) -> str:
        return self.place.path.rpartition("/")[2]

    def name_as(self, kind: str) -> str:
        return kind + self.name[len(self.kind or "") :]


class CocoFiles:
    """The path is a COCO root, a zip of one or of its annotations, or one annotation file."""

    def __init__(
        self,
        path: Location,
        skip: Skip = frozenset(),
        work: str | None = None,
        probe: SourceProbe | None = None,
    ) -> None:
        self._path, self._work, self._probe = path, work, probe
        self._skip = skip
        self._base: Location = path if path.is_dir() else path.parent
        self._own_archive = path.name if is_archive(path) else ""
        self._trees: dict[str, Tree] = {}
        self.is_single_file = not (path.is_dir() or self._own_archive)

    def tree(self, archive: str) -> Tree:
        if archive not in self._trees:
            # Threads that get here together must all end up with the same tree.
            self._trees.setdefault(archive, open_tree(self._base / archive, self._skip, work=self._work))
        return self._trees[archive]

    def annotation_files(self) -> list[Annotations]:
        """Every split's captions. A root that has none still lists its images in the instances."""
        if self.is_single_file:
            name = os.fsencode(self._path.name).decode("utf-8", "surrogateescape")
            return [Annotations.at(Place("", name), self._base.resolve().name)]
        found: dict[str, Annotations] = {}
        for place in self._json_files():
            file = Annotations.at(place)
            found.setdefault(file.name, file)
        files = [found[name] for name in sorted(found)]
        by_kind = (
            [file for file in files if file.kind == kind]
            for kind in ("captions", "instances", KEYPOINTS, PANOPTIC, "labels")
        )
        return next(filter(None, by_kind), None) or self._exported_files()

    def _exported_files(self) -> list[Annotations]:
        """Tools such as Roboflow and Label Studio name their files as they like. Each split may have one."""
        probe = self._probe or SourceProbe(self._path)
        files = [
            Annotations.at(Place(self._own_archive, folder + name))
            for folder, names in list(probe.files.items())
            if folder.count("/") < 2
            for name in islice((one for one in names if one.lower().endswith(".json")), _MOST_EXPORTS)
            if len(keys := set(_OWN_KEYS.findall(probe.head(folder + name)))) >= 3
            and keys & {b"images", b"annotations"}
        ]
        splits = [file.split for file in files]
        return files if len(set(splits)) == len(splits) and (len(files) == 1 or all(splits)) else []

    def instances_for(self, file: Annotations, *, keypoints: bool = False) -> Annotations:
        """The file that has the boxes for another's images: itself, unless it holds captions."""
        if file.kind != "captions" and not (keypoints and file.kind == "instances"):
            return file
        kind = KEYPOINTS if keypoints else "instances"
        if other := self.find_sibling(file, kind):
            return other
        if file.kind == "instances":  # it may have the keypoints itself
            return file
        raise UsageError(
            f"source.{'keypoints' if keypoints else 'instances'} needs {file.name_as(kind)} beside {file.name}: "
            "download it, or leave the key out."
        )

    def find_sibling(self, file: Annotations, kind: str) -> Annotations | None:
        """Find the file of another kind for the same images."""
        name = file.name_as(kind)
        places = [Place("", name)] if self.is_single_file else self._json_files()
        named = (one for one in map(Annotations.at, places) if one.name.lower() == name.lower())
        return next(
            (one for one in named if not self.tree(one.place.archive).file(one.place.path).problem), None
        )

    def find_segment_folder(self, file: Annotations) -> Place:
        """A panoptic file's PNGs are in a folder of its own name, or still in a zip of that."""
        path = file.place.path.removesuffix(".json")
        name, archive = path.rpartition("/")[2], file.place.archive
        for folder in (f"{path}/{name}/", f"{path}/", f"{name}/", f"../{name}/")[: 3 + self.is_single_file]:
            if self.tree(archive).has_folder(folder):
                return Place(archive, folder)
        if not archive and is_zip(self._base / f"{path}.zip"):
            return Place(f"{path}.zip", "")
        raise UsageError(f"The PNGs of {file.name} are not beside it: unpack them into {path}/.")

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

    def other_folders(self, file: Annotations) -> Iterator[Place]:
        """Where datasets in COCO's format, but not its layout, keep their images."""
        own, above = file.place.path.removesuffix(file.name), ("../",) * self.is_single_file
        for root in dict.fromkeys((own, "", *above)):
            inner = (
                f"{parent}{name}/"
                for parent in (root, f"{root}images/")
                for name in self._splits_in(parent, file)
            )
            for folder in (*inner, f"{root}images/", f"{root}data/", root):
                if self.tree(self._own_archive).has_folder(folder):
                    yield Place(self._own_archive, folder)

    def _splits_in(self, folder: str, file: Annotations) -> list[str]:
        spellings = {"valid": ("valid", "val", "validation")}.get(file.split or "", (file.split or "",))
        return [
            name for name in spellings if name and self.tree(self._own_archive).has_folder(f"{folder}{name}/")
        ]

    def search_root(self) -> Place:
        """Where to look for images that are not where their paths say."""
        is_beside = not self._own_archive and self._base.resolve().name.lower().startswith("annotations")
        return Place(self._own_archive, "../" * is_beside)

    def files_besides(self, used: set[Place]) -> Iterator[File]:
        """What the source holds apart from these files and folders."""
        tree, archive = self.tree(self._own_archive), self._own_archive
        paths = {place.path if place.archive == archive else place.archive for place in used}
        if not self.is_single_file and "" not in paths:
            skip = self._skip | (
                {self._base / path for path in paths} if isinstance(self._base, Path) else set()
            )
            for file in (tree if archive else open_tree(self._base, skip)).files():
                if isinstance(file, File) and not file.path.startswith(tuple(paths)):
                    yield file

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
