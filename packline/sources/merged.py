"""Several sources as one. Each id starts with its source's name, and classes are joined by theirs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, ClassVar, cast

from packline.core.errors import UsageError
from packline.core.items import (
    ArrayLayout,
    FieldDeclaration,
    Item,
    ItemWarning,
    ListingEntry,
    SkippedFile,
    SourceWarning,
    Text,
)
from packline.core.recipe.source import ResolvedSource, SourceSettings
from packline.core.schema import FieldType
from packline.sources import kind_at, open_source
from packline.sources.base import Source
from packline.storage.trees.base import Location, Skip


def _names(paths: Sequence[str]) -> list[str]:
    """The last parts of each path, as many as tell it from the others."""
    parts = [PurePosixPath(path).parts for path in paths]

    def name(own: tuple[str, ...]) -> str:
        counts = (
            count for count in range(1, len(own)) if sum(one[-count:] == own[-count:] for one in parts) == 1
        )
        return "/".join(own[-next(counts, len(own)) :])

    return list(map(name, parts))


class MergedSource:
    """An item's location is its source's number and kind, and its location there."""

    fills_folder: ClassVar[bool] = True

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        self._settings = cast(ResolvedSource, settings)
        self._opened: dict[int, Source] = {}

    @staticmethod
    def recognises(path: Location) -> bool:
        return False

    def _source(self, number: int, kind: str) -> Source:
        if number not in self._opened:
            own = {"path": self._settings.paths[number], "more_paths": (), "kind": kind}
            self._opened.setdefault(number, open_source(self._settings.model_copy(update=own)))
        return self._opened[number]

    def list_items(self, skip: Skip) -> Iterator[ListingEntry]:
        paths = self._settings.paths
        meanings: list[dict[str, FieldType | None]] = []
        for number, (path, name) in enumerate(zip(paths, _names(paths), strict=True)):
            kind, count = kind_at(path, self._settings), 0
            meanings.append(own := dict[str, FieldType | None]())
            for one in self._source(number, kind).list_items(skip):
                match one:
                    case Item():
                        count += 1
                        own.update(dict.fromkeys(one.fields.keys() - own.keys()))
                        place = None if one.location is None else [number, kind, one.location]
                        one = replace(one, id=f"{name}/{one.id}", location=place)
                    case FieldDeclaration():
                        own.update(one.types)
                    case Text():
                        one = replace(
                            one,
                            id=f"{name}/{one.id}",
                            image_ids=tuple(f"{name}/{id}" for id in one.image_ids),
                        )
                    case SkippedFile() | ItemWarning():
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
        yield from _compared(dict(zip(_names(paths), meanings, strict=True)))

    def read(self, location: Any, fingerprint: str) -> bytes:
        number, kind, own = location
        return self._source(number, kind).read(own, fingerprint)


def _compared(meanings: dict[str, dict[str, FieldType | None]]) -> Iterator[SourceWarning]:
    """None stands for a field that is only text, a number or JSON."""
    for field, kind in {
        field: kind for own in meanings.values() for field, kind in own.items() if kind
    }.items():
        having = [name for name, own in meanings.items() if own.get(field) is kind]
        for name in (name for name, own in meanings.items() if own.get(field, kind) is not kind):
            raise UsageError(
                f"The field {field} has the type {kind} in {having[0]} and another in {name}, "
                "so they cannot be merged: rename it there, or pack them apart."
            )
        if kind is FieldType.LABEL_MAP and len(having) > 1:
            yield SourceWarning(
                f"The values of each {field} are kept as they are: check that they mean the same in all sources."
            )
        if kind in (FieldType.BOXES, FieldType.LABEL) and (
            lacking := [name for name in meanings if name not in having]
        ):
            yield SourceWarning(f"The images of {lacking[0]} have no {field}, unlike those of {having[0]}.")
