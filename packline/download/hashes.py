"""The hashes that a list gives for its files."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import Item, ListingEntry
from packline.core.links import is_linked
from packline.core.messages import did_you_mean

# By the number of hexadecimal digits.
ALGORITHMS = {32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}


def parse_hash(cell: object) -> str | None:
    """Return it in hexadecimal. Open Images gives its MD5s in base64."""
    text = re.sub(r"(?i)^(md5|sha-?\d+):", "", str(cell).strip())
    if not re.fullmatch(r"[0-9a-fA-F]+", text):
        with suppress(ValueError):
            text = base64.b64decode(text, validate=True).hex()
    return text.lower() if len(text) in ALGORITHMS and re.fullmatch(r"[0-9a-fA-F]+", text) else None


def add_expected_hashes(entries: Iterable[ListingEntry], column: str) -> Iterator[ListingEntry]:
    """Put each hash in its item's fingerprint, so that a new hash means a new download."""
    columns: set[str] = set()
    for one in entries:
        if isinstance(one, Item) and is_linked(one.fingerprint):
            columns.update(one.fields)
            if (cell := one.fields.get(column, one.fields.get(column.lower()))) not in (None, ""):
                if expected := parse_hash(cell):
                    one.fingerprint += f":{expected}"
                else:
                    one.problem = Rejected(Reason.MALFORMED, f"its {column} is no MD5 or SHA")
        yield one
    if not columns:
        raise UsageError("download.hash_column is for a list of URLs, and the source has none: leave it out.")
    if columns.isdisjoint((column, column.lower())):
        raise UsageError(did_you_mean("column", column, sorted(columns)))
