"""`source.parts`: a pattern for the files of each part, with names in braces and `*`."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from packline.core.errors import UsageError
from packline.core.items import FieldDeclaration, Item, ListingEntry
from packline.core.schema import CLASS_FIELDS
from packline.core.splits import parse_plain_split
from packline.sources.builder import DatasetBuilder
from packline.sources.catalog import FileCatalog, only_file
from packline.sources.names import split_from
from packline.sources.parts.joining import PartMatcher
from packline.sources.parts.options import PartOptions
from packline.storage.trees.base import File, Tree

_TOKEN = re.compile(r"\{([^{}/]+)\}|(\*\*/|\*+)")


class Pattern:
    """A name or a `*` stands for any text within one folder's or file's name, and `**/` for any folders."""

    def __init__(self, text: str) -> None:
        self.text = text.replace("\\", "/").removeprefix("./")
        self.names = list(dict.fromkeys(name for name, _ in _TOKEN.findall(self.text) if name))
        self._regex = self._compile({})

    def _compile(self, values: Mapping[str, str]) -> re.Pattern[str]:
        pieces, seen = _TOKEN.split(self.text), set()
        regex = re.escape(pieces[0])
        for name, stars, plain in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            if stars:
                regex += "(?:[^/]+/)*" if stars == "**/" else "[^/]*"
            elif name in values:
                regex += re.escape(values[name])
            else:
                group = f"g{self.names.index(name)}"
                regex += f"(?P={group})" if name in seen else f"(?P<{group}>[^/]+)"
                seen.add(name)
            regex += re.escape(plain)
        return re.compile(regex)

    def match(self, path: str) -> dict[str, str] | None:
        found = self._regex.fullmatch(path)
        return found and {name: found[f"g{number}"] for number, name in enumerate(self.names)}

    def find_file(self, values: Mapping[str, str], tree: Tree, catalog: Callable[[], FileCatalog]) -> File:
        """Find the file for these values, one for each name."""
        path = _TOKEN.sub(lambda token: values[token[1]] if token[1] else token[0], self.text)
        if "*" not in self.text:
            return tree.file(path)
        regex, name = self._compile(values), path.rpartition("/")[2].removesuffix(".*")
        near = catalog().starting_with(path.partition("*")[0]) if "*" in name else catalog().named(name)
        return only_file([file for file in near if regex.fullmatch(file.path)], path)


def make_part_key(names: Iterable[str], values: Mapping[str, str]) -> str:
    return json.dumps([_split(values) if one == "split" else values[one] for one in names])


def scan_by_patterns(
    dataset: DatasetBuilder, options: PartOptions, *, ids_are_paths: bool = False
) -> Iterator[ListingEntry]:
    patterns, types = {name: Pattern(part.path) for name, part in options.parts.items()}, options.part_types()
    image, files = patterns["image"], dataset.files
    # Files belong together where the names that both patterns have stand for the same.
    shared = {name: [one for one in patterns[name].names if one in image.names] for name in types}
    for name in (name for name in types if "id" not in shared[name]):
        raise UsageError(
            f"The patterns of image and {name} both need {{id}}, by which their files are matched."
        )
    # `a_mask.png` also fits `{id}.png`, so the longest pattern goes first, and that of the image last.
    in_order = [*sorted(types, key=lambda name: -len(patterns[name].text)), "image"]

    def part_of(path: str) -> str | None:
        return next((name for name in in_order if patterns[name].match(path) is not None), None)

    def key(name: str, values: Mapping[str, str]) -> str:
        return make_part_key(shared[name], values)

    def images() -> Iterator[tuple[File, dict[str, str]]]:
        return (
            (file, image.match(file.path) or {}) for file in files.of_kind() if part_of(file.path) == "image"
        )

    matcher = PartMatcher(
        dataset,
        types,
        lambda name, path: key(name, patterns[name].match(path) or {}) if part_of(path) == name else None,
        lambda name, path: key(name, image.match(path) or {}),
    )
    classes = sorted({values["class"] for _, values in images() if "class" in values})
    labels = {name: label for label, name in enumerate(classes)}
    if classes:
        yield FieldDeclaration(CLASS_FIELDS, dict(enumerate(classes)))
    found = matcher.survey(_make_item(*one, labels) for one in images())
    for name in (name for name in patterns if name not in found and (name != "image" or not any(images()))):
        raise UsageError(
            f"The pattern of {name}, {patterns[name].text}, fits no file that makes a record: check it."
        )
    items = (
        _make_item(file, values, labels, file.path if ids_are_paths else None)
        for file, values in images()
        if files.use(file.path)
    )
    optional = {name for name, part in options.parts.items() if part.optional}
    yield from matcher.join(items, types, optional)
    yield from files.list_unused(
        "Images that fit no pattern are left out", "add a part to source.parts for them"
    )


def _split(values: Mapping[str, str]) -> str | None:
    return parse_plain_split(values["split"]) or split_from(values["split"]) if "split" in values else None


def _make_item(
    file: File, values: Mapping[str, str], labels: Mapping[str, int], item_id: str | None = None
) -> Item:
    fields: dict[str, Any] = {
        name: value for name, value in values.items() if name not in ("id", "split", "image")
    }
    item_id = item_id or ("/".join([*fields.values(), values["id"]]) if "id" in values else file.path)
    if "class" in fields:
        fields["label"] = labels[fields["class"]]
    return file.as_item(item_id, _split(values), fields)
