"""Build a recipe from a file with overrides on top, and name any mistake in it."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from packline.core.errors import UsageError
from packline.core.messages import did_you_mean
from packline.core.recipe.model import AugmentSettings, Recipe
from packline.core.recipe.yaml_file import read_yaml

_CONFIGS = Path(__file__).parents[2] / "configs"


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_CONFIGS.glob("*.yaml"))}


def load_request(
    recipe: str | None, source: str | None, output: str | None, overrides: Mapping[str, Any] | None
) -> Recipe:
    """Build the recipe from the flow's parameters. `recipe` may name a source instead."""
    settings = dict(overrides or {})
    if recipe and not source and "source.path" not in settings and not _is_recipe_name(recipe):
        recipe, source = None, recipe
    given = {"source.path": source, "output.path": output}
    return load_recipe(recipe, {**settings, **{key: path for key, path in given.items() if path}})


def _is_recipe_name(name: str) -> bool:
    if not _is_yaml(name):
        return name in shipped_recipes() and not os.path.exists(name)
    # YOLO describes a dataset in YAML, and no recipe has that key at its top.
    return "://" not in name and "train" not in read_yaml(_find_recipe(name))


def _is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def as_overrides(document: Mapping[str, Any]) -> dict[str, Any]:
    """Expand a recipe's short forms, such as `source: photos`, into full sections."""
    settings = {
        name: _lower_keys(section)
        for name, section in _lower_keys(dict(document)).items()
        if section is not None
    }
    for section in ("source", "output"):
        if isinstance(settings.get(section), str | os.PathLike | list):
            settings[section] = {"path": settings[section]}
    return settings


def load_recipe(name_or_path: str | None, overrides: Mapping[str, Any]) -> Recipe:
    document = read_yaml(_find_recipe(name_or_path)) if name_or_path else {}
    settings = as_overrides(document)
    for key, value in overrides.items():
        _apply_override(settings, key, value)
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        raise UsageError(describe_invalid_key(error)) from None


def _lower_keys(section: Any) -> Any:
    """Copy a section, with its keys in lower case. The copy separates sections that share a YAML alias."""
    if not isinstance(section, dict):
        return section
    lowered = {str(key).lower(): copy.deepcopy(value) for key, value in section.items()}
    if len(lowered) < len(section):
        raise UsageError(
            f"A key is given twice, in two cases, among {', '.join(map(str, section))}: keep one."
        )
    return lowered


def _find_recipe(name: str) -> Path:
    if _is_yaml(name):
        path = Path(os.path.expanduser(name))
        return path if path.exists() or path.name != name else shipped_recipes().get(path.stem, path)
    if name not in shipped_recipes():
        raise UsageError(did_you_mean("recipe", name, shipped_recipes()))
    return shipped_recipes()[name]


def _apply_override(settings: dict[str, Any], dotted: str, value: Any) -> None:
    *sections, name = dotted.split(".")
    for section in sections:
        if section == "augment" and isinstance(settings.get(section), list):
            settings[section] = AugmentSettings.spelled_out(settings[section])
        settings = settings.setdefault(section, {})
        if not isinstance(settings, dict):
            raise UsageError(f"Cannot set {dotted}: {section} should hold keys and their values.")
    if isinstance(value, Mapping) and isinstance(settings.get(name), dict):
        settings[name].update(value)
    else:
        settings[name] = os.fspath(value) if isinstance(value, os.PathLike) else copy.deepcopy(value)


def _list_dotted_keys(model: type[BaseModel], prefix: str = "") -> list[str]:
    keys = []
    for name, field in model.model_fields.items():
        keys.append(prefix + name)
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                keys += _list_dotted_keys(inner, f"{prefix}{name}.")
    return keys


def describe_invalid_key(invalid: ValidationError, *section_names: str) -> str:
    error = invalid.errors()[0]
    key = ".".join(part for part in (*section_names, *error["loc"]) if isinstance(part, str))
    given = error["input"]
    if error["type"] == "extra_forbidden":
        section, _, name = key.rpartition(".")
        known = _list_dotted_keys(Recipe)
        if moved := [other for other in known if other.endswith(f".{name}")]:
            return f"Unknown recipe key '{key}': did you mean '{moved[-1]}'?"
        return did_you_mean("recipe key", key, [one for one in known if one.rpartition(".")[0] == section])
    if error["type"] == "literal_error":
        return did_you_mean(
            key, str(given), error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        )
    if error["type"] == "missing":
        return f"The recipe needs {key}."
    rule = "should hold keys and their values" if error["type"] == "model_type" else error["msg"]
    for lead in ("Value error, ", "Input ", "String "):
        rule = rule.removeprefix(lead)
    return f"{key or 'The recipe'} {rule}, not {str(given)[:60]!r}."
