"""Advice in the words of a deployment's form. Messages are written for the command line, and reworded here."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from packline.core.recipe.flags import RECIPE_KEYS
from packline.formats import list_formats

_PHRASES = {
    "run the same command again": "retry this run",
    "Run the same command again": "Retry this run",
    "run the command again": "retry this run",
    "`packline repair`": "the check flow with repair on",
    "`packline verify`": "the check flow",
    "`packline scan`": "the check flow",
    "`packline pack`": "the pack flow",
}
_SETTING = r"--set (?:'(?P<quoted>[\w.]+=[^']*)'|(?P<plain>[\w.]+=\S*[\w\]]))"
_FLAG = rf"{_SETTING}|--(?P<flag>[a-z-]+)(?: (?P<value>\d+|{'|'.join(list_formats())}))?"
_ADVICE = re.compile(
    rf"(?<=[ (])(?:{'|'.join(map(re.escape, _PHRASES))}|(?P<tick>`?)(?:{_FLAG})(?P=tick))"
    # Whole words, and not those of a file name: no slash or extension follows closely.
    r"(?=[,.:;)]*(?: |$))(?!(?: [^\s,:;.]*){0,3}(?:/|\.\w{2,4}\b))"
)


def reword_for_form(message: str, parameters: Mapping[str, Any], report: Mapping[str, Any]) -> str:
    """Whatever the run was given or has found, such as a path or a class, stays as it is."""
    found = {key: part for key, part in report.items() if key not in ("error", "problems", "warnings")}
    names = [
        match.span()
        for name in set(_texts([parameters, found]))
        if _ADVICE.search(f" {name}") and not _ADVICE.fullmatch(f" {name}", 1)
        for match in re.finditer(re.escape(name), message)
    ]

    def reword(match: re.Match[str]) -> str:
        if any(start <= match.start() < end for start, end in names):
            return match[0]
        if match[0] in _PHRASES:
            return _PHRASES[match[0]]
        name, _, setting = (match["quoted"] or match["plain"] or "").partition("=")
        key, value = name or RECIPE_KEYS.get(match["flag"]), setting or match["value"]
        value = f" set to {value}" if value else ""
        if match["flag"] in parameters:
            return f"the parameter {match['flag']}{value}"
        if key:
            return f"{key}{value} in {'overrides' if 'overrides' in parameters else 'the recipe'}"
        return match[0]

    return _ADVICE.sub(reword, message)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _texts(inner)
