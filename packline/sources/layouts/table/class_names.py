"""The names of a table's numbered classes."""

import posixpath
from collections.abc import Sequence

from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.table.rows import Table

_NAME_FILES = ("synsets.txt", "classes.txt", "classes.names", "class_names.txt")


def find_class_names(dataset: DatasetBuilder, tables: dict[str, Table]) -> tuple[Sequence[str], str | None]:
    """Return the names in the order of their labels, and any file that they came from."""
    if dataset.settings.classes or not dataset.settings.is_current:
        return dataset.settings.classes or (), None
    if not any(table.filled & {"label", "labels"} for table in tables.values()):
        return (), None
    for folder in dict.fromkeys([*map(posixpath.dirname, tables), ""]):
        for path in (posixpath.join(folder, name) for name in _NAME_FILES):
            if path not in tables and not dataset.tree.file(path).problem:
                return [line for _, line in dataset.read_lines(path)], path
    return _name_by_folders(list(tables.values())), None


def _name_by_folders(tables: Sequence[Table]) -> list[str]:
    """ImageNet's lists have lines such as `n01440764/1.JPEG 0`."""
    folders: dict[int, str] = {}
    for table in tables:
        for row in (row for _, row in table.rows() if isinstance(row, dict)):
            folder = posixpath.basename(
                posixpath.dirname(str(row.get(table.path_column or "")).replace("\\", "/"))
            )
            if type(label := row.get("label")) is not int or (
                folder and folders.setdefault(label, folder) != folder
            ):
                return []
    names = [folders.get(label, "") for label in range(len(folders))]
    return names if len(set(names) - {""}) == len(names) > 1 else []
