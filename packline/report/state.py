"""The top of `report.html`: what is known of the stores, and since when. It outlives the run that wrote it."""

import re
from datetime import datetime

from markupsafe import Markup

from packline.core.messages import shorten_text

_BLOCK = re.compile(r"<header.*?</header>", re.DOTALL)


def now() -> str:
    return datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")


def _block(tone: str, title: str, sentence: str) -> Markup:
    html = Markup('<header class="{}"><h1>{}</h1><p>{}</p></header>')
    return html.format(tone, title, sentence)


def format_complete(*, verified: bool, leaks: bool = False) -> Markup:
    sentence = f"As of {now()}: {'verified, and ' if verified else ''}no record is missing."
    return (
        _block("warn", "Complete, but the splits leak", sentence)
        if leaks
        else _block("good", "Complete", sentence)
    )


def format_incomplete(error: str) -> Markup:
    return _block("bad", "Incomplete", f"As of {now()}: {shorten_text(error, 1000)}")


def format_unpublished() -> Markup:
    return _block("bad", "Nothing is published", f"As of {now()}, no run has finished here.")


def find_state(page: bytes) -> Markup | None:
    found = _BLOCK.search(page.decode(errors="replace"))
    return Markup(found[0]) if found else None


def replace_state(page: bytes, state: Markup) -> bytes:
    return _BLOCK.sub(lambda _: state, page.decode(errors="replace"), 1).encode("utf-8", "backslashreplace")
