"""A folder of images, or an archive of one."""

import json
import posixpath
import re
import shlex
from collections.abc import Container, Iterator
from typing import Annotated, Any, Literal

from packline.core.errors import Rejected, UsageError
from packline.core.items import FieldDeclaration, ListingEntry, SourceWarning
from packline.core.plugins import SOURCES, list_plugins
from packline.core.recipe.keys import Affects
from packline.core.schema import CLASS_FIELDS
from packline.sources import load_layout
from packline.sources.annotation_files import is_annotation_file
from packline.sources.base import Confidence, Layout, LayoutOptions, Match
from packline.sources.builder import DatasetBuilder
from packline.sources.folders import FolderStructure, Place, find_false_class, find_part_folders
from packline.sources.layouts.folder.pairs import Pairs
from packline.sources.layouts.table.search import find_named_tables
from packline.sources.parts.options import PartOptions
from packline.sources.parts.patterns import scan_by_patterns
from packline.sources.parts.proposal import Proposal, propose_parts
from packline.sources.probe import SourceProbe
from packline.sources.sniffing import has_image_suffix, is_image
from packline.sources.unread_labels import find_unread_labels, has_number_rows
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
        if probe.is_tree and probe.options.get("parts") and not find_named_tables(probe):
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
        pairs = Pairs(dataset, parts) if parts and not is_top else None
        is_paired = pairs and pairs.survey()
        proposal = (
            None
            if is_top or is_paired
            else propose_parts(files, dataset.tree, with_pairs=self.settings.is_current)
        )
        if proposal and proposal.parts and self.settings.is_current:
            yield from _scan_proposal(dataset, proposal)
            return
        if proposal:
            _refuse_unread_parts(dataset, proposal)
        if pairs:
            structure, folders = pairs.structure, pairs.image_folders
            yield from pairs.join(_list_images(dataset, structure))
        else:
            if not is_top and self.settings.is_current:
                _check_classes(dataset, structure)
            yield from map(SourceWarning, structure.warnings)
            yield from _list_images(dataset, structure)
        _refuse_unread_labels(dataset, has_labels=bool(is_paired) or len(structure.classes()) > 1)
        yield from structure.skip_outside(files.of_kind(), folders)
        yield from files.list_unused()

    def suggest_options(self) -> dict[str, Any]:
        """Propose patterns, if the folder has parts that are not found without them."""
        with DatasetBuilder(self.tree, self.settings, frozenset()) as dataset:
            parts = find_part_folders(dataset.files.folders)
            is_paired = parts and Pairs(dataset, parts).survey()
            proposal = None if is_paired else propose_parts(dataset.files, dataset.tree, with_pairs=True)
        return {"parts": proposal.parts} if proposal and proposal.parts else {}


def _scan_proposal(dataset: DatasetBuilder, proposal: Proposal) -> Iterator[ListingEntry]:
    if proposal.is_by_pixels:
        part, photo = proposal.example
        dataset.warn_of_source(
            f"Pictures such as {part} are packed with photos such as {photo}, since their names and pixels match: "
            "if they are of another class, add --set source.layout=top."
        )
    yield from scan_by_patterns(dataset, PartOptions(parts=proposal.parts or {}), ids_are_paths=True)
    _refuse_unread_labels(dataset, has_labels=True)


def _refuse_unread_labels(dataset: DatasetBuilder, *, has_labels: bool) -> None:
    """Detection looks into a few folders only, so it may have missed a layout's files."""
    if path := find_unread_labels(dataset, has_labels=has_labels):
        kinds = (
            kind for kind in list_plugins(SOURCES) if is_annotation_file(load_layout(kind), dataset, path)
        )
        kind = next(kinds, None)
        if not dataset.tree.file(path).size:
            dataset.refuse_unread_labels(
                f"{path} is empty.", "If it should label the pictures, export it again."
            )
            return
        dataset.refuse_unread_labels(
            f"Files such as {path} label the pictures, and nothing reads them.",
            f"To read them, add --set source.kind={kind}."
            if kind
            else "If it is a table of the images or a COCO file, give it as the source.",
        )


def _refuse_unread_parts(dataset: DatasetBuilder, proposal: Proposal) -> None:
    part, photo = proposal.example
    problem = f"Pictures such as {part} seem to be label maps or other parts of photos such as {photo}."
    classes = "If they are photos of another class, add --set source.layout=top."
    if proposal.parts:
        setting = shlex.quote(f"source.parts={json.dumps(proposal.parts, ensure_ascii=False)}")
        dataset.refuse_unread_labels(problem, f"To pack them with the photos, add --set {setting}. {classes}")
    elif dataset.settings.is_current:
        raise UsageError(
            f"{problem} Set source.parts to a pattern for each, or give the photos' own folder. {classes}"
        )


def _check_classes(dataset: DatasetBuilder, structure: FolderStructure) -> None:
    if not (name := find_false_class(classes := structure.classes())):
        return
    if len(classes) > 1 and not dataset.settings.ignore_labels:
        raise UsageError(
            f"The folder {name} would become a class, beside {min(set(classes) - {name})}. Give the folder of the "
            "photos alone, or pack all with no classes by --set source.ignore_labels=true. "
            "If they are classes, add --set source.layout=top."
        )
    structure.drop_classes()
    structure.warnings.clear()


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
    if (
        dataset.settings.is_current
        and has_number_rows(caption)
        and not re.search("[a-z]{3} [a-z]{3}", caption)
    ):
        if not dataset.settings.ignore_labels:
            dataset.refuse_unread_labels(
                f"Files such as {texts[0].path} hold numbers, and no caption.",
                "If they are YOLO's labels, add --set source.kind=yolo.",
            )
        return file, place, None
    return file, place, [caption] if caption else []
