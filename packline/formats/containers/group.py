"""Several LMDBs and plain files in one folder, as one store. An LMDB's keys are `<its name>/<key>`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from packline.core.errors import DataError
from packline.formats.containers.base import Container, ContainerWriter, Entry
from packline.formats.containers.files import FileContainer, FileWriter
from packline.formats.containers.lmdb import LmdbWriter, data_file, open_lmdb


def _route(key: str) -> tuple[str, str]:
    """The part that holds a key, and the key within it. Plain files, `<name>` or `./<path>`, are in no part."""
    part, slash, rest = key.partition("/")
    return (part, rest) if slash and part != "." else ("", key)


class GroupContainer(Container):
    """One part may be lost or garbled while the others are read."""

    def __init__(self, folder: Path, lmdbs: dict[str, Path], files: Sequence[str]) -> None:
        self._files = files
        self._parts: dict[str, Container] = {"": FileContainer(folder)}
        self._faults: dict[str, str] = {}
        for name, path in lmdbs.items():
            try:
                if data_file(path).exists():
                    self._parts[name] = open_lmdb(path)
            except DataError as error:
                self._faults[name] = str(error)

    def faults(self) -> list[str]:
        return list(self._faults.values())

    def keys_of(self, part: str) -> Iterator[str]:
        return (f"{part}/{key}" for key in self._part(part) or ())

    def __iter__(self) -> Iterator[str]:
        for part in filter(None, self._parts):
            yield from self.keys_of(part)
        yield from filter(self.__contains__, self._files)

    def __len__(self) -> int:
        in_lmdbs = sum(len(store) for part, store in self._parts.items() if part)
        return in_lmdbs + sum(map(self.__contains__, self._files))

    def __contains__(self, key: str) -> bool:
        part, rest = _route(key)
        store = self._part(part)
        return store is not None and rest in store

    def get(self, key: str) -> bytes | None:
        part, rest = _route(key)
        store = self._part(part)
        return None if store is None else store.get(rest)

    def _part(self, name: str) -> Container | None:
        if name in self._faults:
            raise DataError(self._faults[name])
        return self._parts.get(name)


class GroupWriter:
    def __init__(self, folder: Path, lmdbs: Sequence[str]) -> None:
        self._parts: dict[str, ContainerWriter] = {name: LmdbWriter(folder / name) for name in lmdbs}
        self._parts[""] = FileWriter(folder)

    def add(self, entries: Iterable[Entry]) -> list[str]:
        keys = []
        for key, value in entries:
            part, rest = _route(key)
            self._parts[part].add([(rest, value)])
            keys.append(key)
        return keys

    def remove(self, keys: Iterable[str]) -> None:
        for part, rest in map(_route, keys):
            self._parts[part].remove([rest])

    def commit(self) -> None:
        for writer in self._parts.values():
            writer.commit()

    def close(self) -> None:
        for writer in self._parts.values():
            writer.close()
