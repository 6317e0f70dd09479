"""The few steps that differ between a source on disk and one at a URL."""

from pathlib import Path

from packline.core.errors import UsageError
from packline.storage import objects
from packline.storage.trees.base import Location, Skip
from packline.storage.trees.bucket import BucketTree
from packline.storage.trees.disk import DiskTree, require_on_disk


def require(path: Location) -> None:
    """Refuse a source that isn't there or can't be read."""
    if isinstance(path, Path):
        require_on_disk(path)
    elif not path.is_dir() and not objects.exists(path.url):
        raise UsageError(f"The source {path} does not exist: check the path.")


def folder_tree(path: Location, skip: Skip = frozenset()) -> DiskTree | BucketTree:
    return DiskTree(path, skip) if isinstance(path, Path) else BucketTree(path, skip)


def is_file(path: Location) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False
