"""Find label maps by their pixels, whatever their folders are called. Drawings and scans are none."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from packline.core.errors import Rejected
from packline.sources.parts.file_groups import FileGroup, FileGroups
from packline.storage.trees.base import Tree

LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".gif")
_MOST_GROUPS, _MOST_PAIRS = 30, 8
_MOST_BYTES, _MOST_PIXELS = 64 << 20, 64_000_000
_MOST_VALUES = 64
_PAPER_LEVEL = 200


class _Picture(NamedTuple):
    edges: list[int]  # sorted, since a photo may be stored on its side
    values: int = 0  # how many colours it has, or 0 for as many as a photo
    is_numbers: bool = False  # one band that is too dark, or too deep, to be looked at
    is_on_paper: bool = False


def _look_at(tree: Tree, path: str) -> _Picture:
    import numpy as np
    from PIL import Image

    from packline.imaging.decode import translate_decode_errors
    from packline.imaging.guards import check_pixels, configure_pillow
    from packline.imaging.signatures import identify

    kind = identify(data := tree.read(path, _MOST_BYTES))
    with configure_pillow(kind, _MOST_PIXELS), translate_decode_errors(data, kind):
        image = Image.open(io.BytesIO(data), formats=[kind])
        if not path.lower().endswith(LOSSLESS):
            return _Picture(sorted(image.size))
        check_pixels(*image.size, _MOST_PIXELS)
        if image.mode[0] in "IF":
            count = len(np.unique(np.asarray(image)))
            return _Picture(sorted(image.size), count * (count <= _MOST_VALUES), count <= _MOST_VALUES)
        colours = image.convert("RGBA").getcolors(min(_MOST_VALUES, max(4, image.width * image.height // 4)))
        grey = np.asarray(image.convert("L"))
    if not colours:
        return _Picture(sorted(image.size))
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    is_numbers = image.mode == "L" and int(grey.max()) < _PAPER_LEVEL
    return _Picture(
        sorted(image.size), len(colours), is_numbers, int(np.bincount(border).argmax()) >= _PAPER_LEVEL
    )


def are_photos(tree: Tree, paths: list[str]) -> bool:
    """Whether pictures that are named like label maps are plainly none, as in a `gt/` of clean photos."""
    import numpy as np

    from packline.imaging.label_maps import decode_label_map

    votes = []
    for path in paths[:_MOST_PAIRS]:
        with suppress(Rejected):
            values = decode_label_map(tree.read(path, _MOST_BYTES), _MOST_PIXELS).values
            codes = (
                values[..., :3] @ np.array([1 << 16, 1 << 8, 1])[: values.shape[2]]
                if values.ndim == 3
                else values
            )
            is_flat = codes.shape[1] < 2 or (codes[:, 1:] == codes[:, :-1]).mean() > 0.7
            votes.append(values.itemsize == 1 and not is_flat and len(np.unique(codes)) > _MOST_VALUES)
    return 2 * sum(votes) > len(votes)


def _are_maps(tree: Tree, pairs: list[tuple[str, str]], *, is_only_partner: bool) -> bool:
    maps, photos = [], []
    for map_path, photo_path in pairs[:_MOST_PAIRS]:
        try:
            if not (one := _look_at(tree, map_path)).values:
                return False
            photos.append(_look_at(tree, photo_path))
            maps.append(one)
        except Rejected:
            continue
    if 2 * sum(one.edges == photo.edges for one, photo in zip(maps, photos, strict=True)) <= len(maps):
        return False
    if all(one.values == 1 for one in maps):
        return False
    if all(one.is_numbers for one in maps):
        return not all(photo.is_numbers for photo in photos)
    if all(photo.values for photo in photos):
        return False
    # Classes often number their files alike, but then their sizes do not vary in step.
    sizes_vary = (
        len({tuple(one.edges) for one, photo in zip(maps, photos, strict=True) if one.edges == photo.edges})
        > 1
    )
    return sizes_vary or (is_only_partner and not all(one.is_on_paper for one in maps))


def find_label_maps(tree: Tree, groups: FileGroups) -> Iterator[list[FileGroup]]:
    """Yield the groups of each kind of label map. One group is looked at, and the others are known by their names."""
    found: set[FileGroup] = set()
    lossless = [group for group in groups.ids if group.ending.lower() in LOSSLESS]
    for group in islice(lossless, 0, None, 1 + len(lossless) // _MOST_GROUPS):
        if group in found:
            continue
        if photos := _find_photos(tree, groups, group, found):
            words = group.words - photos.words
            names = set() if words else set(group.folder) - set(photos.folder)
            alike = [
                one
                for one in lossless
                if one[1:] == group[1:] and words <= one.words and names <= {*one.folder}
            ]
            found.update(alike)
            yield alike


def _find_photos(
    tree: Tree, groups: FileGroups, maps: FileGroup, excluded: set[FileGroup]
) -> FileGroup | None:
    for partners in groups.find_partners_by_level(maps, excluded):
        # Another kind of label map may be as close as the photos are.
        partners = [one for one in partners if one.ending.lower() not in LOSSLESS] or partners
        for photos in partners[:3]:
            if _are_maps(tree, groups.list_pairs(maps, photos), is_only_partner=len(partners) == 1):
                return photos
    return None
