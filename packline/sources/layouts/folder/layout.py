"""A folder of images, or an archive of one."""

import json
import posixpath
from collections.abc import Container, Iterator
from functools import partial
from typing import Annotated, Any, Literal

from packline.core.errors import Rejected
from packline.core.items import FieldDeclaration, ListingEntry
from packline.core.recipe.keys import Affects
from packline.core.schema import CLASS_FIELDS, USUAL_PARTS
from packline.sources.base import Confidence, Layout, LayoutOptions, Match
from packline.sources.builder import DatasetBuilder
from packline.sources.catalog import open_catalog
from packline.sources.folders import FolderStructure, Place, find_part_folders
from packline.sources.layouts.folder.pairs import Pairs
from packline.sources.layouts.table.layout import find_tables
from packline.sources.parts.options import PartOptions
from packline.sources.parts.patterns import scan_by_patterns
from packline.sources.parts.proposal import propose_parts
from packline.sources.probe import SourceProbe
from packline.sources.sniffing import has_image_suffix, is_image
from packline.storage.trees.base import File, stem_of

# A file, its place, and its captions if it has that field.
_Captioned = tuple[File, Place, list[str] | None]


class FolderOptions(LayoutOptions):
    recursive: bool = True
    layout: Annotated[Literal["auto", "top"], Affects.SAVED] = "auto"


class FolderLayout(Layout):
    class Options(FolderOptions, PartOptions):
        pass

    takes_a_file = False

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        if probe.is_tree and probe.options.get("parts") and not find_tables(probe):
            return Match(Confidence.RECIPE, "the recipe has source.parts")
        first = next(filter(has_image_suffix, probe.paths("")), None)
        first = first or next(
            (file.path for file in probe.walk() if file.problem or is_image(probe.tree, file)), None
        )
        return Match(Confidence.FILE_NAMES, f"it has images, such as {first}") if first else None

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        if self.options.parts:
            yield from scan_by_patterns(dataset, self.options)
            return
        files, is_top = dataset.catalog(recursive=self.options.recursive), self.options.layout == "top"
        parts, folders = find_part_folders(files.folders), files.folders
        structure = FolderStructure(folders, top_only=is_top)
        if is_top and (parts or structure.places != FolderStructure(folders).places):
            dataset.warn_of_source(
                "source.layout is top, so deeper splits, classes and parts are not read: "
                "to read them, pack with --overwrite and leave that key out."
            )
        if parts and not is_top:
            pairs = Pairs(dataset, parts)
            structure, folders = pairs.structure, pairs.image_folders
            yield from pairs.join(partial(_list_images, dataset, structure))
        else:
            for warning in structure.warnings:
                dataset.warn_of_source(warning)
            if not is_top and (proposal := propose_parts(files)):
                dataset.warn_of_source(
                    "Some pictures may be masks or other parts of the images, and each is packed as a photo: "
                    f"if they are, set source.parts to {json.dumps(proposal)}."
                )
            yield from _list_images(dataset, structure)
        yield from structure.skip_outside(files.of_kind(), folders)
        yield from files.list_unused()

    def suggest_options(self) -> dict[str, Any]:
        """Propose patterns, if the folder has parts that are not found without them."""
        declared = (one.types for one in self.list_items(frozenset()) if isinstance(one, FieldDeclaration))
        if not USUAL_PARTS.keys().isdisjoint(next(declared, ())):
            return {}
        with open_catalog(self.tree()) as files:
            return {"parts": parts} if (parts := propose_parts(files)) else {}


def _list_images(dataset: DatasetBuilder, structure: FolderStructure) -> Iterator[ListingEntry]:
    files = dataset.files

    def with_caption_files() -> Iterator[tuple[File, Place, list[File]]]:
        for file, place in structure.place(files.of_kind()):
            for text in (texts := files.with_stem(stem_of(file.path), ".txt")[:1]):
                files.use(text.path)
            yield file, place, texts

    found: Iterator[_Captioned] = ((file, place, None) for file, place in structure.place(files.of_kind()))
    if any(files.of_kind(".txt")) and any(texts for _, _, texts in with_caption_files()):
        found = dataset.tree.each(lambda one: _read_caption(dataset, *one), with_caption_files())
    by_class = {name: {"label": label, "class": name} for label, name in enumerate(structure.classes())}
    if by_class:
        yield FieldDeclaration(CLASS_FIELDS, dict(enumerate(by_class)))
    listed = dict(_read_class_lists(dataset, by_class)) if by_class else {}
    for file, (split, name), captions in found:
        if name is None and listed:
            name = listed.get((file.path.partition("/")[0], posixpath.basename(file.path)))
        fields: dict[str, Any] = by_class.get(name or "", {})
        if by_class and not fields and not file.problem:
            dataset.warn(
                file.path,
                "Images outside the class folders have no label",
                "move them into one to label them",
            )
        yield file.as_item(file.path, split, fields if captions is None else {**fields, "captions": captions})


def _read_class_lists(
    dataset: DatasetBuilder, classes: Container[str]
) -> Iterator[tuple[tuple[str, str], str]]:
    """As in Tiny ImageNet's `val/val_annotations.txt`: a file's name and its class on each line."""
    for path in [
        file.path for file in dataset.files.of_kind(".txt") if file.path.endswith("_annotations.txt")
    ]:
        try:
            rows = [line.split() for line in dataset.read_text(path).splitlines() if line.strip()]
        except Rejected:
            continue
        known = [row for row in rows if len(row) > 1 and row[1] in classes]
        if known:
            dataset.files.use(path)
        yield from (((path.partition("/")[0], row[0]), row[1]) for row in known)


def _read_caption(dataset: DatasetBuilder, file: File, place: Place, texts: list[File]) -> _Captioned:
    try:
        caption = dataset.read_text(texts[0].path).strip() if texts else ""
    except Rejected as problem:
        file.problem = file.problem or problem
        return file, place, None
    return file, place, [caption] if caption else []
