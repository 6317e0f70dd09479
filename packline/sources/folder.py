"""A folder of images, or a zip of one."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import Declared, Listed, Notice
from packline.core.once import Once
from packline.core.recipe.model import SourceSettings
from packline.core.schema import CLASS_FIELDS
from packline.core.text import as_text
from packline.sources.base import Prefetching
from packline.sources.sniffing import is_image
from packline.sources.sorted_files import sorted_files
from packline.storage.trees.base import File, Location, Skip, Tree
from packline.storage.trees.roots import require
from packline.storage.trees.zip import is_zip, open_tree

# A file, its split, and its captions if it has that field.
_Captioned = tuple[File, str | None, list[str] | None]


class FolderSource(Prefetching):
    fills_folder: ClassVar[bool] = True

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        self._path = path
        self._settings = settings
        self._tree = Once(partial(open_tree, path))

    @staticmethod
    def recognises(path: Location) -> bool:
        return path.is_dir() or is_zip(path)

    def list_items(self, skip: Skip) -> Iterator[Listed]:
        require(self._path)
        if not self.recognises(self._path):
            raise UsageError(f"{self._path} is neither a folder nor a .zip: give the folder of the images.")
        tree = open_tree(self._path, skip)
        with sorted_files(tree, partial(is_image, tree), recursive=self._settings.recursive) as files:
            found: Iterator[_Captioned] = ((file, split, None) for file, split in files)
            if files.has_captions():
                texts = ((file, split, files.text_beside(file.path)) for file, split in files)
                found = tree.each(partial(self._captioned, tree), texts)
            unlabelled, first_unlabelled = 0, ""
            by_class = {name: {"label": label, "class": name} for label, name in enumerate(files.classes())}
            if by_class:
                yield Declared(CLASS_FIELDS, dict(enumerate(by_class)))
            for file, split, captions in found:
                fields: dict[str, Any] = {}
                folders = file.path.split("/")[1 if split else 0 : -1]
                if folders:
                    fields = by_class[folders[0]]
                elif by_class and not file.problem:
                    unlabelled, first_unlabelled = unlabelled + 1, first_unlabelled or file.path
                if captions is not None:
                    fields = {**fields, "captions": captions}
                yield file.as_item(file.path, split, fields)
            yield from files.left_out()
        if unlabelled:
            yield Notice(
                f"Images outside the class folders have no label ({unlabelled:,}, the first is "
                f"{first_unlabelled})."
            )

    def prefetch(self, location: Any) -> None:
        self._tree().prefetch(location)

    def read(self, location: Any, fingerprint: str) -> bytes:
        return self._tree().read(location, self._settings.max_bytes)

    def _captioned(self, tree: Tree, found: tuple[File, str | None, str | None]) -> _Captioned:
        file, split, text = found
        try:
            return file, split, self._captions(tree, text)
        except Rejected as problem:
            file.problem = file.problem or problem
            return file, split, None

    def _captions(self, tree: Tree, path: str | None) -> list[str]:
        if path is None:
            return []
        data = tree.read(path, self._settings.max_bytes)
        try:
            with as_text(io.BytesIO(data), path, self._settings.encoding) as text:
                caption = text.read().strip()
        except UsageError as error:
            raise Rejected(Reason.MALFORMED, str(error)) from None
        return [caption] if caption else []
