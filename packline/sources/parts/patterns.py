"""`source.parts`: a pattern for the files of each part, with names in braces and `*`."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import FieldDeclaration, Item, ListingEntry, SkippedFile
from packline.core.recipe.source import Part
from packline.core.schema import CLASS_FIELDS, FieldType
from packline.core.splits import parse_plain_split
from packline.sources.file_catalog import IMAGE, FileCatalog, catalog_of
from packline.sources.names import split_from
from packline.sources.parts.joining import part_files
from packline.storage.trees.base import File, Tree

_TOKEN = re.compile(r"\{([^{}/]+)\}|(\*\*/|\*+)")


class Pattern:
    """A name or a `*` stands for any text within one folder's or file's name, and `**/` for any folders."""

    def __init__(self, text: str) -> None:
        self.text = text.replace("\\", "/").removeprefix("./")
        self.names = list(dict.fromkeys(name for name, _ in _TOKEN.findall(self.text) if name))
        self._regex = self._compiled({})

    def _compiled(self, values: Mapping[str, str]) -> re.Pattern[str]:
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

    def file_for(self, values: Mapping[str, str], tree: Tree, catalog: Callable[[], FileCatalog]) -> File:
        """Each of the names has a value."""
        path = _TOKEN.sub(lambda token: values[token[1]] if token[1] else token[0], self.text)
        if "*" not in self.text:
            return tree.file(path)
        regex, name = self._compiled(values), path.rpartition("/")[2].removesuffix(".*")
        near = catalog().starting_with(path.partition("*")[0]) if "*" in name else catalog().named(name)
        found = [file for file in near if regex.fullmatch(file.path)]
        fault = (
            f"{path} could be {found[0].path} or {found[1].path}" if found[1:] else f"there is no file {path}"
        )
        return found[0] if len(found) == 1 else File(path, problem=Rejected(Reason.MISSING, fault))


def types_of(parts: Mapping[str, Part]) -> dict[str, FieldType]:
    return {
        name: FieldType(part.type or ("label_map" if name == "mask" else "photo"))
        for name, part in parts.items()
        if name != "image"
    }


def list_by_patterns(tree: Tree, parts: Mapping[str, Part]) -> Iterator[ListingEntry]:
    patterns, types = {name: Pattern(part.path) for name, part in parts.items()}, types_of(parts)
    image = patterns["image"]
    # Files belong together where the names that both patterns have stand for the same.
    shared = {name: [one for one in patterns[name].names if one in image.names] for name in types}
    for name in types:
        if "id" not in shared[name]:
            raise UsageError(
                f"The patterns of image and {name} both need {{id}}, by which their files are matched."
            )

    def key(values: Mapping[str, str], name: str) -> str:
        return json.dumps([_split(values) if one == "split" else values[one] for one in shared[name]])

    def key_of(item: Item, name: str) -> str:
        return key(image.match(item.location) or {}, name)

    def images() -> Iterator[tuple[File, dict[str, str]]]:
        for file in catalog.of_kind(IMAGE, unused_only=True):
            if (values := image.match(file.path)) is not None:
                yield file, values

    with catalog_of(tree) as catalog, part_files() as files:
        for file in catalog.of_kind(IMAGE):
            # `{id}_mask.png` also fits `{id}.png`, so the other parts choose first.
            for name in sorted(types, key=lambda name: -len(patterns[name].text)):
                if (values := patterns[name].match(file.path)) is not None:
                    files.add(name, key(values, name), file)
                    catalog.use(file.path)
                    break
        labels = {
            name: at
            for at, name in enumerate(sorted({own["class"] for _, own in images() if "class" in own}))
        }
        if labels:
            yield FieldDeclaration(CLASS_FIELDS, dict(enumerate(labels)))
        found = files.match((_item(*one, labels) for one in images()), key_of, types)
        for name in patterns:
            if name not in found and (name != "image" or not any(images())):
                raise UsageError(
                    f"The pattern of {name}, {patterns[name].text}, fits no file that makes a record: check it."
                )

        def items() -> Iterator[Item]:
            for file, values in images():
                yield _item(file, values, labels)
                catalog.use(file.path)

        yield from files.joined(items(), key_of, types)
        for name, path in files.unused():
            yield SkippedFile(
                path, f"Files of the part {name} have no image, and are left out", "add or delete them"
            )
        yield from catalog.rest(
            "Images that fit no pattern are left out", "add a part to source.parts for them"
        )


def _split(values: Mapping[str, str]) -> str | None:
    return parse_plain_split(values["split"]) or split_from(values["split"]) if "split" in values else None


def _item(file: File, values: Mapping[str, str], labels: Mapping[str, int]) -> Item:
    fields: dict[str, Any] = {
        name: value for name, value in values.items() if name not in ("id", "split", "image")
    }
    item_id = "/".join([*fields.values(), values["id"]]) if "id" in values else file.path
    if "class" in fields:
        fields["label"] = labels[fields["class"]]
    return file.as_item(item_id, _split(values), fields)
