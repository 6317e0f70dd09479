"""Where a run's stores end up. They are always built, and checked, in a local `OutputFolder`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import ClassVar

from packline.dataset.manifest import Manifest, StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.stores import IndexedStore
from packline.workers.pool import Workers


class Destination(ABC):
    is_remote: ClassVar[bool]

    def __init__(self, output: OutputFolder, name: str) -> None:
        self.output = output
        self.name = name

    @abstractmethod
    def taken(self, workers: Workers, on_wait: Callable[[], None] | None) -> AbstractContextManager[None]:
        """Hold the lock, and finish any publishing that an earlier run began."""

    @abstractmethod
    def is_occupied(self, name: str) -> bool:
        """Whether something that is not in the manifest has a store's name."""

    @abstractmethod
    def is_untouched(self, store: IndexedStore) -> bool:
        """True where that is known without opening the store."""

    @abstractmethod
    def fetched(self, store: IndexedStore) -> IndexedStore:
        """Make sure that a published store is at its local path."""

    @abstractmethod
    def shared_stage(self, token: str, *, on_cluster: bool) -> str:
        """Where workers put a staged store's chunks and shards."""

    @abstractmethod
    def gather_shards(self, token: str) -> None:
        """Make sure that the shards which workers wrote are in the local staging folder."""

    @abstractmethod
    def publish(self, staged: Mapping[str, StoreEntry]) -> list[str]:
        """Return warnings."""

    @abstractmethod
    def retire(self, store: IndexedStore) -> list[str]:
        """Take out a store whose place one of another format has taken. Return warnings."""

    @abstractmethod
    def write_manifest(self, manifest: Manifest) -> None: ...

    @abstractmethod
    def write_file(self, name: str, data: bytes) -> None: ...

    @abstractmethod
    def tidy(self) -> None:
        """Delete what the manifest and the remaining staged stores no longer need."""

    def reworded(self, text: str) -> str:
        """Put the destination's name where the text has the local folder's."""
        return text.replace(str(self.output.path), self.name)
