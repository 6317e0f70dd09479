"""A folder of images, or a zip of one."""

import posixpath
from collections.abc import Iterator
from functools import partial
from typing import Any

from packline.core.errors import Rejected
from packline.core.items import FieldDeclaration, Item, ItemWarning, ListingEntry, SourceWarning
from packline.core.schema import CLASS_FIELDS, USUAL_PARTS
from packline.sources.folder.pairs import Pairs
from packline.sources.layout import Layout, Place, part_folders
from packline.sources.parts.patterns import list_by_patterns
from packline.sources.parts.proposal import parts_notice, propose_parts
from packline.sources.sniffing import is_image
from packline.sources.sorted_files import SortedFiles, sorted_files
from packline.sources.tree_source import TreeSource
from packline.storage.trees.base import File, Location, Tree
from packline.storage.trees.opening import is_archive, open_tree

# A file, its place, and its captions if it has that field.
_Captioned = tuple[File, Place, list[str] | None]


class FolderSource(TreeSource):
    @staticmethod
    def recognises(path: Location) -> bool:
        return path.is_dir() or is_archive(path)

    def list_tree(self, tree: Tree) -> Iterator[ListingEntry]:
        if self.settings.parts:
            yield from list_by_patterns(tree, dict(self.settings.parts))
            return
        with sorted_files(tree, partial(is_image, tree), recursive=self.settings.recursive) as files:
            parts = part_folders(files.folders)
            if self.settings.layout == "top":
                layout, usual = Layout(files.folders, top_only=True), Layout(files.folders)
                if parts or layout.places != usual.places:
                    yield SourceWarning(
                        "source.layout is top, as in any output of format version 1, and by that the folders may be "
                        "misread: --overwrite with source.layout at auto reads them anew."
                    )
                yield from self._items(tree, files, layout)
                yield from files.outside(files.folders - layout.places.keys())
            elif parts:
                pairs = Pairs(files, parts)
                yield from pairs.joined(lambda: self._items(tree, files, pairs.layout))
            else:
                layout = Layout(files.folders)
                yield from map(SourceWarning, layout.notices)
                yield from parts_notice(files)
                yield from self._items(tree, files, layout)
                yield from files.outside(files.folders - layout.places.keys())
            yield from files.unused()

    def proposed_parts(self) -> dict[str, Any] | None:
        """Where the folder's parts are not found without patterns."""
        declared = (one.types for one in self.list_items(frozenset()) if isinstance(one, FieldDeclaration))
        if not USUAL_PARTS.keys().isdisjoint(next(declared, ())):
            return None
        tree = open_tree(self.root(), encoding=self.settings.encoding)
        with sorted_files(tree, partial(is_image, tree), recursive=True) as files:
            return propose_parts(files)

    def _items(
        self, tree: Tree, files: SortedFiles, layout: Layout
    ) -> Iterator[Item | FieldDeclaration | ItemWarning]:
        found: Iterator[_Captioned] = ((file, place, None) for file, place in files.placed(layout))
        if any(files.texts()) and any(files.text_beside(file.path) for file, _ in files.placed(layout)):
            texts = ((file, place, files.text_beside(file.path)) for file, place in files.placed(layout))
            found = tree.each(partial(self._captioned, tree), texts)
        by_class = {name: {"label": label, "class": name} for label, name in enumerate(layout.classes())}
        if by_class:
            yield FieldDeclaration(CLASS_FIELDS, dict(enumerate(by_class)))
        listed = dict(self._listed_classes(tree, files, by_class)) if by_class else {}
        for file, (split, name), captions in found:
            if name is None and listed:
                name = listed.get((file.path.partition("/")[0], posixpath.basename(file.path)))
            fields: dict[str, Any] = by_class.get(name or "", {})
            if by_class and not fields and not file.problem:
                yield ItemWarning(
                    file.path,
                    "Images outside the class folders have no label",
                    "move them into one to label them",
                )
            yield file.as_item(
                file.path, split, fields if captions is None else {**fields, "captions": captions}
            )

    def _listed_classes(
        self, tree: Tree, files: SortedFiles, classes: dict[str, Any]
    ) -> Iterator[tuple[tuple[str, str], str]]:
        """As in Tiny ImageNet's `val/val_annotations.txt`: a file's name and its class on each line."""
        for path in [path for path in files.texts() if path.endswith("_annotations.txt")]:
            try:
                rows = [line.split() for line in self.text_of(tree, path).splitlines() if line.strip()]
            except Rejected:
                continue
            known = [row for row in rows if len(row) > 1 and row[1] in classes]
            if known:
                files.use(path)
            yield from (((path.partition("/")[0], row[0]), row[1]) for row in known)

    def _captioned(self, tree: Tree, found: tuple[File, Place, str | None]) -> _Captioned:
        file, place, path = found
        try:
            caption = self.text_of(tree, path).strip() if path else ""
        except Rejected as problem:
            file.problem = file.problem or problem
            return file, place, None
        return file, place, [caption] if caption else []
