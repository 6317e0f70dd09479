"""A quick look into a source, to detect its layout. It lists little, however large the source is."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from packline.core.errors import DataError, Rejected
from packline.core.own_files import MANIFEST, MANIFEST_START
from packline.core.splits import parse_split_folder
from packline.sources.sniffing import has_image_suffix
from packline.storage.backend import get_storage
from packline.storage.trees.base import File, Location, Tree, is_junk, stem_of
from packline.storage.trees.opening import is_archive, open_tree
from packline.storage.trees.tar import is_tar

_NAMES, _FOLDERS, _DEPTH, _OTHER_FOLDERS = 2000, 40, 4, 2
_HEAD_BYTES = 1 << 16
_DATA_FOLDER = re.compile(
    r"(?i)(images?|labels?)(_\d)?|meta|lists?|ann(o|otations?)?|jsons?|labeltxt.*|jpegimages|segmentationclass|voc.*|data|obj_\w+_data"
)


class SourceProbe:
    """One probe serves the detection of every layout."""

    def __init__(self, path: Location, options: Mapping[str, Any] | None = None) -> None:
        """`options` are the recipe's, not yet validated."""
        self.path, self.options = path, options or {}
        self.tree: Tree = open_tree(path)
        self.is_tree = path.is_dir() or is_archive(path)
        # The first files of the top folder (""), and of the folders that usually hold data ("a/b/").
        self.files: dict[str, list[str]] = defaultdict(list)
        self._heads: dict[str, bytes] = {}
        with suppress(DataError):
            if is_archive(path):
                for file in self.tree.files():
                    if isinstance(file, File):
                        folder, slash, name = file.path.rpartition("/")
                        self.files[folder + slash].append(name)
            elif self.is_tree:
                self._list_top_folders(path)

    def _list_top_folders(self, root: Location) -> None:
        waiting = [""]
        for folder in islice(waiting, _FOLDERS):
            names = sorted(name for name in islice(_list_names(root / folder), _NAMES) if not is_junk(name))
            inner = [name for name in names if name.endswith("/")]
            self.files[folder] = [name for name in names if not name.endswith("/")]
            if folder.count("/") < _DEPTH:
                likely = (
                    name for name in inner if _DATA_FOLDER.fullmatch(name[:-1]) or parse_split_folder(name)
                )
                # A few other folders at the top show whether a tool has labelled batches of pictures.
                chosen = inner if len(inner) == 1 else list(likely) or inner[: _OTHER_FOLDERS * (not folder)]
                waiting += [folder + name for name in chosen]

    def paths(self, *endings: str) -> Iterator[str]:
        for folder, names in list(self.files.items()):
            yield from (folder + name for name in names if name.lower().endswith(endings))

    def head(self, path: str) -> bytes:
        if path not in self._heads:
            self._heads[path] = read_head(self.tree, path)
        return self._heads[path]

    @cached_property
    def own_head(self) -> bytes:
        """The start of the source, where that is one file."""
        return read_head(open_tree(self.path.parent), self.path.name)

    @property
    def is_output(self) -> bool:
        return MANIFEST in self.files[""] and bool(MANIFEST_START.match(self.head(MANIFEST)))

    def walk(self) -> Iterator[File]:
        """Yield every file, in no special order. Stop as soon as possible."""
        return (file for file in (self.tree.files() if self.is_tree else ()) if isinstance(file, File))

    @cached_property
    def store_path(self) -> Path | None:
        """A local path at which to look for a store. For a URL that looks like one, it is a cached copy."""
        from packline.dataset.local_copies import local_copy
        from packline.sources.store_copy import looks_like_a_store

        if is_tar(self.path) and _is_tar_of_a_folder(self.files):
            return None
        if isinstance(self.path, Path):
            return self.path
        return local_copy(self.path.url) if looks_like_a_store(self.path) else None


def read_head(tree: Tree, path: str) -> bytes:
    """Return the start of a file, without zero bytes so that ASCII words are found in UTF-16 too."""
    with suppress(Rejected), tree.open(path) as file:
        return file.read(_HEAD_BYTES).replace(b"\0", b"")
    return b""


def _is_tar_of_a_folder(files: Mapping[str, list[str]]) -> bool:
    """Otherwise it is a WebDataset shard, whose images lie at the top or beside labels or JSON of the same name."""
    files = {folder: names for folder, names in files.items() if names}
    images = {
        folder + stem_of(name) for folder, names in files.items() for name in names if has_image_suffix(name)
    }
    labels = {
        folder + stem_of(name)
        for folder, names in files.items()
        for name in names
        if name.endswith((".cls", ".json"))
    }
    has_voc = any(name.endswith(".xml") for names in files.values() for name in names)
    return images.isdisjoint(labels) and (has_voc or any(files.keys() - {""}))


def _list_names(folder: Location) -> Iterator[str]:
    """Those of folders end in a slash."""
    if not isinstance(folder, Path):
        yield from (one.name for one in islice(get_storage(folder.url).level(folder.url), 1000))
        return
    with suppress(OSError), os.scandir(os.fsencode(folder)) as entries:
        for entry in entries:
            yield entry.name.decode("utf-8", "surrogateescape") + "/" * (
                os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            )
