"""Give each image the files of its other parts. The catalog has each part's files under the part's name."""

import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial

from packline.core.errors import Reason, Rejected
from packline.core.items import FieldDeclaration, Item, ListingEntry, SkippedFile
from packline.sources.builder import DatasetBuilder
from packline.sources.catalog import IMAGE
from packline.storage.trees.base import File

# Two matchers may give a part of one name different keys.
_ROLES = map("part {}".format, itertools.count())


def add_parts(item: Item, parts: Mapping[str, File]) -> None:
    """A change to any of the files is then a change to the item."""
    if parts:
        item.location = {"image": item.location} | {name: file.path for name, file in parts.items()}
    for file in parts.values():
        item.fingerprint, item.stamp = f"{item.fingerprint} {file.fingerprint}", f"{item.stamp} {file.stamp}"
        item.size, item.problem = item.size + file.size, item.problem or file.problem


class PartMatcher:
    """Matches files by a key. The functions take a part's name and a path, and return the key or None."""

    def __init__(
        self,
        dataset: DatasetBuilder,
        names: Iterable[str],
        key_of_part: Callable[[str, str], str | None],
        key_of_image: Callable[[str, str], str],
    ) -> None:
        self._dataset, self._files, self._key_of_image = dataset, dataset.files, key_of_image
        self._role = next(_ROLES)
        self._splits_with: dict[str, set[str | None]] = {name: set() for name in names}
        for name in self._splits_with:
            self._files.index_by(f"{self._role} {name}", IMAGE, partial(key_of_part, name))

    def _find(self, name: str, item: Item) -> list[File]:
        return self._files.with_key(f"{self._role} {name}", self._key_of_image(name, item.location))

    def survey(self, items: Iterable[Item]) -> list[str]:
        """Find out which splits have which parts. Returns the parts that any image has."""
        for item in items:
            for name, splits in self._splits_with.items():
                if item.split not in splits and self._find(name, item):
                    splits.add(item.split)
        return [name for name, splits in self._splits_with.items() if splits]

    def join(
        self, listed: Iterable[ListingEntry], types: Mapping[str, str], optional: Container[str] = ()
    ) -> Iterator[ListingEntry]:
        """An image that lacks a part is rejected, unless its whole split lacks it, as a test split may."""
        yield FieldDeclaration(types)
        for item in listed:
            if isinstance(item, Item):
                wanted = (name for name in types if name not in optional or self._find(name, item))
                add_parts(item, {name: file for name in wanted if (file := self._take(name, item))})
            yield item
        for name in types:
            why = f"Files of the part {name} have no image, and are left out"
            yield from self.skip_unused(name, why, "add or delete them")

    def _take(self, name: str, item: Item) -> File | None:
        if item.split not in self._splits_with[name]:
            why = f"No image of {item.split or 'train'} has a {name}"
            self._dataset.warn(item.location, why, "they are packed without")
            return None
        for file in (files := self._find(name, item)):
            self._files.use(file.path)
        if len(files) > 1:
            fault = f"its {name} could be {files[0].path} or {files[1].path}"
            return File("", problem=Rejected(Reason.MALFORMED, fault))
        return (
            files[0]
            if files
            else File("", problem=Rejected(Reason.MISSING, f"{item.location} has no {name}"))
        )

    def skip_unused(self, name: str, why: str, advice: str) -> Iterator[SkippedFile]:
        for file in self._files.unused_with_role(f"{self._role} {name}"):
            self._files.use(file.path)
            yield SkippedFile(file.path, why, advice)
