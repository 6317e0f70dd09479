"""Fields as columns, each of one type, and what Hugging Face calls those types."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from packline.annotations import load_type
from packline.core.errors import UsageError
from packline.core.schema import CLASS_TYPE_PAIRS, FieldType
from packline.formats.base import STEP_FIELDS, Contents, Options
from packline.formats.shared import Card, PublishedStore

# "int64", "float64", "bool", "string", "runs" for a mask, "json" for anything else as text, a list of one kind,
# or a kind for each key of a struct.
Kind = Any

_PLAIN = {int: "int64", float: "float64", bool: "bool", str: "string"}


# Trainers expect the turns of a conversation as structs. In any other field, a mapping is JSON text.
_NESTED = ("conversations", "messages")


def kind_of(value: Any, *, is_nested: bool = False) -> Kind:
    """None where the value does not tell."""
    if is_nested and isinstance(value, dict) and value:
        kinds = {key: kind_of(one, is_nested=True) for key, one in value.items()}
        return "json" if "json" in kinds.values() else kinds
    if isinstance(value, list):
        kind = None
        for one in value:
            kind = merge_kinds(kind, kind_of(one, is_nested=is_nested))
        return "json" if kind == "json" else [kind]
    is_long = type(value) is int and value.bit_length() > 63
    return None if value is None else "json" if is_long else _PLAIN.get(type(value), "json")


def merge_kinds(one: Kind, other: Kind) -> Kind:
    if one is None or other is None or one == other:
        return other if one is None else one
    if isinstance(one, list) and isinstance(other, list):
        return "json" if (inner := merge_kinds(one[0], other[0])) == "json" else [inner]
    if isinstance(one, dict) and isinstance(other, dict):
        kinds = {key: merge_kinds(one.get(key), other.get(key)) for key in one | other}
        return "json" if "json" in kinds.values() else kinds
    return "float64" if [one, other] in (["int64", "float64"], ["float64", "int64"]) else "json"


def fill_unknown(kind: Kind, unknown: str) -> Kind:
    if isinstance(kind, dict):
        return {key: fill_unknown(one, unknown) for key, one in kind.items()}
    return [fill_unknown(kind[0], unknown)] if isinstance(kind, list) else kind or unknown


def choose_columns(contents: Contents) -> Options:
    """Going by the whole source, since every split must have the same columns."""
    if contents.split == "all" and contents.recipe.source.is_current:
        raise UsageError("Hugging Face cannot load a split named all: rename it in the source.")
    types, kinds = contents.schema.types, dict[str, Kind]()
    declared = {name: load_type(kind).column for name, kind in contents.schema.shapes.items()}
    declared |= {name: ["string"] for name, kind in types.items() if kind == FieldType.OBJECT_CLASSES}
    for record in contents.whole_source():
        for name, value in record.items():
            is_nested = name in _NESTED and contents.recipe.source.is_current
            kinds[name] = declared.get(name) or merge_kinds(
                kinds.get(name), kind_of(value, is_nested=is_nested)
            )
    numbers = (FieldType.OBJECT_LABELS, FieldType.OBJECT_VALUES, FieldType.TAG_LABELS)
    columns = {
        name: fill_unknown(kind, "int64" if types.get(name) in numbers else "string")
        for name, kind in kinds.items()
    }
    if columns.get("id") == "json":
        columns["id"] = "string"
    is_dense = [label for label, _ in contents.classes] == list(range(len(contents.classes)))
    labelled = [name for name, kind in types.items() if kind in dict(CLASS_TYPE_PAIRS)]
    return {
        "columns": columns | ({STEP_FIELDS: "json"} if contents.recipe.steps else {}),
        "classes": contents.classes,
        "class_columns": labelled if is_dense and contents.classes else [],
    }


def convert_value(value: Any, kind: Kind) -> Any:
    """Raises TypeError."""
    if value is None:
        return None
    if kind == "json":
        return json.dumps(value)
    if isinstance(kind, list) and isinstance(value, list):
        return [convert_value(one, kind[0]) for one in value]
    if isinstance(kind, dict) and isinstance(value, dict) and value.keys() <= kind.keys():
        return {key: convert_value(value.get(key), one) for key, one in kind.items()}
    if kind == "string" and isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode()
    if kind == "float64" and type(value) in (int, float):
        return float(value)
    if kind == "runs" and isinstance(value, dict):
        return {"size": value["size"], "counts": value["counts"]}
    if kind_of(value) == kind:
        return value
    raise TypeError


def to_row(item_id: Any, fields: Mapping[str, Any], columns: Mapping[str, Kind]) -> dict[str, Any]:
    """Only what a step has added or changed can fail to fit."""
    row = dict.fromkeys(columns)
    rest = {**fields, "id": str(item_id) if columns["id"] == "string" else item_id}
    for name in columns.keys() & rest.keys():
        with suppress(TypeError):
            row[name] = convert_value(rest[name], columns[name])
            del rest[name]
    return row | ({STEP_FIELDS: json.dumps(rest)} if rest else {})


def from_row(row: Mapping[str, Any], columns: Mapping[str, Kind]) -> dict[str, Any]:
    given = {name: value for name, value in row.items() if value is not None}
    fields = {
        name: json.loads(value) if columns.get(name) == "json" else value for name, value in given.items()
    }
    added = fields.pop(STEP_FIELDS, {}) if columns.get(STEP_FIELDS) == "json" else {}
    return {**fields, **added}


def hub_split(split: str) -> str:
    return "validation" if split == "valid" else split.replace("-", "_")


def make_card(stores: Sequence[PublishedStore], patterns: Sequence[str], **keys: Any) -> Card:
    files = [
        {"split": hub_split(store.split), "path": one} for store, one in zip(stores, patterns, strict=True)
    ]
    text = "\n# Dataset card\n\nPacked and verified with packline. Say here what the data is, and give its licence.\n"
    # `load_dataset` knows a local dataset by its configuration alone, and would give the rows that it has cached.
    if digests := [store.digest[:8] for store in stores if store.digest]:
        keys["description"] = f"Version {'-'.join(digests)}"
    return Card({"configs": [{"config_name": "default", "data_files": files, **keys}]}, text)
