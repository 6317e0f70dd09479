"""A folder of `.npz` files, one record each."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import ArrayLayout, IgnoredFiles, ListingEntry
from packline.core.lazy import Lazy
from packline.core.recipe.source import SourceSettings
from packline.sources.arrays.npz import Layout as Fields
from packline.sources.arrays.npz import difference, layout_of
from packline.sources.layout import Layout
from packline.sources.sniffing import has_image_suffix
from packline.sources.sorted_files import sorted_files
from packline.storage.scratch import packed, scratch, unpacked
from packline.storage.trees.base import File, Location, Skip, Tree, suffix_of, too_large
from packline.storage.trees.roots import folder_tree, require

_SCHEMA = "CREATE TABLE layouts (layout TEXT, reason TEXT, detail BLOB)"
_NAMES_TO_LOOK_AT = 2000


def _is_npz(file: File) -> bool:
    return suffix_of(file.path) == "npz"


def _loaded(text: str) -> Fields:
    layout: Fields = json.loads(text)
    for entry in layout.values():
        if "shape" in entry:
            entry["shape"] = tuple(entry["shape"])
    return layout


class ArraysSource:
    fills_folder: ClassVar[bool] = True

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        self._path = path
        self._settings = settings
        self._tree = Lazy(lambda: folder_tree(path))

    @staticmethod
    def recognises(path: Location) -> bool:
        """`.npz` files and no images: beside images they are more likely masks or features."""
        if not path.is_dir():
            return False
        found = False
        for count, file in enumerate(folder_tree(path).files()):
            if isinstance(file, IgnoredFiles):
                continue
            if has_image_suffix(file.path):
                return False
            found = found or _is_npz(file)
            if count >= _NAMES_TO_LOOK_AT:
                break
        return found

    def list_items(self, skip: Skip) -> Iterator[ListingEntry]:
        require(self._path)
        if not self._path.is_dir():
            raise UsageError(f"{self._path} is no folder: give the folder of the .npz files.")
        tree = folder_tree(self._path, skip)
        with (
            sorted_files(tree, _is_npz, recursive=self._settings.recursive) as files,
            scratch(_SCHEMA) as database,
        ):
            folders = Layout(files.folders, top_only=self._settings.layout == "top")
            rows = tree.each(
                lambda file: self._examined(tree, file), (file for file, _ in files.placed(folders))
            )
            if not database.executemany("INSERT INTO layouts VALUES (?, ?, ?)", rows).rowcount:
                raise UsageError(
                    f"{self._path} holds no .npz files: check the path, or try source.kind auto."
                )
            commonest = database.execute(
                "SELECT layout FROM layouts WHERE layout != '' "
                "GROUP BY layout ORDER BY count(*) DESC, min(rowid)"
            ).fetchone()
            usual = commonest[0] if commonest else "{}"
            yield ArrayLayout(_loaded(usual))
            examined = database.execute("SELECT * FROM layouts ORDER BY rowid")
            for (file, (split, _)), (layout, reason, detail) in zip(
                files.placed(folders), examined, strict=True
            ):
                if reason:
                    file.problem = Rejected(Reason(reason), unpacked(detail))
                elif layout != usual:
                    file.problem = Rejected(Reason.MALFORMED, difference(_loaded(layout), _loaded(usual)))
                yield file.as_item(file.path, split, {})
            yield from files.outside(files.folders - folders.places.keys())
            yield from files.unused()

    def read(self, location: Any, fingerprint: str) -> bytes:
        return self._tree().read(location, self._settings.max_bytes)

    def _examined(self, tree: Tree, file: File) -> tuple[str, str, bytes]:
        try:
            if file.problem:
                raise file.problem
            if not file.size:
                raise Rejected(Reason.EMPTY, "the file is empty")
            if file.size > self._settings.max_bytes:
                raise too_large(file.path, self._settings.max_bytes)
            with tree.open(file.path) as stream:
                return json.dumps(layout_of(stream, self._settings.max_bytes)), "", b""
        except Rejected as problem:
            return "", problem.reason.value, packed(problem.detail)
