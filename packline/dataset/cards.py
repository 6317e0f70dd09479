"""A dataset card: Markdown under YAML front matter."""

import re
from contextlib import suppress

from packline.formats.shared import Card

_FRONT_MATTER = re.compile(r"\A\ufeff?---\r?\n(.*?)^---[ \t]*\r?$\n?", re.DOTALL | re.MULTILINE)


def update_card(card: Card, existing: bytes | None) -> bytes:
    """The existing card itself, if its keys are right."""
    import yaml

    text, keys = card.first_text if existing is None else existing.decode("utf-8", "surrogateescape"), {}
    if front := _FRONT_MATTER.match(text):
        with suppress(yaml.YAMLError, RecursionError):
            if isinstance(found := yaml.safe_load(front[1]), dict):
                text, keys = text[front.end() :], found
    if existing is not None and keys | card.keys == keys:
        return existing
    front_matter = yaml.safe_dump(keys | card.keys, sort_keys=False, allow_unicode=True)
    return f"---\n{front_matter}---\n{text}".encode("utf-8", "surrogateescape")
