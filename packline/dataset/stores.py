"""Find the stores at a path: those that a manifest lists, or anyone's."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path

from packline.core.errors import DataError, UsageError
from packline.core.splits import split_named, usual_place
from packline.dataset.index import Index
from packline.dataset.manifest import Manifest, StoreEntry, read_manifest
from packline.dataset.output_folder import SIDECAR, OutputFolder
from packline.formats import FORMATS, format_class
from packline.formats.base import Format, Options
from packline.storage.urls import is_url


@dataclass(frozen=True, kw_only=True)
class StoreRef:
    """Enough to open one store in any process."""

    name: str
    split: str | None
    path: Path
    format: str
    options: Options
    # Only a store that packline wrote has these.
    entry: StoreEntry | None = None
    index: Path | None = None

    def open(self) -> Format:
        return format_class(self.format)(self.path, self.options)

    def open_index(self) -> Index:
        assert self.index
        return Index(self.index)

    def without_index(self) -> "StoreRef":
        return dataclasses.replace(self, entry=None, index=None)

    @property
    def is_companion(self) -> bool:
        rules = format_class(self.format).rules
        return bool(rules and rules.companion)


@dataclass(frozen=True)
class FoundStores:
    stores: list[StoreRef]
    output: OutputFolder | None = None
    manifest: Manifest | None = None

    def titles(self) -> list[str]:
        """What reports call each store: its split, or its name where two stores share a split."""
        splits = [store.split for store in self.stores if not store.is_companion]
        return [
            store.name
            if splits.count(store.split) > (0 if store.is_companion else 1)
            else store.split or ("train" if len(self.stores) == 1 else store.name)
            for store in self.stores
        ]


def from_entry(name: str, entry: StoreEntry, path: Path, index: Path) -> StoreRef:
    return StoreRef(
        name=name,
        split=entry.split,
        path=path,
        format=entry.format,
        options=entry.options,
        entry=entry,
        index=index,
    )


def published(output: OutputFolder, manifest: Manifest) -> dict[str, StoreRef]:
    """The stores that lie under their final names now, also while publishing is half done."""
    entries = dict(manifest.stores)
    for name, entry in manifest.pending.items():
        if output.store(name).exists() and output.store(name).stat().st_ino == entry.inode:
            entries[name] = entry
    return {
        name: from_entry(name, entry, output.store(name), output.index(entry.token))
        for name, entry in entries.items()
    }


def on_disk(given: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """The path itself, or a cached copy of what is at a URL."""
    if not is_url(os.fspath(given)):
        return given
    from packline.dataset.local_copies import local_copy

    return local_copy(os.fspath(given))


def locate(given: str | os.PathLike[str]) -> FoundStores:
    path = Path(os.path.abspath(os.path.expanduser(on_disk(given))))
    if path.name == "data.mdb":
        path = path.parent
    if found := find_published(path):
        return found
    if not path.exists():
        raise UsageError(f"There is nothing at {path}: check the path.")
    if stores := _foreign(path) or [store for child in _children(path) for store in _foreign(child)]:
        return FoundStores(stores)
    if (OutputFolder(path).work / "packline.lock").exists():
        raise DataError(f"Nothing is published in {path} yet: run the pack again to finish it.")
    for folder in filter(Path.is_dir, [path, *_children(path)]):
        for stray in sorted(folder.glob("*.mdb")):
            raise DataError(
                f"{folder} has no data.mdb that opens as an LMDB: restore it, or rename {stray.name}."
            )
    raise UsageError(f"{path} holds no store that packline knows: give an output folder, or a store in one.")


def find_published(path: Path) -> FoundStores | None:
    candidates = [(OutputFolder(path), None)]
    if path.name:
        sidecar_of = path.with_name(path.name.removesuffix(SIDECAR) or path.name)
        candidates = [(OutputFolder(sidecar_of, single=True), None), *candidates]
    for output, only in [*candidates, (OutputFolder(path.parent), path.name)]:
        manifest = read_manifest(output.home)
        if manifest and (only is None or only in manifest.stores or only in manifest.pending):
            stores = [store for name, store in published(output, manifest).items() if only in (None, name)]
            return FoundStores(sorted(stores, key=usual_order), output, manifest)
    return None


def usual_order(store: StoreRef) -> tuple[bool, bool, bool]:
    return store.is_companion, *usual_place(store.split)


def _children(path: Path) -> list[Path]:
    if not path.is_dir():
        return []
    with os.scandir(path) as entries:
        names = [entry.name for entry in entries if entry.is_dir() or entry.name.endswith((".lmdb", ".mdb"))]
    return [path / name for name in sorted(names) if not name.startswith(".")]


def split_in_name(name: str) -> str | None:
    words = name.replace("-", "_").replace(".", "_").split("_")
    return next(filter(None, (split_named(word.rstrip("0123456789")) for word in words)), None)


def _foreign(path: Path) -> list[StoreRef]:
    for name in FORMATS:
        if found := format_class(name).detect(path):
            return [
                StoreRef(
                    name=options["split"] if len(found) > 1 else path.name,
                    split=options.get("split") or split_in_name(path.name),
                    path=path,
                    format=name,
                    options=options,
                )
                for options in found
            ]
    return []


def is_store(path: Path) -> bool:
    """Whether the path is a store or a folder of splits, without looking through a large folder of images."""
    usual = [
        path / cls.store_name(split)
        for cls in map(format_class, FORMATS)
        for split in ("train", "valid", "val", "test")
    ]
    return bool(find_published(path)) or any(
        map(_foreign, filter(Path.exists, dict.fromkeys([path, *usual])))
    )
