"""The files that name a YOLO dataset's classes. Each folder may have its own, in its own order."""

import posixpath
from dataclasses import replace

from packline.core.splits import display_sort_key, parse_plain_split
from packline.sources.builder import DatasetBuilder, LabelledObject
from packline.sources.layouts.yolo.description import Description
from packline.sources.layouts.yolo.rows import read_rows

NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")


class ClassFiles:
    """The first file's labels hold for the whole dataset. Names that only others have come after them."""

    def __init__(self, dataset: DatasetBuilder, description: Description) -> None:
        self._description, self._by_folder = description, dict[str, Description]()
        given = posixpath.basename(description.names_file.replace("\\", "/")).lower()
        wanted = (given, *NAME_FILES) if given else NAME_FILES
        paths = [
            file.path
            for kind in dict.fromkeys(posixpath.splitext(name)[1] for name in wanted)
            for file in dataset.files.of_kind(kind)
            if posixpath.basename(file.path).lower() in wanted and dataset.files.use(file.path)
        ]
        names: list[str] = []
        for path in sorted(paths, key=_train_first) if description.names is None else ():
            if own := list(filter(None, map(str.strip, dataset.read_text(path).split("\n")))):
                folder = posixpath.dirname(path)
                self._by_folder.setdefault(folder, replace(description, names=dict(enumerate(own))))
                names += [name for name in own if name not in names]
        description.names = dict(enumerate(names)) or description.names
        is_unnamed = all(name == str(label) for label, name in (description.names or {}).items())
        if is_unnamed and dataset.settings.classes:
            description.names, self._by_folder = dict(enumerate(dataset.settings.classes)), {}
        self._labels = {name: label for label, name in reversed([*(description.names or {}).items()])}

    def read_objects(self, text: str, path: str) -> list[LabelledObject]:
        """Read a label file by the names that lie nearest to it."""
        if len(self._by_folder) < 2:
            return read_rows(text, path, self._description)

        def closeness(folder: str) -> tuple[int, int]:
            own = folder.split("/") if folder else []
            return len(posixpath.commonprefix([own, path.split("/")[:-1]])), -len(own)

        names = self._description.names or {}
        return [
            one if names.get(int(one.label)) == one.name else one._replace(label=self._labels[one.name])
            for one in read_rows(text, path, self._by_folder[max(self._by_folder, key=closeness)])
        ]


def _train_first(path: str) -> tuple[bool, bool]:
    return display_sort_key(next(filter(None, map(parse_plain_split, path.split("/")[:-1])), "train"))
