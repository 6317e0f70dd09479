"""Keep a source's listing until anything in its folder changes, so that large annotations are parsed once."""

import dataclasses
import json
import os
import shutil
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path

import xxhash

from packline.core.errors import Reason
from packline.core.recipe.model import ResolvedRecipe
from packline.dataset.output_folder import OutputFolder
from packline.sources import load_layout
from packline.sources.listing import Listing, SourceMetadata
from packline.storage.disk import file_checksum, write_atomically

# An item that lies outside the folder, or that could not be read just then.
_MAY_DIFFER = f"""SELECT 1 FROM items
    WHERE instr(location, '../') OR instr(location, '"/') OR reason = '{Reason.UNREADABLE}' LIMIT 1"""


def _stamp_files(
    digest: xxhash.xxh3_128, folder: str, skip: Container[str], seen: set[tuple[int, int]]
) -> None:
    """Unlike a layout's walk this takes in hidden files too, since an annotation may name one."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.path in skip or entry.name == "__pycache__":
                continue
            digest.update(os.fsencode(entry.path) + b"\0")
            with suppress(OSError):
                status = entry.stat()
                if not entry.is_dir():
                    digest.update(
                        b"%d %d %d %d"
                        % (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                    )
                elif (status.st_dev, status.st_ino) not in seen:
                    seen.add((status.st_dev, status.st_ino))
                    _stamp_files(digest, entry.path, skip, seen)


def _hash_inputs(recipe: ResolvedRecipe, skip: Container[str]) -> str:
    """packline's own code is among them, since another version may read the same files otherwise."""
    digest = xxhash.xxh3_128(
        json.dumps(recipe.model_dump(mode="json", include={"source", "classes", "download"})).encode()
    )
    for folder in (str(Path(__file__).parents[2]), recipe.source.path):
        _stamp_files(digest, folder, skip, set())
    return digest.hexdigest()


def load_or_list(
    output: OutputFolder,
    recipe: ResolvedRecipe,
    path: Path,
    skip: Container[str],
    list_anew: Callable[[], Listing],
) -> Listing:
    """`skip` has the paths of packline's output. Later stages change the listing, so they get a copy at `path`."""
    if not (load_layout(recipe.source.kind).caches_listing and os.path.isdir(recipe.source.path)):
        return list_anew()
    # Taken first, so that a file that changes while it is read is read again next time.
    inputs = _hash_inputs(recipe, skip)
    kept, described = (
        output.cache_file(f"listing-{inputs}.sqlite"),
        output.cache_file(f"metadata-{inputs}.json"),
    )
    with suppress(OSError, ValueError, TypeError):
        expected, text = json.loads(described.read_bytes())
        path.parent.mkdir(parents=True, exist_ok=True)
        if expected == _checksum(shutil.copyfile(kept, path), text):
            metadata = SourceMetadata(**json.loads(text))
            return Listing(
                path, dataclasses.replace(metadata, classes=[dict(one) for one in metadata.classes])
            )
    listing = list_anew()
    if not listing.value(_MAY_DIFFER):
        # A label may be a number, which JSON does not take for a key.
        classes = [list(one.items()) for one in listing.metadata.classes]
        text = json.dumps(vars(listing.metadata) | {"classes": classes})
        write_atomically(described, json.dumps([_checksum(shutil.copyfile(path, kept), text), text]).encode())
    return listing


def _checksum(listing: Path, metadata: str) -> str:
    return file_checksum(listing) + xxhash.xxh3_64_hexdigest(metadata.encode())
