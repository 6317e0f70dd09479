"""What every container offers, so that checking and reuse need not know which one they hold."""

from collections.abc import Iterable, Iterator
from typing import Protocol

Entry = tuple[str, bytes]


class Container(Protocol):
    """Values by key, read-only. It goes on reading the same files after they were replaced or moved."""

    def __iter__(self) -> Iterator[str]: ...

    def __len__(self) -> int: ...

    def __contains__(self, key: str) -> bool: ...

    def has_all(self, keys: Iterable[str]) -> bool:
        return all(map(self.__contains__, keys))

    def get(self, key: str) -> bytes | None:
        """The value, or None if the key is absent. Raises DataError if the container is garbled there."""


class ContainerWriter(Protocol):
    """Adds to a staged store. Writing a record again, after a crash, replaces it."""

    def add(self, entries: Iterable[Entry]) -> list[str]:
        """Write the entries, and return the keys that they can be read back by."""

    def remove(self, keys: Iterable[str]) -> None:
        """Take out what an interrupted run left behind."""

    def commit(self) -> None:
        """Put everything written so far on disk."""

    def close(self) -> None:
        """Let go of the files. What was not committed may be lost."""
