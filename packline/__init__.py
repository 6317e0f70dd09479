"""Pack images into verified training stores, and read them back."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from packline.core.errors import DataError, PacklineError, UsageError

if TYPE_CHECKING:
    import pyarrow

    from packline.dataset.reader import Reader
    from packline.sources.dataframes import DataFrame

__all__ = ["DataError", "PacklineError", "UsageError", "open", "pack", "table"]


def pack(
    recipe: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    source: "str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | DataFrame | None" = None,
    output: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Run the pack flow, and return its report.

    `recipe` is a YAML file, a dict like one, a shipped recipe's name, or a source. `overrides` maps dotted keys to
    values. `source` may be a pandas or Arrow table.
    Raises UsageError for a wrong call, and DataError, with its `report`, for a problem with the data.
    """
    from packline.launch import launch_pack

    return launch_pack(recipe, source, output, overrides or {}, overwrite)


def open(
    path: str | os.PathLike[str],
    split: str | None = None,
    size: int | str | None = None,
    transform: Callable[[dict[str, Any]], Any] | Sequence[Any] | None = None,
    cache: str | int = "20GB",
    fold: int | None = None,
) -> "Reader":
    """Open an output folder, or a store that another tool wrote, as a map-style dataset of dicts.

    `split` defaults to train, or the only one there is, and `size` to the largest.
    `transform` is from albumentations or torchvision, or a list like a recipe's `augment`, and moves boxes and
    masks with the image; or any function, which is given each record and returns what is handed out.
    `cache` bounds the shards that are kept on this machine, of an output at a URL.
    With a `fold`, train is without that fold, and valid is that fold.
    """
    from packline.dataset.reader import Reader

    return Reader(path, split, size, transform, cache, fold)


def table(path: str | os.PathLike[str]) -> "pyarrow.Table":
    """List every record's `id`, `split`, `source_file` and fields, without decoding any picture."""
    from packline.dataset.contents.table import read_table

    return read_table(path)
