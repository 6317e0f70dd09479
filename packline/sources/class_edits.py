"""Rename, merge and drop classes in what a source yields. Their labels are settled later, with the whole list."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from packline.core.errors import UsageError
from packline.core.items import FieldDeclaration, Item, ListingEntry, MergedClasses
from packline.core.messages import did_you_mean
from packline.core.recipe.classes import ClassSettings
from packline.core.schema import Fields, Schema, Skeletons


def edit_classes(entries: Iterable[ListingEntry], edits: ClassSettings) -> Iterator[ListingEntry]:
    schema, names = Schema({}), set[str]()
    for one in entries:
        if isinstance(one, FieldDeclaration):
            if not one.types.items() <= schema.types.items():
                schema = Schema({**schema.types, **one.types})
            names.update(one.classes.values())
            classes = {label: new for label, name in one.classes.items() if (new := edits.edit_name(name))}
            one = replace(one, classes=classes, skeletons=_edit_skeletons(one.skeletons, edits))
        elif isinstance(one, Item) and schema.has_classes:
            own = {name for _, name in schema.classes_in(dict(one.fields))}
            names |= own
            if any(edits.edit_name(name) != name for name in own):
                one = _edit_item(one, schema, edits)
        yield one
    # The classes of label maps alone are named later.
    if schema.has_classes or not schema.parts:
        check_names(edits, names)
    if len(edits.edit_names(names)) < len(names):
        yield MergedClasses()


def check_names(edits: ClassSettings, names: Iterable[str]) -> None:
    known = sorted(names)
    for name in (name for name in (*edits.rename, *edits.drop) if name not in known):
        raise UsageError(
            did_you_mean("class", name, known) if known else f"The source has no class '{name}' to edit."
        )


def _edit_skeletons(skeletons: Skeletons, edits: ClassSettings) -> Skeletons:
    edited: Skeletons = {}
    for name, skeleton in skeletons.items():
        if (new := edits.edit_name(name)) is not None and edited.setdefault(new, skeleton).get(
            "names"
        ) != skeleton.get("names"):
            raise UsageError(
                f"{name} has other keypoints than the rest of {new}, so they cannot be merged: drop one."
            )
    return edited


def _edit_item(item: Item, schema: Schema, edits: ClassSettings) -> Item:
    fields, excluded_by = dict(item.fields), item.excluded_by
    for labels, names in schema.class_fields:
        if isinstance(given := fields.get(names), str):
            # With no class, it would be trained on as if it had one.
            if (new := edits.edit_name(given)) is None:
                fields, excluded_by = (
                    {key: one for key, one in fields.items() if key not in (labels, names)},
                    "drop",
                )
            else:
                fields[names] = new
        elif isinstance(given, list):
            fields |= _edit_list(fields, schema, labels, names, edits)
    return replace(item, fields=fields, excluded_by=excluded_by)


def _edit_list(fields: Fields, schema: Schema, labels: str, names: str, edits: ClassSettings) -> Fields:
    edited: list[Any] = list(map(edits.edit_name, fields[names]))
    kept = [at for at, name in enumerate(edited) if name is not None]
    if names in schema.per_object:
        return schema.select_objects(fields | {names: edited}, kept)
    kept = [at for at in kept if edited.index(edited[at]) == at]  # a picture has each tag once
    return {names: [edited[at] for at in kept], labels: [fields[labels][at] for at in kept]}
