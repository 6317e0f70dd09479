"""The types of fields that nothing has declared."""

from collections.abc import Iterable, Mapping

from packline.annotations import list_types, load_type
from packline.core.schema import (
    AT_SIZE,
    CLASS_FIELDS,
    OBJECT_FIELDS,
    TAG_FIELDS,
    Fields,
    FieldType,
    Schema,
    infer_types,
)


def usual_object_types() -> dict[str, str]:
    """A field of an annotation type is usually named like the type."""
    return {
        **OBJECT_FIELDS,
        **dict.fromkeys(("difficult", "attributes"), FieldType.OBJECT_VALUES),
        **{name: name for name in list_types()},
    }


def declare_masks(types: Mapping[str, str]) -> dict[str, str]:
    """Add `masks` to the types if a field encloses areas, since readers make masks from those."""
    has_area = any(
        load_type(kind).has_area for kind in Schema(types).shapes.values() if kind != FieldType.BOXES
    )
    return {**types, "masks": FieldType.MASKS} if has_area else dict(types)


def guess_schema(sample: Iterable[Fields]) -> Schema:
    """A name counts only beside the others that packline writes with it, since `boxes` alone could mean anything."""
    plain: dict[str, str] = {}
    declared: dict[str, str] = {}
    for fields in sample:
        infer_types(plain, {name: value for name, value in fields.items() if name not in ("id", AT_SIZE)})
        if type(fields.get("label")) is int and isinstance(fields.get("class"), str):
            declared |= CLASS_FIELDS
        if TAG_FIELDS.keys() <= fields.keys():
            declared |= TAG_FIELDS
        if OBJECT_FIELDS.keys() <= fields.keys() and Schema(OBJECT_FIELDS).boxes_in(fields) is not None:
            declared |= {name: kind for name, kind in usual_object_types().items() if name in fields}
    return Schema(plain | declare_masks(declared))
