"""Find the tables that describe a folder's images."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from packline.core.items import SkippedFile
from packline.core.splits import find_split_in_path, parse_plain_split
from packline.sources.folders import FolderStructure, find_false_class, find_part_folders, folder_of
from packline.sources.probe import SourceProbe
from packline.sources.sniffing import has_image_suffix
from packline.sources.unread_labels import list_named_pictures
from packline.sources.unused_files import describe_unused
from packline.storage.trees.base import stem_of, suffix_of
from packline.storage.trees.roots import is_file

ROBOFLOW_TAGS = "_classes.csv"
# Hugging Face's names. `metadata.parquet` has no pixels in it.
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_IN_SPLITS = (*_METADATA, "_annotations.csv", ROBOFLOW_TAGS)
_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")
_PATH_KEY = re.compile(
    rb'(?is)[^{]*\{(?:[^{}]|\{[^{}]*\})*?"(?:images?|(?:file|image|img)_?(?:name|path)|path)"\s*:\s*\[?\s*"'
)
_LABEL_COLUMN = re.compile(
    rb"(?i)\b(labels?|class|category|tags|captions?|text|xmin|conversations|messages)\b"
)
_MOST_TABLES, _MOST_FILES = 12, 200_000


def find_named_tables(probe: SourceProbe) -> list[str]:
    """Find the table at the top of a folder or an archive, or else those in its splits' folders."""
    if probe.path.is_dir() and (found := [name for name in _METADATA if is_file(probe.path / name)]):
        return [name for name in found if name != _METADATA[2]] or found
    folders = [folder for folder in probe.files if parse_plain_split(posixpath.basename(folder[:-1]))]
    found = [name for name in (*_METADATA, ROBOFLOW_TAGS) if name in probe.files[""]]
    inner = (folder + name for folder in sorted(folders) for name in _IN_SPLITS)
    return found or ([] if probe.is_output else [one for one in inner if not probe.tree.file(one).problem])


def is_json_table(head: bytes) -> bool:
    """An array of objects, or an object a line, with the path of an image."""
    is_array = re.match(rb"[^{]*\[", head)
    is_lines = re.match(rb"[^{]*\{[^\r\n]*\}[ \t]*[\r\n]+\s*\{", head)
    return bool(is_array or is_lines) and any(
        _PATH_KEY.match(head, at.start()) for at in islice(re.finditer(rb"\{", head), 200)
    )


def find_other_tables(probe: SourceProbe) -> list[str]:
    """Find the one table that names the images, or one for each split."""
    named = (
        {}
        if probe.is_output
        else dict(filter(lambda one: one[1], islice(_list_candidates(probe), _MOST_TABLES)))
    )
    if not named:
        return []
    missing, folders = {name for names in named.values() for name in names}, set()
    for file in islice(probe.walk(), _MOST_FILES):
        if has_image_suffix(file.path):
            name = posixpath.basename(file.path)
            missing -= {name, stem_of(name)}
            folders.add(folder_of(file.path))
    tables = sorted(path for path, names in named.items() if 3 * len(names - missing) >= len(names))
    splits = set(map(find_split_in_path, tables))
    if len(tables) > 1 and (len(splits) < len(tables) or None in splits):
        return []
    # Folders may say more than the table does.
    classes = FolderStructure(folders).classes()
    has_classes = len(classes) > 1 and not find_false_class(classes)
    has_labels = len(tables) > 1 or any(_LABEL_COLUMN.search(_read_header(probe, path)) for path in tables)
    return [] if find_part_folders(folders) or (has_classes and not has_labels) else tables


def _read_header(probe: SourceProbe, path: str) -> bytes:
    return (
        probe.head(path)
        if "json" in suffix_of(path)
        else b" ".join(probe.head(path).splitlines()[: 1 + 4 * path.lower().endswith("sv")])
    )


def _list_candidates(probe: SourceProbe) -> Iterator[tuple[str, set[str]]]:
    """Yield each file that may be a table, with the names of the first images that it lists."""
    for folder, names in list(probe.files.items()):
        own = [
            name for name in names if name.lower().endswith(_SUFFIXES) and "submission" not in name.lower()
        ]
        stems = {stem_of(name) for name in names if has_image_suffix(name)}
        for path in (
            folder + name for name in own * (len(own) <= _MOST_TABLES) if stem_of(name) not in stems
        ):
            head = probe.head(path)
            if isinstance(describe_unused(path), SkippedFile) and (
                suffix_of(path) != "json" or is_json_table(head)
            ):
                listed = list_named_pictures(path, head.decode("utf-8", "ignore"))
                yield path, {posixpath.basename(name) for name in listed}
