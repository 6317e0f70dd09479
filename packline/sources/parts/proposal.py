"""Propose `source.parts` for a folder whose pictures pair up in a way that no known layout has."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from packline.core.splits import parse_plain_split
from packline.sources.catalog import FileCatalog
from packline.sources.folders import find_part_folders
from packline.sources.parts.file_groups import MAP_WORDS, NAMINGS, PART_WORDS, FileGroup, FileGroups
from packline.sources.parts.map_search import LOSSLESS, are_photos, find_label_maps
from packline.sources.parts.pair_search import find_photo_pairs
from packline.sources.parts.patterns import Pattern, make_part_key
from packline.storage.trees.base import Tree

_PART_SUFFIX = re.compile(rf"(?i)[_.-](?!hr)({PART_WORDS})|x\d")
_MOST_SPLITS = 5

# The groups of one part, each with that of its photos.
_Partners = Mapping[FileGroup, FileGroup]


class Proposal(NamedTuple):
    example: tuple[str, str]  # the paths of a part and of its photo
    parts: dict[str, Any] | None  # None if no patterns were found that read the folder right
    is_by_pixels: bool  # no name says that they are parts


def propose_parts(files: FileCatalog, tree: Tree, *, with_pairs: bool) -> Proposal | None:
    roots, may_have_pairs = (
        find_part_folders(files.folders),
        with_pairs and len(files.folders) > 1 and files.has_namesakes(),
    )
    if not roots and not may_have_pairs and not any(files.images_ending(*LOSSLESS)):
        return None
    for naming in NAMINGS:
        groups, kinds = FileGroups(files, naming), defaultdict[str, list[FileGroup]](list)
        for group in groups.ids:
            root = next((name for at, name in enumerate(group.folder, 1) if group.folder[:at] in roots), "")
            if root or (_PART_SUFFIX.match(group.suffix) and group.ending.lower() in LOSSLESS):
                kinds[f"{root} {group.suffix}"].append(group)
        if is_by_pixels := not kinds:
            kinds |= {f"mask{number}": own for number, own in enumerate(find_label_maps(tree, groups), 1)}
        if not kinds and may_have_pairs and (pairs := find_photo_pairs(tree, groups)):
            kinds[pairs.name] = pairs.groups
        parts = {group for own in kinds.values() for group in own}
        partners = {
            words: found
            for words, own in kinds.items()
            if (found := {one: photos[0] for one in own if (photos := groups.find_partners(one, parts))})
        }
        if partners:
            first = next(iter(next(iter(partners.values())).items()))
            depths = {len(photos.folder) for own in partners.values() for photos in own.values()}
            photos = [group for group in groups.ids if group not in parts and len(group.folder) in depths]
            return Proposal(
                groups.list_pairs(*first)[0], _write_parts(tree, groups, photos, partners), is_by_pixels
            )
    return None


def _write_parts(
    tree: Tree, groups: FileGroups, photos: Sequence[FileGroup], partners: Mapping[str, _Partners]
) -> dict[str, Any] | None:
    parts: dict[str, Any] = {"image": _write_pattern(photos, {})}
    image = Pattern(parts["image"])
    captured = {one: image.match(one.path_of(groups.ids[one][0])) or {} for one in photos}
    for words in sorted(partners, key=lambda words: (not re.search("(?i)label|mask|class", words), words)):
        own = partners[words]
        part: dict[str, Any] = {"path": _write_pattern(list(own), {one: captured[own[one]] for one in own})}
        if not _is_right(groups, photos, own, image, Pattern(part["path"])):
            return None
        splits = {captured[one].get("split") for one in own.values()}
        if any(captured[one].get("split") in splits for one in set(photos) - set(own.values())):
            part["optional"] = True
        name = (re.findall("[a-z][a-z0-9]*", words.lower()) or ["part"])[-1][:25]
        if not re.search(f"(?i){MAP_WORDS}|depth|ground", words) or "color" in name:
            name = "lq" if re.search(r"(?i)l[rq]|x\d", words) and "lq" not in parts else name
        elif "depth" not in name and are_photos(
            tree, [path for path, _ in groups.list_pairs(*min(own.items()))]
        ):
            name = "target" if name == "mask" else name
        elif "mask" not in parts and "depth" not in name:
            name = "mask"
        else:
            name, part["type"] = f"{name}_map", "label_map"
        parts[name] = part if len(part) > 1 else part["path"]
    return _name_class_folder(parts)


def _name_class_folder(parts: dict[str, Any]) -> dict[str, Any]:
    """MVTec has a folder for each kind of defect, and one of good pictures that have no masks."""
    mask, folders = parts.get("mask"), re.findall(r"\{folder\d*\}", parts["image"])
    if not (folders and isinstance(mask, dict) and mask.get("optional") and "ground_truth/" in mask["path"]):
        return parts
    image, path = (text.replace(folders[-1], "{class}") for text in (parts["image"], mask["path"]))
    return parts | {"image": image, "mask": mask | {"path": path}}


def _write_pattern(groups: Sequence[FileGroup], captured: Mapping[FileGroup, Mapping[str, str]]) -> str:
    """For a part, `captured` has what the image's pattern captures from each group's photos."""
    prefix, suffix, ending = (
        values[0] if len(set(values)) == 1 else "*"
        for values in zip(*(one[1:] for one in groups), strict=True)
    )
    name = f"{prefix.strip('*')}{{id}}{suffix.strip('*')}{'.*' if ending == '*' else ending}"
    if len({len(one.folder) for one in groups}) > 1:
        return f"**/{name}"
    levels: list[str] = []
    for names in zip(*(one.folder for one in groups), strict=True):
        same = (
            f"{{{key}}}"
            for key in captured.get(groups[0], ())
            if key != "id" and names == tuple(captured[one].get(key) for one in groups)
        )
        count = sum(level.startswith("{folder") for level in levels)
        varying = "*" if captured else f"{{folder{count + 1 if count else ''}}}"
        levels.append(
            next(same, None) or _write_split(set(names)) or (varying if len(set(names)) > 1 else names[0])
        )
    return "/".join([*levels, name])


def _write_split(names: set[str]) -> str | None:
    """`train_img` and `val_img` give `{split}_img`."""
    if len(names) > _MOST_SPLITS:
        return None
    start = re.sub(r"[^_ -]*$", "", posixpath.commonprefix(list(names)))
    end = re.sub(r"^[^_ -]*", "", posixpath.commonprefix([name[::-1] for name in names])[::-1])
    for before, after in (("", ""), ("", end), (start, "")):
        if any(parse_plain_split(name.removeprefix(before).removesuffix(after)) for name in names):
            return f"{before}{{split}}{after}"
    return None


def _is_right(
    groups: FileGroups, photos: Sequence[FileGroup], partners: _Partners, image: Pattern, part: Pattern
) -> bool:
    """Whether the patterns take each photo as a record of its own, and give each part to its photo alone."""
    shared = [name for name in part.names if name in image.names]
    by_key, ids = defaultdict[str, list[str]](list), set()
    paths = [group.path_of(one) for group in photos for one in groups.ids[group]]
    for path in paths:
        if (values := image.match(path)) is None or part.match(path) is not None:
            return False
        by_key[make_part_key(shared, values)].append(path)
        ids.add(make_part_key(image.names, values))
    return len(ids) == len(paths) and all(
        (values := part.match(path)) is not None and by_key[make_part_key(shared, values)] == [photo]
        for pair in partners.items()
        for path, photo in groups.list_pairs(*pair)
    )
