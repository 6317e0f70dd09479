"""Find the stores at a path: those that a manifest lists, or another tool's."""

import itertools
import os
from pathlib import Path

from packline.core.errors import DataError, UsageError
from packline.core.messages import escape_unprintable
from packline.core.own_files import SIDECAR
from packline.dataset.manifest import read_manifest
from packline.dataset.output_folder import OutputFolder
from packline.dataset.stores import FoundStores, PublishedStores, StoreRef, list_published, store_sort_key
from packline.formats import list_formats, load_format, usual_store_names
from packline.formats.base import FULL
from packline.formats.containers.lmdb import LMDB_FILES, is_lmdb, open_lmdb
from packline.formats.shard_names import split_in_name
from packline.storage.urls import is_url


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
    if listed := find_published(path):
        return listed
    if not path.exists():
        raise UsageError(f"There is nothing at {path}: check the path.")
    if stores := _foreign(path) or [store for child in _children(path) for store in _foreign(child)]:
        return FoundStores(stores)
    if (OutputFolder(path).work / "packline.lock").exists():
        raise DataError(f"Nothing is published in {path} yet: run the pack again to finish it.")
    for unknown in filter(is_lmdb, [path, *_children(path)]):
        keys = ", ".join(escape_unprintable(key[:60]) for key in itertools.islice(open_lmdb(unknown), 5))
        raise UsageError(
            f"{unknown} is an LMDB whose keys packline doesn't know, such as {keys}: export its images to a folder."
        )
    for folder in filter(Path.is_dir, [path, *_children(path)]):
        for stray in sorted(folder.glob("*.mdb")):
            raise DataError(
                f"{folder} has no data.mdb that opens as an LMDB: restore it, or rename {stray.name}."
            )
    raise UsageError(f"{path} holds no store that packline knows: give an output folder, or a store in one.")


def find_published(path: Path) -> PublishedStores | None:
    candidates = [(OutputFolder(path), None)]
    if path.name:
        sidecar_of = path.with_name(path.name.removesuffix(SIDECAR) or path.name)
        candidates = [(OutputFolder(sidecar_of, single=True), None), *candidates]
    for output, only in [*candidates, (OutputFolder(path.parent), path.name)]:
        manifest = read_manifest(output.home)
        if manifest and (only is None or only in manifest.stores or only in manifest.pending):
            stores = [
                store for name, store in list_published(output, manifest).items() if only in (None, name)
            ]
            return PublishedStores(sorted(stores, key=store_sort_key), output, manifest)
    return None


def _children(path: Path) -> list[Path]:
    if not path.is_dir():
        return []
    with os.scandir(path) as entries:
        names = [entry.name for entry in entries if entry.is_dir() or entry.name.endswith((".lmdb", ".mdb"))]
    return [path / name for name in sorted(names) if not name.startswith(".") and name not in LMDB_FILES]


def _foreign(path: Path) -> list[StoreRef]:
    for name in sorted(list_formats(), key=lambda name: -load_format(name).priority):
        if (detect := load_format(name).detect) and (found := detect(path)):
            return [
                StoreRef(
                    name=options["split"] if len(found) > 1 else path.name,
                    split=options.get("split") or split_in_name(path.name),
                    path=path,
                    format=name,
                    options=options | {"labels": options.get("labels") or [FULL]},
                )
                for options in found
            ]
    return []


def is_store(path: Path) -> bool:
    """Whether the path is a store or a folder of splits, without looking through a large folder of images."""
    usual = [path / name for name in (*usual_store_names(), "validation")]
    return (
        bool(find_published(path))
        or is_lmdb(path)
        or any(map(_foreign, filter(Path.exists, dict.fromkeys([path, *usual]))))
    )
