"""The user's own functions, which a recipe names as `module:function`."""

import ast
import importlib
import os
import re
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from packline.core.errors import UsageError

_NAME = re.compile(r"(\w+(?:\.\w+)*):(\w+)")


class StepCode(NamedTuple):
    module: str
    function: str
    root: str  # the entry of `sys.path` that has it
    file: str
    text: bytes  # travels with the work, so that a cluster needs no copy
    digest: str  # also of the modules beside it that it imports


def _file_of(module: str, root: str) -> Path | None:
    stem = Path(root, *module.split("."))
    return next(filter(Path.is_file, (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))), None)


def _imports(file: Path, root: str) -> Iterator[str]:
    package = file.relative_to(root).parts[:-1]
    with suppress(SyntaxError, ValueError):  # loading it says what is wrong
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (one.name for one in node.names)
            elif isinstance(node, ast.ImportFrom):
                above = package[: len(package) + 1 - node.level] if node.level else ()
                base = [*above, *filter(None, [node.module])]
                yield from (".".join([*base, *name]) for name in ([], *([one.name] for one in node.names)))


def find_step(name: str) -> StepCode:
    """In the working directory or on `sys.path`. Nothing is run."""
    if not (named := _NAME.fullmatch(name)):
        raise UsageError(f"A step is written as module:function, not '{name}'.")
    roots = (os.path.abspath(root) for root in ("", *sys.path))
    root, file = next(((root, file) for root in roots if (file := _file_of(named[1], root))), ("", None))
    if file is None:
        raise UsageError(f"The step {name} needs {named[1]}.py in the working directory, or on PYTHONPATH.")
    files = [file]
    # Among installed packages, everything is beside everything.
    for one in () if root.endswith("-packages") else files:
        found = {_file_of(module, root) for module in _imports(one, root) if module}
        files += sorted(other for other in found if other and other not in files)
    digest = xxhash.xxh3_128_hexdigest(b"\0".join(one.read_bytes() for one in files))
    return StepCode(named[1], named[2], root, str(file), file.read_bytes(), digest)


_loaded: dict[tuple[str, str], types.ModuleType] = {}


def load_step(code: StepCode) -> Callable[[dict[str, Any]], Any]:
    """In a worker. It runs the very text that the digest was made of."""
    try:
        if (key := (code.file, code.digest)) not in _loaded:
            _forget_modules_in(code.root)
            sys.path += [] if code.root in sys.path else [code.root]
            module = types.ModuleType(code.module)
            is_package = code.file.endswith("__init__.py")
            module.__file__ = code.file
            module.__package__ = code.module if is_package else code.module.rpartition(".")[0]
            sys.modules.setdefault(code.module, module)
            exec(compile(code.text, code.file, "exec"), vars(module))
            _loaded[key] = module
        function: Callable[[dict[str, Any]], Any] = getattr(_loaded[key], code.function)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise UsageError(f"The step {code.module}:{code.function} does not load ({cause}).") from None
    return function


def _forget_modules_in(root: str) -> None:
    """A cluster's worker outlives a run, and may hold an earlier version."""
    if _loaded and not root.endswith("-packages"):
        for name in [name for name in sys.modules if name.partition(".")[0] != "packline"]:
            if getattr(sys.modules[name], "__dict__", {}).get("__file__") == str(_file_of(name, root)):
                del sys.modules[name]
        importlib.invalidate_caches()
