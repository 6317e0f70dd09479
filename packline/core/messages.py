"""Helpers for error messages and warnings."""

import difflib
from collections.abc import Iterable


def did_you_mean(what: str, given: str, known: Iterable[str]) -> str:
    """A sentence for a misspelt name, with the nearest right one or else all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(given, names, n=1)
    advice = f"did you mean '{nearest[0]}'?" if nearest else f"use one of {', '.join(names)}."
    return f"Unknown {what} '{escape_unprintable(given[:100])}': {advice}"


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def escape_unprintable(text: str) -> str:
    """Escape control characters and undecodable bytes, so that a file name cannot control a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shorten_text(text: object, longest: int = 160) -> str:
    line = escape_unprintable(" ".join(str(text)[: 2 * longest].split()))
    return line if len(line) <= longest else f"{line[: longest // 2]}…{line[-longest // 2 :]}"
