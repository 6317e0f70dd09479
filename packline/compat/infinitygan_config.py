"""Turn an InfinityGAN training config, and the `env_config.py` beside the caller, into recipe keys."""

import ast
import os
import socket
from pathlib import Path
from typing import Any

from packline.core.errors import UsageError
from packline.core.recipe.yaml_file import read_yaml
from packline.pipeline.resolve import find_host_root
from packline.storage.paths import full_path

_ENV_CONFIG = Path("env_config.py")


def read_config(path: str) -> dict[str, Any]:
    config = read_yaml(Path(full_path(path)))

    def given(key: str) -> Any:
        section, name = key.split(".")
        return config[section].get(name) if isinstance(config.get(section), dict) else None

    def text(key: str) -> str:
        if type(given(key)) not in (str, int) or given(key) == "":
            raise UsageError(f"{path} needs a name or path as {key}.")
        return str(given(key))

    def number(key: str, least: int) -> int:
        if type(given(key)) is not int or given(key) < least:
            raise UsageError(f"{path} needs a whole number of at least {least} as {key}.")
        return int(given(key))

    keys = {
        "source.path": text("data_params.raw_data_root"),
        "source.kind": "folder",
        "source.recursive": False,
        "split.train": number("data_params.num_train", 0),
        "split.valid": 0 if given("data_params.num_valid") is None else number("data_params.num_valid", 0),
        "resize.mode": "crop",
        "resize.size": number("train_params.data_size", 1),
    }
    dataset, root = text("data_params.dataset"), find_host_root(_roots())
    if root is None and given("data_params.lmdb_root") is None:
        raise UsageError(
            f"Nothing says where to write: set data_params.lmdb_root in {path}, "
            f"or add {socket.gethostname()} to LMDB_ROOTS in {_ENV_CONFIG}."
        )
    return {**keys, "output.path": os.path.join(root or text("data_params.lmdb_root"), dataset)}


def _roots() -> dict[str, Any]:
    """The file is parsed and never run."""
    if not _ENV_CONFIG.is_file():
        return {}
    advice = "write LMDB_ROOTS there as one plain dict of paths, since packline does not run that file."
    try:
        module = ast.parse(_ENV_CONFIG.read_bytes())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise UsageError(f"{_ENV_CONFIG} is not valid Python: {advice}") from None
    mentions = [node for node in ast.walk(module) if isinstance(node, ast.Name) and node.id == "LMDB_ROOTS"]
    if not mentions:
        return {}
    roots = None
    for statement in module.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id="LMDB_ROOTS")], value=value)
                | ast.AnnAssign(target=ast.Name(id="LMDB_ROOTS"), value=ast.expr() as value)
            ):
                try:
                    roots = ast.literal_eval(value)
                except (ValueError, TypeError):
                    roots = None
            case ast.Assign(targets=[ast.Subscript(value=ast.Name(id="LMDB_ROOTS"))]):
                roots = None
    if not isinstance(roots, dict) or not all(map(_is_paths, roots.values())):
        raise UsageError(f"Cannot read the roots in {_ENV_CONFIG}: {advice}")
    return roots


def _is_paths(value: Any) -> bool:
    return all(isinstance(path, str) for path in (value if isinstance(value, list | tuple) else [value]))
