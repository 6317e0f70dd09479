"""The public surface of the packline that is imported, as plain data, and what one lacks of another."""

import importlib
import inspect
import re
import shutil
import sys
import typing
from importlib.metadata import entry_points
from importlib.resources import files

import yaml
from pydantic import BaseModel

import packline
from packline.cli.commands import app
from tests.promises.outputs import write_photos
from tests.support.commands import cli, succeeds
from tests.support.data import edit_lmdb

_MODULES = ("", ".tfrecord", ".clip", ".torch", ".compat.tfrecord", ".compat.cn_clip")
_FLOWS = ("pack", "repair", "check")
_PROTOCOLS = ("__len__", "__getitem__", "__iter__", "__call__", "__enter__", "__exit__")
_CALLS = ("()", "protocols")
_REGISTERED = ("entrypoint", "path", "parameters", "parameter_openapi_schema", "enforce_parameter_schema")


def broken(old, new, place=""):
    """Whatever `old` offers and `new` does not. Anything may grow, except what is `required`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | {"required": []}:
            if key == "required":
                added = [name for name in new.get(key, []) if name not in old.get(key, [])]
                yield from (f"{place} now requires {name}" for name in added)
            elif key in new:
                yield from broken(old[key], new[key], f"{place}/{key}")
            else:
                yield f"{place}/{key} is gone"
    elif isinstance(old, list) and isinstance(new, list):
        yield from (f"{place} lacks {one}" for one in old if one not in new)
    elif old != new:
        yield f"{place} was {old} and is {new}"


def keep_documented(offered, checkout):
    """Only a name that the release's user docs show is a promise."""
    pages = [checkout / "README.md", *(checkout / "docs").glob("*.md")]
    words = set(re.findall(r"\w+", " ".join(one.read_text() for one in pages if one.stem != "architecture")))

    def is_shown(name):
        return re.findall(r"\w+", name)[-1] in words

    def members(facts):
        is_class = "protocols" in facts
        return {key: one for key, one in facts.items() if not is_class or key in _CALLS or is_shown(key)}

    return offered | {
        "names": {name: members(facts) for name, facts in offered["names"].items() if is_shown(name)},
        "recipe keys": {key: facts for key, facts in offered["recipe keys"].items() if is_shown(key)},
        "reports": {
            command: [key for key in keys if is_shown(key.rpartition(":")[0])]
            for command, keys in offered["reports"].items()
        },
    }


def describe(folder):
    """All but what `packline serve` registers. It packs into `folder`."""
    reports = _reports(folder)
    pool = yaml.safe_load((files("packline") / "deployments/prefect.yaml").read_text())["deployments"]
    # By its last words, since the private path differs between versions.
    (model,) = (module for name, module in sys.modules.items() if name.endswith(".recipe.model"))
    return {
        "names": _names() | {"packline.open()": _class(type(packline.open(folder / "out")), is_called=False)},
        "commands": dict(_commands(app, "packline")),
        "recipe keys": dict(_recipe_keys(model.Recipe)) | _layout_keys(),
        "recipes": sorted(
            one.name for one in (files("packline") / "configs").iterdir() if ".yaml" in one.name
        ),
        "reports": reports,
        "pool deployments": {
            one["name"]: {"entrypoint": one["entrypoint"], "parameters": one.get("parameters", {})}
            for one in pool
        },
    }


def registered(api):
    flows = {flow["id"]: flow["name"] for flow in api.call("POST", "/flows/filter", {})}
    return {
        f"{flows[one['flow_id']]}/{one['name']}": {key: one[key] for key in _REGISTERED}
        for one in api.call("POST", "/deployments/filter", {})
    }


def signature(function):
    """Each parameter with the ways in which it can be given."""
    found = {"required": []}
    for position, one in enumerate(inspect.signature(function).parameters.values()):
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            found[one.kind.description] = ""
            continue
        ways = [f"position {position}"] * (one.kind != one.KEYWORD_ONLY)
        ways += ["keyword"] * (one.kind != one.POSITIONAL_ONLY)
        if one.default is one.empty:
            found["required"].append(one.name)
        else:
            ways.append(f"default {getattr(one.default, '__name__', None) or repr(one.default)}")
        found[one.name] = ways
    return found


def _names():
    found = {}
    for module in (importlib.import_module(f"packline{name}") for name in _MODULES):
        for name in module.__all__:
            if not callable(value := getattr(module, name)):
                found[f"{module.__name__}.{name}"] = {}
                continue
            found[f"{module.__name__}.{name}"] = _class(value) if inspect.isclass(value) else signature(value)
    for name in _FLOWS:
        flow = getattr(importlib.import_module(f"packline.flows.{name}"), name)
        found[f"packline.flows.{name}.{name}"] = {"flow": flow.name, "()": signature(flow.fn)}
    return found


def _class(kind, is_called=True):
    if issubclass(kind, Exception):
        return {"caught as": [base.__name__ for base in kind.__mro__[:-2]]}
    found = {"()": signature(kind)} if is_called else {}
    for name, member in inspect.getmembers(kind):
        if not name.startswith("_"):
            found[name] = signature(member) if inspect.isfunction(member) else {}
    return found | {"protocols": [name for name in _PROTOCOLS if name in dir(kind)]}


def _choices(hint):
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    return [choice for inner in typing.get_args(hint) for choice in _choices(inner)]


def _commands(parent, words):
    for name in (name for name in parent if not name.startswith("-")):
        command = parent[name]
        if command.default_command is None:
            yield from _commands(command, f"{words} {name}")
            continue
        found = {"required": []}
        for one in command.assemble_argument_collection(default_parameter=app.default_parameter):
            field = one.field_info
            is_flag = field.kind == field.KEYWORD_ONLY
            facts = [f"takes {one.token_count()[0]}", *(f"choice {value}" for value in _choices(one.hint))]
            facts += [] if field.default is field.empty else [f"default {field.default}"]
            for key in one.names if is_flag else [f"argument {one.index}"]:
                found[key] = facts
                found["required"] += [key] * bool(one.required)
        yield f"{words} {name}", found


def _recipe_keys(model, prefix=""):
    for name, field in model.model_fields.items():
        kinds = () if name == "parts" else (field.annotation, *typing.get_args(field.annotation))
        if section := next(
            (one for one in kinds if inspect.isclass(one) and issubclass(one, BaseModel)), None
        ):
            yield from _recipe_keys(section, f"{prefix}{name}.")
        else:
            default = (
                [] if field.is_required() else [f"default {field.get_default(call_default_factory=True)!r}"]
            )
            default = (
                ["default ()"] if name == "parts" else default
            )  # it is given as a mapping in either form
            yield prefix + name, [*default, *(f"choice {value}" for value in _choices(field.annotation))]


def _layout_keys():
    layouts = (one.load() for one in entry_points(group="packline.sources"))
    return {key: facts for layout in layouts for key, facts in _recipe_keys(layout.Options, "source.")}


def _reports(folder):
    source, output = write_photos(folder / "source"), folder / "out"
    shutil.copy(source / "cat/0.jpg", source / "cat/twin.jpg")
    pack = ("pack", source, "-o", output, "--size", 8, "--workers", 1)
    reports = {"dry run": succeeds(*pack, "--dry-run"), "pack": succeeds(*pack)}
    reports |= {command: succeeds(command, output) for command in ("scan", "verify", "inspect")}
    edit_lmdb(output / "train", {"8-00000001": None, "8-00000002": b"damaged"})
    reports["failed verify"] = cli("verify", output).report
    reports["repair"] = succeeds("repair", output)
    return {command: sorted(set(_keys(report))) for command, report in reports.items()}


def _keys(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _keys(inner, f"{path}.{key}".lstrip("."))
        return
    yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"
    for inner in value if isinstance(value, list) else []:
        yield from _keys(inner, f"{path}[]")
