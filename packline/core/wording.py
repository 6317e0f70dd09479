"""Small pieces that messages share."""

import difflib
from collections.abc import Iterable


def unknown(what: str, given: str, known: Iterable[str]) -> str:
    """A sentence for a misspelt name, with the nearest right one or else all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(given, names, n=1)
    advice = f"did you mean '{nearest[0]}'?" if nearest else f"use one of {', '.join(names)}."
    return f"Unknown {what} '{printable(given[:100])}': {advice}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, so that a file name cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
