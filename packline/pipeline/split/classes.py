"""Give the listed classes the labels that they have in the rest of the output, or in `source.classes`."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence

from packline.core.errors import UsageError
from packline.core.items import Id
from packline.core.messages import escape_unprintable
from packline.core.recipe.model import ResolvedRecipe
from packline.core.schema import FieldType, Schema, sort_by_label
from packline.dataset.classes import Classes, find_class_conflicts, join_classes
from packline.dataset.stores import IndexedStore
from packline.formats import load_writer
from packline.sources.class_edits import check_names
from packline.sources.listing import Listing


def number_classes(
    listing: Listing, recipe: ResolvedRecipe, other_stores: Mapping[str, Classes]
) -> list[str]:
    """`other_stores` has the classes of the stores that the run leaves alone. Returns warnings."""
    metadata, schema, given = listing.metadata, Schema(listing.metadata.types), recipe.source.classes or ()
    fixed = recipe.classes.edit_names(given)
    first = load_writer(recipe.output.format).capabilities.first_label
    _check_label_maps(recipe, schema, metadata.has_merged_classes or len(fixed) < len(given))
    if not schema.has_classes:
        if fixed and metadata.own_splits and FieldType.LABEL_MAP not in schema.parts.values():
            raise UsageError(
                "The source names no classes, so source.classes has none to number: leave it out."
            )
        metadata.classes = [dict(enumerate(fixed))]
        return []
    own = [sort_by_label(group) for group in metadata.classes]
    classes: dict[Id, str] = dict(enumerate(fixed)) if fixed else join_classes([*other_stores.values(), *own])
    if metadata.has_merged_classes:
        classes = dict(enumerate(dict.fromkeys(name for _, name in sort_by_label(classes))))
    if first is not None:
        classes = dict(enumerate((name for _, name in sort_by_label(classes)), first))
    is_renumbered = fixed or first is not None or metadata.has_merged_classes
    for clash in (
        find_class_conflicts({"this pack": classes.items(), **other_stores}) if is_renumbered else ()
    ):
        raise UsageError(f"The splits would disagree ({escape_unprintable(clash)}): pack all of them.")
    changed = [name for group in own for label, name in group if classes.get(label) != name]
    if changed:
        _relabel(listing, schema, classes, changed)
    metadata.classes = [classes]
    if is_renumbered or not changed or recipe.source.more_paths:
        return []
    return [
        f"The splits number their classes differently, so {changed[0]} gets the label "
        f"{_labels_by_name(classes)[changed[0]]}, which holds in all of them. Set source.classes to fix the labels."
    ]


def _check_label_maps(recipe: ResolvedRecipe, schema: Schema, has_fewer_classes: bool) -> None:
    """A label map's values would no longer be the labels of the classes."""
    if not schema.has_classes and recipe.classes.edits_names:
        check_names(recipe.classes, recipe.source.classes or ())
    has_class_maps = FieldType.LABEL_MAP in schema.parts.values() and (schema.boxes or not schema.has_classes)
    holds_maps = load_writer(recipe.output.format).capabilities.holds_parts
    if has_fewer_classes and has_class_maps and holds_maps and not recipe.classes.values:
        raise UsageError(
            "Merging or dropping classes numbers them anew, so the label maps need new values too: "
            "give each old value its new label in classes.values, as in {0: 0, 1: 1, 2: 1}."
        )


def add_classes(listing: Listing, recipe: ResolvedRecipe, names: Iterable[str]) -> None:
    """Give each name that is new the next label."""
    classes, first = listing.metadata.class_names, load_writer(recipe.output.format).capabilities.first_label
    last = max((label for label in classes if isinstance(label, int)), default=(first or 0) - 1)
    new = [name for name in dict.fromkeys(names) if name not in _labels_by_name(classes)]
    listing.metadata.classes = [classes | dict(enumerate(new, last + 1))]


def keep_step_classes(listing: Listing, recipe: ResolvedRecipe, stores: Iterable[IndexedStore]) -> None:
    """A class that a step has named is in no listing."""
    if recipe.code:
        add_classes(listing, recipe, (name for store in stores for _, name in store.entry.classes))


def _labels_by_name(classes: Mapping[Id, str]) -> dict[str, Id]:
    return {name: label for label, name in reversed([*classes.items()])}


def _relabel(listing: Listing, schema: Schema, classes: Mapping[Id, str], changed: Sequence[str]) -> None:
    labels, names = _labels_by_name(classes), set(changed)
    lacking: list[str] = []

    def label_for(label: Id, name: str) -> Id:
        if name not in names or classes.get(label) == name:
            return label
        if name not in labels and not lacking:
            lacking.append(name)
        return labels.get(name, label)

    @functools.lru_cache(maxsize=1)  # the items of a class often share their fields
    def relabel_fields(fields: str) -> str:
        return json.dumps(schema.relabel(json.loads(fields), label_for))

    with listing.connect() as db:
        db.create_function("relabel_fields", 1, relabel_fields)
        db.execute("UPDATE items SET fields = relabel_fields(fields) WHERE reason IS NULL")
    if lacking:
        raise UsageError(
            f"The source has the class '{escape_unprintable(lacking[0])}', "
            "and source.classes does not: add it at the end"
            + (
                ", or name one source's numbers with {path: PATH, classes: NAMES} in source.path."
                if lacking[0].isdecimal()
                else "."
            )
        )


def warn_of_renumbering(listing: Listing, replaced: Iterable[IndexedStore]) -> list[str]:
    """A warning, if a class of one of these stores gets another label."""
    now = listing.metadata.class_names
    labels = _labels_by_name(now)
    for store in replaced if now else ():
        moved = [
            (label, name) for label, name in store.entry.classes if name in labels and now.get(label) != name
        ]
        if moved:
            label, name = moved[0]
            return [
                f"The classes are numbered anew: {name} was {label} and is now {labels[name]}. A model that was "
                "trained on the old labels needs them: list the classes in their old order in source.classes."
            ]
    return []
