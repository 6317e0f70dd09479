"""Recognise the files that list images by their URLs."""

import re
from collections.abc import Iterable
from contextlib import suppress

from packline.core.errors import Rejected
from packline.core.items import SkippedFile
from packline.core.links import is_web_url
from packline.core.own_files import MANIFEST
from packline.sources.layouts.table.csv_file import plain_name
from packline.sources.layouts.table.rows import PATH_COLUMNS, URL_COLUMNS
from packline.sources.probe import SourceProbe, read_head
from packline.sources.sniffing import has_image_suffix
from packline.sources.unused_files import describe_unused
from packline.storage.trees.base import File, Tree, suffix_of
from packline.storage.trees.opening import open_tree

_TEXT_SUFFIXES = ("csv", "tsv", "txt", "lst", "list", "jsonl", "ndjson", "json")
_URL_IN_LINE = re.compile(rb"(?i)https?:\\?/\\?/")
_URL_KEY = re.compile(rb'(?i)[^{]*\{[^{}]*"\w*url"\s*:\s*"https?:')
_ROWS_TO_PROBE, _FILES_TO_PROBE = 100, 20


def are_mostly_urls(cells: Iterable[object]) -> bool:
    found = [is_web_url(cell) for cell in cells if cell not in (None, "")]
    return bool(found) and 2 * sum(found) >= len(found)


def _is_url_list(tree: Tree, path: str, column: str | None) -> bool:
    if (suffix := suffix_of(path)) == "parquet":
        return _has_url_column(tree, path, column)
    if suffix not in _TEXT_SUFFIXES:
        return False
    head = read_head(tree, path)
    if suffix == "json":
        return bool(_URL_KEY.match(head))
    lines = [line for line in head.splitlines() if line.strip(b" \t,;") and not line.startswith(b"#")]
    found = [bool(_URL_IN_LINE.search(line)) for line in lines[:_ROWS_TO_PROBE]]
    return bool(found) and 2 * sum(found) >= len(found)


def _has_url_column(tree: Tree, path: str, column: str | None) -> bool:
    """A file that holds the pictures too needs no download."""
    from packline.sources.layouts.parquet.columns import holds_files
    from packline.sources.layouts.parquet.row_groups import open_parquet

    wanted = [plain_name(column)] if column else [*URL_COLUMNS, *PATH_COLUMNS]
    with suppress(Rejected), open_parquet(tree, path) as file:
        names = [name for name in file.schema_arrow.names if plain_name(name) in wanted]
        if names and (column or not any(map(holds_files, file.schema_arrow.types))):
            for batch in file.iter_batches(_ROWS_TO_PROBE, columns=names):
                return any(are_mostly_urls(cells.to_pylist()) for cells in batch.columns)
    return False


def find_first_url_list(probe: SourceProbe) -> str | None:
    """In a folder that has images, a list of URLs only says where they came from."""
    column = str(given) if (given := probe.options.get("column")) else None
    if not probe.is_tree:
        return (
            probe.path.name if _is_url_list(open_tree(probe.path.parent), probe.path.name, column) else None
        )
    outputs = tuple(folder for folder, names in probe.files.items() if MANIFEST in names and folder)
    own = [path for path in probe.paths("") if not path.startswith(outputs)]
    if probe.is_output or any(map(has_image_suffix, own)):
        return None
    paths = _select_candidates(own)[:_FILES_TO_PROBE]
    first = next((path for path in paths if _is_url_list(probe.tree, path, column)), None)
    return None if not first or any(has_image_suffix(file.path) for file in probe.walk()) else first


def list_url_lists(tree: Tree, first: str) -> list[str]:
    """Return the parts of one list: the files of the same kind as the first."""
    paths = _select_candidates(file.path for file in tree.files() if isinstance(file, File))
    return [path for path in paths if suffix_of(path) == suffix_of(first)]


def _select_candidates(paths: Iterable[str]) -> list[str]:
    """A README or a licence is none. Parquet comes first, since a text beside it only describes it."""
    own = (path for path in paths if suffix_of(path) in ("parquet", *_TEXT_SUFFIXES))
    own = (path for path in own if isinstance(describe_unused(path), SkippedFile))
    return sorted(own, key=lambda path: (suffix_of(path) != "parquet", path))
