"""Several sources as one. Each id starts with its source's name, and classes are joined by theirs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from packline.core.errors import UsageError
from packline.core.items import (
    ArrayLayout,
    FieldDeclaration,
    Item,
    ItemWarning,
    ListingEntry,
    SourceWarning,
    Text,
)
from packline.core.recipe.classes import ClassSettings
from packline.core.recipe.source import CLASS_EDIT_KEYS, ResolvedSource, SourceSettings
from packline.core.schema import FieldType, Skeletons
from packline.sources import load_layout, open_source
from packline.sources.base import Layout
from packline.sources.builder import DatasetBuilder
from packline.sources.class_edits import edit_classes
from packline.sources.detection import choose_kind
from packline.sources.probe import SourceProbe
from packline.storage.trees.base import Location


def _name_sources(paths: Sequence[str]) -> list[str]:
    """Name each source by the end of its path: as much of it as tells it from the others."""
    parts = [PurePosixPath(path).parts for path in paths]

    def name(own: tuple[str, ...]) -> str:
        counts = (
            count for count in range(1, len(own)) if sum(one[-count:] == own[-count:] for one in parts) == 1
        )
        return "/".join(own[-next(counts, len(own)) :])

    return list(map(name, parts))


def read_class_edits(settings: ResolvedSource, number: int) -> ClassSettings:
    own = settings.read_own_keys(number)
    return ClassSettings.model_validate({key: own[key] for key in CLASS_EDIT_KEYS if key in own})


class MergedLayout(Layout):
    """An item's location is its source's number and kind, and its location there."""

    settings: ResolvedSource

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        self._opened: dict[int, Layout] = {}

    @classmethod
    def detect(cls, probe: SourceProbe) -> None:
        """A recipe chooses it, by naming several paths."""

    def _source(self, number: int, kind: str) -> Layout:
        if number not in self._opened:
            settings = self.settings.select_source(number).model_copy(update={"kind": kind})
            self._opened.setdefault(number, open_source(settings))
        return self._opened[number]

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        paths = self.settings.paths
        types: list[dict[str, str | None]] = []
        skeletons: Skeletons = {}
        for number, (path, name) in enumerate(zip(paths, _name_sources(paths), strict=True)):
            kind, count = choose_kind(self.settings.select_source(number)), 0
            types.append(own := dict[str, str | None]())
            classes, own_skeletons = set[str](), dict[str, Any]()
            entries = self._source(number, kind).list_items(dataset.skip)
            edits = read_class_edits(self.settings, number)
            for one in edit_classes(entries, edits) if edits.edits_names else entries:
                match one:
                    case Item():
                        count += 1
                        own.update(dict.fromkeys(one.fields.keys() - own.keys()))
                        place = None if one.location is None else [number, kind, one.location]
                        one = replace(one, id=f"{name}/{one.id}", location=place)
                    case FieldDeclaration():
                        own.update(one.types)
                        classes.update(one.classes.values())
                        own_skeletons |= one.skeletons
                        one = replace(one, skeletons={}) if self.settings.is_current else one
                    case Text():
                        one = replace(
                            one,
                            id=f"{name}/{one.id}",
                            image_ids=tuple(f"{name}/{id}" for id in one.image_ids),
                        )
                    case ItemWarning():
                        one = replace(one, path=f"{one.path} in {name}")
                    case SourceWarning():
                        one = SourceWarning(f"In {name}: {one.message}")
                    case ArrayLayout():
                        raise UsageError(f"{path} holds arrays, and only images are merged.")
                yield one
            if not count:
                raise UsageError(
                    f"There are no images in {path}: check the path, and that its disk is mounted."
                )
            if self.settings.is_current:
                _add_skeletons(skeletons, own_skeletons, classes, name)
        yield FieldDeclaration({}, {}, skeletons)
        yield from _compare_types(dict(zip(_name_sources(paths), types, strict=True)))

    def read(self, location: Any, fingerprint: str) -> bytes:
        number, kind, own = location
        return self._source(number, kind).read(own, fingerprint)

    @classmethod
    def name_source_file(cls, location: Any) -> str | None:
        return load_layout(location[1]).name_source_file(location[2]) if location else None


def _add_skeletons(known: Skeletons, own: Skeletons, classes: set[str], source: str) -> None:
    """A skeleton for all of one source's classes is not for those of another."""
    for name in sorted(classes):
        if (skeleton := own.get(name) or own.get("")) and known.setdefault(name, skeleton)[
            "flip"
        ] != skeleton["flip"]:
            raise UsageError(
                f"The keypoints of {name} are in another order in {source} than in an earlier source: "
                "give that source a `rename` of its own, or pack them apart."
            )


def _compare_types(types: dict[str, dict[str, str | None]]) -> Iterator[SourceWarning]:
    """None stands for a field that is only text, a number or JSON."""
    for field, kind in {field: kind for own in types.values() for field, kind in own.items() if kind}.items():
        having = [name for name, own in types.items() if own.get(field) == kind]
        for name in (name for name, own in types.items() if own.get(field, kind) != kind):
            raise UsageError(
                f"The field {field} has the type {kind} in {having[0]} and another in {name}, "
                "so they cannot be merged: rename it there, or pack them apart."
            )
        if kind == FieldType.LABEL_MAP and len(having) > 1:
            yield SourceWarning(
                f"The values of each {field} are kept as they are: check that they mean the same in all sources."
            )
        if kind in (FieldType.BOXES, FieldType.LABEL) and (
            lacking := [name for name in types if name not in having]
        ):
            yield SourceWarning(f"The images of {lacking[0]} have no {field}, unlike those of {having[0]}.")
