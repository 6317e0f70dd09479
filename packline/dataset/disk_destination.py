"""An output in a folder on disk."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from packline.dataset import publishing
from packline.dataset.destination import Destination
from packline.dataset.manifest import Manifest, StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.ownership import check_names
from packline.dataset.stores import IndexedStore
from packline.storage.disk import write_atomically
from packline.workers.pool import Workers


class DiskDestination(Destination):
    is_remote = False

    def __init__(self, output: OutputFolder) -> None:
        super().__init__(output, str(output.path))

    @contextmanager
    def taken(self, workers: Workers, on_wait: Callable[[], None] | None) -> Iterator[None]:
        check_names(self.output)
        with self.output.locked(on_wait):
            publishing.finish_pending(self.output, workers)
            yield

    def is_occupied(self, name: str) -> bool:
        path = self.output.store(name)
        return os.path.lexists(path) and (path.is_symlink() or not path.is_dir() or any(path.iterdir()))

    def is_untouched(self, store: IndexedStore) -> bool:
        return False

    def fetched(self, store: IndexedStore) -> IndexedStore:
        return store

    def shared_stage(self, token: str, *, on_cluster: bool) -> str:
        return str(self.output.stage(token).path)

    def gather_shards(self, token: str) -> None:
        """Workers write them in place."""

    def publish(self, staged: Mapping[str, StoreEntry]) -> list[str]:
        return publishing.publish(self.output, staged)

    def retire(self, store: IndexedStore) -> list[str]:
        return publishing.retire(self.output, store)

    def write_manifest(self, manifest: Manifest) -> None:
        manifest.write(self.output.home)

    def write_file(self, name: str, data: bytes) -> None:
        write_atomically(self.output.home / name, data)

    def tidy(self) -> None:
        publishing.remove_old_indexes(self.output, self.output.manifest())
