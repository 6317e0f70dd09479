"""Where a run's stores end up. They are always built, and checked, in a local `Output`."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from packline.dataset import publishing
from packline.dataset.checks import Depth, check_store
from packline.dataset.manifest import Manifest, StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.ownership import check_names
from packline.dataset.stores import StoreRef
from packline.storage.disk import write_atomically
from packline.workers.pool import Workers


class Destination:
    """A folder on disk: the output itself."""

    is_remote = False

    def __init__(self, output: OutputFolder) -> None:
        self.output = output
        self.name = str(output.path)

    @contextmanager
    def taken(self, workers: Workers, on_wait: Callable[[], None] | None) -> Iterator[None]:
        """Hold the lock, and finish any publishing that an earlier run began."""
        check_names(self.output)
        with self.output.locked(on_wait):
            publishing.finish_pending(self.output, workers)
            yield

    def is_occupied(self, name: str) -> bool:
        """Whether something that is not in the manifest has a store's name."""
        path = self.output.store(name)
        return os.path.lexists(path) and (path.is_symlink() or not path.is_dir() or any(path.iterdir()))

    def is_untouched(self, store: StoreRef) -> bool:
        """True where that is known without opening the store."""
        return False

    def has_every_key(self, store: StoreRef, workers: Workers) -> bool:
        return self.is_untouched(store) or check_store(workers, self.fetched(store), Depth.SCAN).ok

    def fetched(self, store: StoreRef) -> StoreRef:
        """Make sure that a published store is at its local path."""
        return store

    def shared_stage(self, token: str, *, on_cluster: bool) -> str:
        """The place where workers put a stage's chunks and shards."""
        return str(self.output.stage(token).path)

    def gather_shards(self, token: str) -> None:
        """Make sure that the shards which workers wrote are in the local stage."""

    def publish(self, staged: Mapping[str, StoreEntry]) -> list[str]:
        """Return warnings."""
        return publishing.publish(self.output, staged)

    def write_manifest(self, manifest: Manifest) -> None:
        manifest.write(self.output.home)

    def write_file(self, name: str, data: bytes) -> None:
        write_atomically(self.output.home / name, data)

    def tidy(self) -> None:
        """Delete what the manifest and the remaining stages no longer need."""
        publishing.remove_old_indexes(self.output, self.output.manifest())

    def reworded(self, text: str) -> str:
        """Put the destination's name where the text has the local folder's."""
        return text.replace(str(self.output.path), self.name)
