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
    """The recipe for the flow's parameters. A source may stand in place of the recipe."""
    settings = dict(overrides or {})
    if recipe and not source and "source.path" not in settings and not _names_recipe(recipe):
        recipe, source = None, recipe
    given = {"source.path": source, "output.path": output}
    return load_recipe(recipe, {**settings, **{key: path for key, path in given.items() if path}})


def _names_recipe(name: str) -> bool:
    if not _is_yaml(name):
        return name in shipped_recipes() and not os.path.exists(name)
    # YOLO describes a dataset in YAML, and no recipe has that key at its top.
    return "://" not in name and "train" not in read_yaml(_find(name))


def _is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def as_overrides(document: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's sections, each spelled out."""
    settings = {
        name: _lowered(section) for name, section in _lowered(dict(document)).items() if section is not None
    }
    for section in ("source", "output"):
        if isinstance(settings.get(section), str | os.PathLike | list):
            settings[section] = {"path": settings[section]}
    return settings


def load_recipe(name_or_path: str | None, overrides: Mapping[str, Any]) -> Recipe:
    document = read_yaml(_find(name_or_path)) if name_or_path else {}
    settings = as_overrides(document)
    for key, value in overrides.items():
        _override(settings, key, value)
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        raise UsageError(_sentence(error.errors()[0])) from None


def _lowered(section: Any) -> Any:
    """A copy, with its keys in lower case. Without a copy a YAML alias would let one override change two."""
    if not isinstance(section, dict):
        return section
    lowered = {str(key).lower(): copy.deepcopy(value) for key, value in section.items()}
    if len(lowered) < len(section):
        raise UsageError(
            f"A key is given twice, in two cases, among {', '.join(map(str, section))}: keep one."
        )
    return lowered


def _find(name: str) -> Path:
    if _is_yaml(name):
        path = Path(os.path.expanduser(name))
        return path if path.exists() or path.name != name else shipped_recipes().get(path.stem, path)
    if name not in shipped_recipes():
        raise UsageError(did_you_mean("recipe", name, shipped_recipes()))
    return shipped_recipes()[name]


def _override(settings: dict[str, Any], dotted: str, value: Any) -> None:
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


def _keys(model: type[BaseModel], prefix: str = "") -> list[str]:
    keys = []
    for name, field in model.model_fields.items():
        keys.append(prefix + name)
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                keys += _keys(inner, f"{prefix}{name}.")
    return keys


def _sentence(error: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in error["loc"] if isinstance(part, str))
    given = error["input"]
    if error["type"] == "extra_forbidden":
        section, _, name = key.rpartition(".")
        known = _keys(Recipe)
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
