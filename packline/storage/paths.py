"""Paths as people type them."""

import os
import re
import sys

from packline.core.errors import UsageError
from packline.storage.urls import check_url_syntax, is_url


def full_path(path: str) -> str:
    def value_of(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UsageError(f"The path {path} uses {match[0]}, which is not set.")
        return os.environ[match[1]]

    if "\0" in path:
        raise UsageError(f"{path!r} is no path.")
    expanded = os.path.expanduser(re.sub(r"\$\{(\w+)\}", value_of, path))
    if expanded.startswith("file://"):
        expanded = expanded.removeprefix("file://")
    elif is_url(expanded):
        return check_url_syntax(expanded)
    if sys.getfilesystemencoding() == "ascii":
        expanded = os.fsdecode(expanded.encode("utf-8", "surrogateescape"))
    # A recipe that was written on Windows.
    if "\\" in expanded and not os.path.lexists(expanded):
        expanded = expanded.replace("\\", "/")
    return os.path.abspath(expanded)


def real_path(path: str) -> str:
    return path if is_url(path) else os.path.realpath(path)


def is_within(path: str, folder: str) -> bool:
    """Also where they are the same, by any links."""
    return f"{real_path(path)}/".startswith(f"{real_path(folder)}/")
