"""What the sources that are files in a folder or a zip have in common."""

import io
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from packline.core.bundles import join_bundle
from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import Item, ListingEntry
from packline.core.lazy import Lazy
from packline.core.recipe.source import SourceSettings
from packline.core.text import open_text
from packline.sources.base import Prefetching, work_of
from packline.storage.trees.base import File, Location, Skip, Tree
from packline.storage.trees.opening import is_archive, open_tree
from packline.storage.trees.roots import require
from packline.storage.trees.zip import ZipTree

# For the text of one image: its caption, or its objects.
_MOST_TEXT_BYTES = 16 << 20


class TreeSource(Prefetching):
    """An item's location is its file's path, or a path for each of its parts."""

    fills_folder: ClassVar[bool] = True

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        self.path, self.settings = path, settings
        self._tree = Lazy(lambda: open_tree(self.root(), encoding=settings.encoding, work=work_of(settings)))

    def root(self) -> Location:
        """The folder or zip that the paths are relative to."""
        if not self.path.is_dir() and not is_archive(self.path):
            raise UsageError(f"{self.path} is no folder, zip or tar: give the folder of the images.")
        return self.path

    @abstractmethod
    def list_tree(self, tree: Tree) -> Iterator[ListingEntry]: ...

    def list_items(self, skip: Skip) -> Iterator[ListingEntry]:
        require(self.path)
        yield from self.list_tree(
            tree := open_tree(self.root(), skip, self.settings.encoding, work_of(self.settings))
        )
        if isinstance(tree, ZipTree):
            yield from tree.garbled_names()

    def prefetch(self, location: Any) -> None:
        for path in location.values() if isinstance(location, dict) else [location]:
            self._tree().prefetch(path)

    def read(self, location: Any, fingerprint: str) -> bytes:
        if not isinstance(location, dict):
            return self._tree().read(location, self.settings.max_bytes)
        parts = {name: self._tree().read(path, self.settings.max_bytes) for name, path in location.items()}
        return join_bundle(parts.pop("image"), parts)

    def small_file(self, tree: Tree, path: str) -> bytes:
        limit = min(_MOST_TEXT_BYTES, self.settings.max_bytes)
        try:
            return tree.read(path, limit)
        except Rejected as problem:
            if problem.reason is Reason.TOO_LARGE and limit == _MOST_TEXT_BYTES:
                raise Rejected(
                    Reason.TOO_LARGE, f"{path} has over {limit:,} bytes, the most for one image"
                ) from None
            raise

    def text_of(self, tree: Tree, path: str) -> str:
        """Raises Rejected."""
        try:
            with open_text(io.BytesIO(self.small_file(tree, path)), path, self.settings.encoding) as text:
                return text.read()
        except UsageError as error:
            raise Rejected(Reason.MALFORMED, str(error)) from None


def add_parts(item: Item, parts: Mapping[str, File]) -> None:
    """A change to any of the files is then a change to the item."""
    if parts:
        item.location = {"image": item.location} | {name: file.path for name, file in parts.items()}
    for file in parts.values():
        item.fingerprint, item.stamp = f"{item.fingerprint} {file.fingerprint}", f"{item.stamp} {file.stamp}"
        item.size, item.problem = item.size + file.size, item.problem or file.problem
