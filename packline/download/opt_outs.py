"""What a host says it does not want fetched: in robots.txt, and in the `X-Robots-Tag` header."""

import re
from collections.abc import Collection, Iterable
from importlib.metadata import version

from protego import Protego
from yarl import URL

AGENT = "packline"
USER_AGENT = f"{AGENT}/{version('packline')} (collects images for training data; obeys robots.txt)"
# RFC 9309 asks that this much is read.
ROBOTS_BYTES = 500 << 10
# Any other name before a colon is an agent's.
_WITH_VALUES = ("unavailable_after", "max-snippet", "max-image-preview", "max-video-preview")


class RobotsTxt:
    def __init__(self, content: bytes = b"") -> None:
        self._rules = Protego.parse(content.decode("utf-8-sig", "replace"))
        self.crawl_delay: float = self._rules.crawl_delay(AGENT) or 0

    def allows(self, url: URL) -> bool:
        return bool(self._rules.can_fetch(str(url), AGENT))


def find_opt_out(headers: Iterable[str], opt_outs: Collection[str]) -> str | None:
    """Return the first of these directives that a header gives to packline, or to all."""
    for header in headers:
        agent = AGENT
        for name, colon in re.findall(r"([^\s,;:]+)\s*(:[^\S,]*)?", _drop_values(header.lower())):
            if colon:
                agent = name
            elif agent in (AGENT, "*") and name in map(str.lower, opt_outs):
                return str(name)
    return None


def _drop_values(header: str) -> str:
    """A date may have a comma after its weekday."""
    return re.sub(rf"({'|'.join(_WITH_VALUES)})\s*:\s*([a-z]+,\s*(?=\d))?[^,]*", "", header)
