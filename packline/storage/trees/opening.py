"""The tree of a folder, a zip or a tar."""

from packline.storage.trees.base import Location, Skip, Tree
from packline.storage.trees.roots import folder_tree
from packline.storage.trees.tar import is_tar, open_tar, open_tar_start
from packline.storage.trees.zip import ZipTree, is_zip


def is_archive(path: Location) -> bool:
    return is_zip(path) or is_tar(path)


def open_tree(
    path: Location, skip: Skip = frozenset(), encoding: str | None = None, work: str | None = None
) -> Tree:
    """Without a folder to work in, a tar gives only its first members, which is enough to tell its layout."""
    if is_tar(path):
        return open_tar(path, encoding, work) if work else open_tar_start(path, encoding)
    return ZipTree(path, encoding) if is_zip(path) else folder_tree(path, skip)
