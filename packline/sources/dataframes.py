"""A pandas, Polars or Arrow table as a source. It is saved as Parquet, so that a flow can be given its path."""

import os
from typing import Any, Protocol, runtime_checkable

import xxhash

from packline.core.errors import UsageError
from packline.storage.paths import full_path
from packline.storage.urls import cache_folder


@runtime_checkable
class DataFrame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def save_dataframe(frame: DataFrame, output: str, root: str) -> dict[str, Any]:
    """Return the recipe keys that read it. Each output has one such file, which a repair finds again.

    `root` is the folder that its paths start from.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    from packline.sources.layouts.parquet.columns import holds_files

    try:
        table = pa.table(_spell_paths(frame))
    except (pa.ArrowException, ValueError) as error:
        raise UsageError(
            f"The table cannot be read ({str(error)[:200]}): give each column values of one type."
        ) from None
    table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
    has_images = any(holds_files(field.type) for field in table.schema)
    folder = cache_folder() / "tables" / xxhash.xxh3_64_hexdigest(os.fsencode(output))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / ("table.parquet" if has_images else "metadata.parquet")
    pq.write_table(
        table, draft := folder / f"{os.getpid()}.draft", row_group_size=100 if has_images else None
    )
    draft.replace(path)
    return {"source.path": str(path)} | ({} if has_images else {"source.root": full_path(root)})


def _spell_paths(frame: Any) -> Any:
    """pandas may hold Path objects, which Arrow has no type for."""
    if not hasattr(frame, "select_dtypes"):
        return frame
    frame = frame.copy(deep=False)
    for name in frame.columns[frame.dtypes == "object"]:
        frame[name] = frame[name].map(lambda cell: os.fspath(cell) if isinstance(cell, os.PathLike) else cell)
    return frame
