"""Read YAML that a person wrote, within a size limit."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from packline.core.errors import DataError, UsageError
from packline.core.text import open_text

_LIMIT_VARIABLE = "PACKLINE_MAX_RECIPE_BYTES"


class _Loader(yaml.SafeLoader):
    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        # YAML 1.1 would read 010 as 8, and 1:30 as 90.
        plain = re.fullmatch(r"[-+]?(0|[1-9][0-9_]{0,30})", node.value)
        return int(node.value.replace("_", "")) if plain else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)
# A folder may well be named like a date.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _read_size_limit() -> int:
    given = os.environ.get(_LIMIT_VARIABLE, str(1 << 20))
    if not given.isdecimal():
        raise UsageError(f"{_LIMIT_VARIABLE} should be a number of bytes, not '{given}'.")
    return int(given)


def _size_error(name: str) -> UsageError:
    return UsageError(
        f"{name} is over {_read_size_limit():,} bytes with aliases expanded: raise {_LIMIT_VARIABLE}."
    )


def _check_nodes(root: yaml.Node, name: str) -> None:
    """Refuse repeated keys, and aliases that expand past the size limit, before any object is built."""
    room, waiting = _read_size_limit(), [root]
    while waiting:
        node = waiting.pop()
        room -= 1 + len(node.value)
        if room < 0:
            raise _size_error(name)
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                waiting += (key, value)
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if key.value in seen:
                        line = key.start_mark.line + 1
                        raise UsageError(f"{name}, line {line}: '{key.value}' is given twice; keep one.")
                    seen.add(key.value)


class _LiteralLoader(_Loader):
    """Leaves booleans and floats as text, since a class may be named `no` or `1.0`."""


for _tag in ("bool", "float"):
    _LiteralLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def parse_yaml(text: str, name: str, *, as_written: bool = False) -> Any:
    if len(text) > _read_size_limit():
        raise _size_error(name)
    # Text copied from a web page has no-break spaces, which YAML would take for letters.
    text = re.sub(r"(?m)(^|(?<=:))[ \xa0]+", lambda spaces: " " * len(spaces[0]), text)
    try:
        loader = (_LiteralLoader if as_written else _Loader)(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check_nodes(root, name)
        return loader.construct_document(root)
    except UsageError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem)
        if "'\\t'" in problem:
            problem = "it has a tab where YAML needs spaces"
        elif "escape" in problem:
            problem += "; put a path with backslashes in single quotes"
        raise UsageError(f"{name}{line} is not valid YAML: {problem}.") from None
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply.") from None
    # An explicit tag such as `!!bool maybe` fails with one of Python's own errors.
    except (yaml.YAMLError, ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{name} is not valid YAML: {str(error).splitlines()[0]}.") from None


def read_yaml(path: Path) -> dict[Any, Any]:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    if path.stat().st_size > _read_size_limit():
        raise _size_error(str(path))
    try:
        with open_text(path.open("rb"), str(path), advice="save the file as UTF-8") as file:
            text = file.read()
    except (DataError, OSError) as error:
        raise UsageError(str(error)) from None
    document = parse_yaml(text, str(path))
    if document is not None and not isinstance(document, dict):
        raise UsageError(f"{path} should hold keys and their values, as `source: {{path: photos}}` does.")
    return document or {}
