"""A folder of images, or a zip of one."""

import io
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

from packline.errors import Reason, Rejected, UsageError
from packline.recipe.model import SourceSettings
from packline.sources.base import Finding, Notice
from packline.sources.disk import require
from packline.sources.sniffing import is_image
from packline.sources.sorting import sorted_files
from packline.sources.trees import Tree
from packline.sources.zips import is_zip, open_tree
from packline.text.decoding import as_text


class FolderSource:
    fills_folder: ClassVar[bool] = True

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        self._path = path
        self._settings = settings

    @staticmethod
    def recognises(path: Path) -> bool:
        return path.is_dir() or is_zip(path)

    def findings(self, skip: frozenset[Path]) -> Iterator[Finding]:
        require(self._path)
        if not self.recognises(self._path):
            raise UsageError(f"{self._path} is neither a folder nor a .zip: give the folder of the images.")
        tree = open_tree(self._path, skip)
        with sorted_files(tree.files(recursive=self._settings.recursive), partial(is_image, tree)) as files:
            labels = {name: label for label, name in enumerate(files.classes())}
            has_captions = files.has_captions()
            unlabelled, first_unlabelled = 0, ""
            for file, split in files:
                fields: dict[str, Any] = {}
                folders = file.path.split("/")[1 if split else 0 : -1]
                if folders:
                    fields = {"label": labels[folders[0]], "class": folders[0]}
                elif labels and not file.problem:
                    unlabelled, first_unlabelled = unlabelled + 1, first_unlabelled or file.path
                if has_captions:
                    try:
                        fields["captions"] = self._captions(tree, files.text_beside(file.path))
                    except Rejected as problem:
                        file.problem = file.problem or problem
                yield file.as_item(file.path, split, fields)
            yield from files.left_out()
        if unlabelled:
            yield Notice(
                f"Images outside the class folders have no label ({unlabelled:,}, the first is "
                f"{first_unlabelled})."
            )

    def read(self, location: Any, fingerprint: str) -> bytes:
        return self._tree.read(location, self._settings.max_bytes)

    @cached_property
    def _tree(self) -> Tree:
        return open_tree(self._path)

    def _captions(self, tree: Tree, path: str | None) -> list[str]:
        if path is None:
            return []
        try:
            with as_text(io.BytesIO(tree.read(path, self._settings.max_bytes)), path) as text:
                caption = text.read().strip()
        except UsageError as error:
            raise Rejected(Reason.MALFORMED, str(error)) from None
        return [caption] if caption else []
