"""A folder of `.npz` files, one record each."""

import json
from collections.abc import Iterator
from itertools import islice

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import ArrayLayout, ListingEntry
from packline.sources.base import Confidence, Layout, Match
from packline.sources.builder import DatasetBuilder
from packline.sources.folders import FolderStructure
from packline.sources.layouts.folder.layout import FolderOptions
from packline.sources.probe import SourceProbe
from packline.sources.sniffing import has_image_suffix
from packline.storage.scratch import from_blob, open_scratch, to_blob
from packline.storage.trees.base import File, Tree, suffix_of, too_large

_SCHEMA = "CREATE TABLE layouts (layout TEXT, reason TEXT, detail BLOB)"
_NAMES_TO_LOOK_AT = 2000


def _is_npz(tree: Tree, file: File) -> bool:
    return suffix_of(file.path) == "npz"


class ArraysLayout(Layout):
    Options = FolderOptions

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        """Beside images, `.npz` files are more likely masks or features."""
        first = None
        for file in islice(probe.walk(), _NAMES_TO_LOOK_AT * probe.path.is_dir()):
            if has_image_suffix(file.path):
                return None
            first = first or (file.path if _is_npz(probe.tree, file) else None)
        return Match(Confidence.CONTENT, f"it has arrays and no images, such as {first}") if first else None

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        from packline.formats.tfrecord.layout import first_difference  # detecting a layout needs no NumPy

        if not self.path.is_dir():
            raise UsageError(f"{self.path} is no folder: give the folder of the .npz files.")
        files, tree = dataset.catalog(recursive=self.options.recursive, is_item=_is_npz), dataset.tree
        structure = FolderStructure(files.folders, top_only=self.options.layout == "top")
        with open_scratch(_SCHEMA) as database:
            rows = tree.each(lambda one: self._examine(tree, one[0]), structure.place(files.of_kind()))
            if not database.executemany("INSERT INTO layouts VALUES (?, ?, ?)", rows).rowcount:
                raise UsageError(f"{self.path} holds no .npz files: check the path, or try source.kind auto.")
            commonest = database.execute(
                "SELECT layout FROM layouts WHERE layout != '' GROUP BY layout ORDER BY count(*) DESC, min(rowid)"
            ).fetchone()
            usual = commonest[0] if commonest else "{}"
            yield ArrayLayout(json.loads(usual))
            examined = database.execute("SELECT * FROM layouts ORDER BY rowid")
            for (file, place), (layout, reason, detail) in zip(
                structure.place(files.of_kind()), examined, strict=True
            ):
                if reason:
                    file.problem = Rejected(Reason(reason), from_blob(detail))
                elif layout != usual:
                    fault = first_difference(json.loads(layout), json.loads(usual))
                    file.problem = Rejected(Reason.MALFORMED, f"the {fault} as in most files")
                yield file.as_item(file.path, place.split, {})
        yield from structure.skip_outside(files.of_kind(), files.folders)
        yield from files.list_unused()

    def _examine(self, tree: Tree, file: File) -> tuple[str, str, bytes]:
        from packline.sources.layouts.arrays.npz import layout_of

        try:
            if file.problem:
                raise file.problem
            if not file.size:
                raise Rejected(Reason.EMPTY, "the file is empty")
            if file.size > self.settings.max_bytes:
                raise too_large(file.path, self.settings.max_bytes)
            with tree.open(file.path) as stream:
                return json.dumps(layout_of(stream, self.settings.max_bytes)), "", b""
        except Rejected as problem:
            return "", problem.reason.value, to_blob(problem.detail)
