"""Where a run's stores end up. They are always built, and checked, in a local `OutputFolder`."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from packline.dataset import publishing
from packline.dataset.manifest import Manifest, StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.ownership import check_names
from packline.dataset.stores import IndexedStore
from packline.storage.disk import write_atomically
from packline.workers.pool import Workers


class Destination:
    """An output on disk, where that folder is the output itself. `BucketDestination` adds object storage."""

    is_remote = False

    def __init__(self, output: OutputFolder, name: str | None = None) -> None:
        self.output, self.name = output, name or str(output.path)

    @contextmanager
    def lock(self, workers: Workers, on_wait: Callable[[], None] | None) -> Iterator[None]:
        """Hold the lock, and finish any publishing that an earlier run began."""
        check_names(self.output)
        with self.output.lock(on_wait):
            publishing.finish_pending(self.output, workers)
            yield

    def is_occupied(self, name: str) -> bool:
        """Tell whether something that is not in the manifest has a store's name."""
        path = self.output.store(name)
        return os.path.lexists(path) and (path.is_symlink() or not path.is_dir() or any(path.iterdir()))

    def is_untouched(self, store: IndexedStore) -> bool:
        """Return True only if that is known without opening the store."""
        return False

    def fetch(self, store: IndexedStore) -> IndexedStore:
        """Make sure that a published store is at its local path."""
        return store

    def shared_stage(self, token: str, *, on_cluster: bool) -> str:
        """Return the folder in which workers put a staged store's chunks and shards."""
        return str(self.output.stage(token).path)

    def gather_shards(self, token: str) -> None:
        """Make sure that the shards which workers wrote are in the local staging folder."""

    def publish(self, staged: Mapping[str, StoreEntry]) -> list[str]:
        """Give the stores their final names. Returns warnings."""
        return publishing.publish(self.output, staged)

    def retire(self, store: IndexedStore) -> list[str]:
        """Remove a store that one of another format replaces. Returns warnings."""
        return publishing.retire(self.output, store)

    def write_manifest(self, manifest: Manifest) -> None:
        manifest.write(self.output.home)

    def write_file(self, name: str, data: bytes) -> None:
        write_atomically(self.output.home / name, data)

    def move_in(self, file: Path) -> str:
        """Put a file of any size beside the manifest, and return where it is."""
        return str(file.replace(self.output.home / file.name))

    def remove_unused(self) -> None:
        """Delete what the manifest and the remaining staged stores no longer need."""
        publishing.remove_old_indexes(self.output, self.output.manifest())

    def replace_local_path(self, text: str) -> str:
        """Put the destination's name where the text has the local folder's."""
        return text.replace(str(self.output.path), self.name)
