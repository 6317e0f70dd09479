"""What the folders of a tree mean: which are splits, which are classes, and which hold parts."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from packline.core.items import SkippedFile
from packline.core.splits import parse_split_folder, parse_split_name
from packline.storage.trees.base import File

Folder = tuple[str, ...]

DEPTH = 5  # deeper folders mean nothing
_IMAGES = "(jpeg|left)?[_ -]?(images?|imgs?)(8bit)?"
_CONTAINER = re.compile(rf"(?i){_IMAGES}|photos|pictures|frames|data|rgb|inputs?")
_ANNOTATION = re.compile(
    r"(?i)(masks?|labels?|annotations?|ann|segmentations?|segs?|depths?|targets?|trimaps?|ground[_ -]?truths?|gts?)"
    r"(?-i:$|[^a-z].*)"
)
# The folder of the image, that of a part, and the part's name.
_PAIRS = ((r"images?|imgs?|jpegimages", r"masks?|annotations?|labels?", "mask"), (r"gt|hr", r"lq|lr", "lq"))


class Place(NamedTuple):
    split: str | None
    class_name: str | None


class PartFolder(NamedTuple):
    name: str | None  # None: it seems to hold annotations, of an unknown kind
    beside: Folder  # that of the images


def folder_of(path: str) -> Folder:
    return tuple(path.split("/", DEPTH)[:-1])


def is_container(name: str) -> bool:
    return bool(_CONTAINER.fullmatch(name))


def find_false_class(names: Collection[str]) -> str | None:
    """Find a folder such as `images` or `image_2`. `images_of_cats` is a class only beside `images_of_dogs`."""
    starts = [name for name in names if re.match(rf"(?i){_IMAGES}[_ -]", name)]
    plain = (name for name in names if re.fullmatch(rf"(?i){_IMAGES}([_ -]?\d+)?", name))
    return next(plain, starts[0] if len(starts) == 1 else None)


def _siblings(folders: Iterable[Folder], depth: int) -> dict[Folder, set[str]]:
    found = defaultdict(set)
    for folder in folders:
        if len(folder) > depth:
            found[folder[:depth]].add(folder[depth])
    return found


def find_part_folders(folders: Collection[Folder]) -> dict[Folder, PartFolder]:
    found: dict[Folder, PartFolder] = {}
    for depth in range(DEPTH):
        for parent, names in _siblings(folders, depth).items():
            if len(names) > 1 and (plain := sorted(filter(is_container, names))):
                others = (name for name in names if _ANNOTATION.fullmatch(name))
                found |= {(*parent, name): PartFolder(None, (*parent, plain[0])) for name in others}
            for image, part, role in _PAIRS if len(names) > 1 else ():
                images, parts = (
                    [name for name in names if re.fullmatch(one, name, re.I)] for one in (image, part)
                )
                if len(images) == len(parts) == 1:
                    found[*parent, parts[0]] = PartFolder(role, (*parent, images[0]))
    return found


def _find_splits(names: Collection[str]) -> dict[str, str]:
    """`seg_train` is a split beside `seg_test`. Alone, it may as well be a class such as `steam_train`."""
    named = {name: found for name in names if (found := parse_split_folder(name))}
    splits_with = Counter(rest for _, rest in set(named.values()))
    shared = [rest for rest, count in splits_with.items() if rest and count > 1]
    # trainA and trainB beside testA and testB are more than splits.
    return {name: split for name, (split, rest) in named.items() if not rest or [rest] == shared}


class FolderStructure:
    """The split and the class of each folder that holds images."""

    def __init__(self, folders: Collection[Folder], *, top_only: bool = False) -> None:
        """With `top_only`, only top folders named train, valid or test are splits, and classes come next."""
        self.warnings: list[str] = []
        if top_only:
            roots: dict[Folder, str | None] = {
                one[:1]: split for one in folders if one and (split := parse_split_name(one[0]))
            }
        else:
            roots = dict(self._find_split_folders(folders))
        roots = roots or {(): None}
        depth = len(next(iter(roots)))
        below = {folder: folder[depth:] for folder in folders if folder[:depth] in roots}
        if not top_only:
            below = self._find_class_folders(below, depth)
        self.places = {
            folder: Place(roots[folder[:depth]], rest[0] if rest else None) for folder, rest in below.items()
        }

    def place(self, files: Iterable[File]) -> Iterator[tuple[File, Place]]:
        """Yield the files that are in a split, each with its place."""
        return ((file, place) for file in files if (place := self.places.get(folder_of(file.path))))

    def skip_outside(self, files: Iterable[File], folders: Collection[Folder]) -> Iterator[SkippedFile]:
        """Account for the files that are in these folders, and in no split."""
        outside = set(folders) - self.places.keys()
        for path in (file.path for file in (files if outside else ()) if folder_of(file.path) in outside):
            yield SkippedFile(
                path, "Files outside the split folders are left out", "move them into one to pack them"
            )

    def drop_classes(self) -> None:
        self.places = {folder: Place(one.split, None) for folder, one in self.places.items()}

    def classes(self) -> list[str]:
        return sorted({name for _, name in self.places.values() if name is not None})

    def _find_split_folders(self, folders: Collection[Folder]) -> dict[Folder, str]:
        for depth in range(DEPTH - 1):
            roots = {
                (*parent, name): split
                for parent, names in _siblings(folders, depth).items()
                for name, split in _find_splits(names).items()
            }
            outside = [folder for folder in folders if folder[: depth + 1] not in roots]
            tops_inside, tops_outside = ({one[:1] for one in some} - {()} for some in (roots, outside))
            if not roots:
                continue
            if not outside or (
                len(set(roots.values())) > 1 and (not depth or len(tops_outside) <= len(tops_inside))
            ):
                return roots
            first = min(roots)
            has_classes = any(len(folder) > 1 and folder[:1] in roots for folder in folders)
            if not depth and parse_split_name(first[0]) and (has_classes or not tops_outside):
                return roots
            self.warnings.append(
                f"{'/'.join(first)}/ is not read as a split, since the folders beside it are not splits: "
                "if it is one, give it as the source, or set source.parts."
            )
            break
        return {}

    def _find_class_folders(self, below: dict[Folder, Folder], depth: int) -> dict[Folder, Folder]:
        """Each folder's path from its class on."""
        by_root: dict[Folder, dict[Folder, Folder]] = defaultdict(dict)
        for folder, rest in below.items():
            by_root[folder[:depth]][folder] = rest
        below = {}
        for root, own in by_root.items():
            while (name := _only_top(own)) and (is_container(name) or root[-1:] == (name,)):
                own = {folder: rest[1:] for folder, rest in own.items()}
            below |= own
        parents = {root[:-1] for root in by_root}
        if len(parents) > 1:
            return self._choose_class_level(below, parents, depth)
        levels = zip(*below.values(), strict=False)
        shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
        if shared and all(len(rest) > len(shared) for rest in below.values()):
            self.warnings.append(
                f"All images are under {'/'.join(shared)}/, so the folders in it are taken for the classes: "
                "if it is the one class, set source.layout to top."
            )
            return {folder: rest[len(shared) :] for folder, rest in below.items()}
        return below

    def _choose_class_level(
        self, below: dict[Folder, Folder], parents: set[Folder], depth: int
    ) -> dict[Folder, Folder]:
        """Several folders have splits of their own, as in `cat/train/` and `dog/train/`."""
        inner: defaultdict[Folder, set[str]] = defaultdict(set)
        for folder, rest in below.items():
            inner[folder[: depth - 1]].update(rest[:1])
        first, *others = inner.values()
        are_below = len(first) > 1 and all(names == first for names in others)
        if any(inner.values()):
            self.warnings.append(
                f"There are folders above the splits and below them, and those {'below' if are_below else 'above'} "
                "are taken for the classes: to choose, put {class} and {split} in source.parts."
            )
        level = next(at for at in range(depth) if len({parent[at] for parent in parents}) > 1)
        return below if are_below else {folder: folder[level:] for folder in below}


def _only_top(below: dict[Folder, Folder]) -> str | None:
    tops = {rest[:1] for rest in below.values()}
    return top[0] if len(tops) == 1 and (top := tops.pop()) else None
