"""Flags that several commands share."""

import re
from typing import Annotated, Any

from cyclopts import Parameter

from packline.core.errors import UsageError

Json = Annotated[
    bool, Parameter(name="--json", help="Print the report, and nothing else, on standard output.")
]
Overwrite = Annotated[
    bool,
    Parameter(help="Replace stores that were packed with other settings, or that would lose most records."),
]
MaxRejects = Annotated[str | None, Parameter(help="Bad items to allow: a count, or a share such as 1%.")]
Settings = Annotated[
    list[str] | None,
    Parameter(name="--set", help="Any recipe key, as in resize.filter=bicubic. May be repeated."),
]


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    from packline.core.recipe.yaml_file import parse_yaml

    overrides = {}
    for setting in settings or []:
        key, equals, value = setting.partition("=")
        if not equals or not key:
            raise UsageError(f"--set takes KEY=VALUE, as in resize.size=256, not '{setting}'.")
        is_path = key.endswith(".path") and not (value.startswith("[") and value.endswith("]"))
        overrides[key] = value if is_path else parse_yaml(value, f"--set {key}")
    return overrides


def parse_names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def parse_indices(text: str | None) -> list[int]:
    if not all(re.fullmatch(r"[0-9]{1,18}", name) for name in parse_names(text)):
        raise UsageError(f"Indices are whole numbers with commas between, as in 3,7, not '{text}'.")
    return [int(name) for name in parse_names(text)]
