"""Propose `source.parts` for a folder whose file names pair up in a way that no known layout has."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from packline.core.splits import parse_plain_split
from packline.sources.catalog import FileCatalog
from packline.sources.folders import find_part_folders, folder_of

_MAPS = "mask|seg|label|gt|instance|trimap|ann"
_WORDS = f"{_MAPS}|depth|matte|target|lr|lq|hr"
# An id, what is the same after it in all files of a part, and the ending.
_NAME = re.compile(rf"(?i)(.+?)((?:[_.-](?:{_WORDS}|(?:left)?ima?g|rgb|sat)[\w-]*|(?<=\d)x\d)?)(\.\w+)")
_PART_SUFFIX = re.compile(rf"(?i)[_.-]({_WORDS})|x\d")
_LOSSLESS = (".png", ".tif", ".tiff")
_SAMPLE = 2000


def _folder_pattern(folders: Iterable[Sequence[str]]) -> str:
    folders = list(folders)
    if len(set(map(len, folders))) > 1:
        return "**/"
    levels = (set(names) for names in zip(*folders, strict=True))
    return "".join(
        "{split}/" if all(map(parse_plain_split, names)) else f"{min(names)}/" if len(names) == 1 else "*/"
        for names in levels
    )


def propose_parts(files: FileCatalog) -> dict[str, Any] | None:
    roots = find_part_folders(files.folders)
    if not roots and not any(
        _PART_SUFFIX.search(file.path.rpartition("/")[2]) for file in files.images_ending(*_LOSSLESS)
    ):
        return None
    # By kind of file, each id's folder. Sampling by the id keeps the parts of a record together.
    kinds: dict[tuple[str, str, str], dict[str, list[str]]] = defaultdict(dict)
    every = 1 + sum(1 for _ in files.of_kind()) // _SAMPLE
    for file in files.of_kind():
        *folder, name = file.path.split("/")
        if (named := _NAME.fullmatch(name)) and not zlib.crc32(named[1].encode(errors="replace")) % every:
            own = folder_of(file.path)
            root = next((own[at] for at in range(len(own)) if own[: at + 1] in roots), "")
            kinds[root, named[2], named[3]][named[1]] = folder
    photos = [kind for kind in kinds if not kind[0] and not _PART_SUFFIX.match(kind[1].replace("_hr", ""))]
    if not photos:
        return None
    image = max(photos, key=lambda kind: len(kinds[kind]))
    others = [
        kind
        for kind, ids in kinds.items()
        if kind not in photos and 2 * len(ids.keys() & kinds[image].keys()) > len(ids)
    ]

    def pattern(kind: tuple[str, str, str]) -> str:
        return f"{_folder_pattern(kinds[kind].values())}{{id}}{kind[1]}{kind[2]}"

    parts: dict[str, Any] = {"image": pattern(image)}
    for kind in sorted(others, key=lambda kind: (not re.search("(?i)label|mask|class", "".join(kind)), kind)):
        words = f"{kind[0]} {kind[1]}"
        name = re.findall("[a-z][a-z0-9]*", words.lower())[-1][:30]
        if not re.search(f"(?i){_MAPS}|depth", words):
            parts["lq" if re.search(r"(?i)l[rq]|x\d", words) and "lq" not in parts else name] = pattern(kind)
        elif "mask" not in parts and "depth" not in name:
            parts["mask"] = pattern(kind)
        else:
            parts[f"{name}_map"] = {"path": pattern(kind), "type": "label_map"}
    return parts if others else None
