"""Finding the shards that a caller means, and the layout that goes with them."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from packline.core.errors import DataError, UsageError
from packline.core.messages import did_you_mean
from packline.formats import pickles
from packline.formats.containers.tfrecord_frames import ends_whole, is_tfrecord, read_file
from packline.formats.tfrecord.layout import (
    LAYOUT_FILE,
    Layout,
    checked_layout,
    first_difference,
    infer_layout,
)

PathLike = str | os.PathLike[str]
Files = PathLike | Iterable[PathLike]
LayoutOrPath = Mapping[str, Mapping[str, Any]] | PathLike

SHARD_NAME = re.compile(r"(?P<name>.+)-(?P<number>[0-9]{3,})\.tfr")
_SUFFIX = re.compile(r"\.(tfr|tfrec|tfrecords?|record)(?=$|-)")
_NUMBER = re.compile(r"(^|[-_.])[0-9]+(-of-[0-9]+)?$")


def shard_name(name: str, number: int) -> str:
    return f"{name}-{number:03d}.tfr"


def find_files(files: Files, name: str | None = None) -> list[Path]:
    """The shards of a folder, a file, a glob pattern or a list of those, as absolute paths in order."""
    found: list[Path] = []
    for given in [files] if isinstance(files, str | os.PathLike) else files:
        path = Path(os.fsdecode(given)).expanduser().absolute()
        if path.is_dir():
            found += _folder_shards(path, name)
        elif path.exists():
            found.append(path)
        elif matches := glob.glob(os.path.expanduser(os.fsdecode(given))):
            found += _in_order(Path(match).absolute() for match in matches)
        else:
            raise UsageError(f"There is no file or folder {path}.")
    if not found:
        raise UsageError("The list of TFRecord files is empty.")
    found = found if name is None else _named(found, name)
    for path in found:
        _require_whole(path)
    return found


def find_layout(files: list[Path], layout: LayoutOrPath | None) -> Layout:
    """The given layout, else the one beside the files, else one inferred from all their records."""
    if layout is not None:
        return given_layout(layout)
    beside = [path for path in dict.fromkeys(file.parent / LAYOUT_FILE for file in files) if path.exists()]
    if not beside:
        if inferred := infer_layout(record for file in files for record in read_file(file)):
            return inferred
        raise DataError(f"{files[0]} has no fields to infer a layout from: pass `layout`.")
    first = given_layout(beside[0])
    for other in beside[1:]:
        if difference := first_difference(given_layout(other), first):
            raise DataError(f"{other} differs from {beside[0]}: {difference}. Read them apart.")
    return first


def given_layout(layout: LayoutOrPath, check: Callable[[Any], Layout] = checked_layout) -> Layout:
    if not isinstance(layout, str | os.PathLike):
        return check(layout)
    path = Path(layout).expanduser()
    path = path / LAYOUT_FILE if path.is_dir() else path
    try:
        return check(pickles.loads(path.read_bytes()))
    except OSError as error:
        raise UsageError(f"The layout {path} cannot be read ({error.strerror}).") from None
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _require_whole(path: Path) -> None:
    """TensorFlow takes some cuts for the end of the file, and reports the others only when it gets there."""
    try:
        with path.open("rb", buffering=0) as file:
            if ends_whole(file.fileno()):
                return
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}).") from None
    if is_tfrecord(path):
        raise DataError(f"{path} is cut off or garbled: copy or write it again.")
    raise DataError(f"{path} is not an uncompressed TFRecord file.")


def _name_of(path: Path) -> str:
    return _NUMBER.sub("", _SUFFIX.sub("", path.name))


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """Shard 1000 comes after shard 999."""
    return sorted(paths, key=lambda path: (path.parent, _name_of(path), len(path.name), path.name))


def _named(files: list[Path], name: str) -> list[Path]:
    if chosen := [file for file in files if _name_of(file) == name]:
        return chosen
    raise UsageError(did_you_mean("name", name, sorted({_name_of(file) for file in files})))


def _folder_shards(folder: Path, name: str | None) -> list[Path]:
    shards = _in_order(
        path
        for path in folder.iterdir()
        if not path.name.startswith(".") and (_SUFFIX.search(path.name) or is_tfrecord(path))
    )
    if not shards:
        if name and (folder / name).is_dir():
            return _folder_shards(folder / name, name)
        splits = sorted(path.parent.name for path in folder.glob(f"[!.]*/{LAYOUT_FILE}"))
        advice = f": give one of its folders ({', '.join(splits)})" if splits else ""
        raise UsageError(f"{folder} holds no TFRecord files{advice}.")
    names = sorted({_name_of(shard) for shard in shards})
    if name is None and len(names) > 1:
        raise UsageError(f"{folder} holds several sets ({', '.join(names)}): pass `name` or a list of files.")
    shards = shards if name is None else _named(shards, name)
    if (folder / LAYOUT_FILE).exists():
        _require_no_gap(folder, shards)
    return shards


def _require_no_gap(folder: Path, shards: list[Path]) -> None:
    matches = [match for shard in shards if (match := SHARD_NAME.fullmatch(shard.name))]
    for number, match in enumerate(matches):
        if int(match["number"]) != number:
            raise DataError(
                f"{folder / shard_name(match['name'], number)} is missing: "
                "write the set again, or pass a list of the files that are left."
            )
