"""`filter.exclude`: leave out the items whose ids are in a text file."""

import json
import unicodedata
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from packline.core.errors import UsageError
from packline.core.messages import format_count
from packline.core.text import open_text
from packline.dataset.index import EXCLUDED
from packline.sources.listing import LISTED_BAD, Listing
from packline.sources.names import id_from_text

_LONGEST_LINE, _MOST_NAMED = 1 << 16, 10
# `valid/7` is the id 7 of valid only if no item has that whole id. A picture's id stands for all its tiles.
_MATCH = """
CREATE TEMP TABLE found AS SELECT line, spellings.split NOT NULL AS by_split, items.rowid AS item, items.split
    FROM items JOIN spellings ON spellings.id IN (items.id, picture)
    WHERE coalesce(spellings.split, items.split) = items.split;
DELETE FROM found WHERE by_split AND line IN (SELECT line FROM found WHERE NOT by_split);
"""
_AMBIGUOUS = "SELECT line, max(split) FROM found GROUP BY line HAVING count(DISTINCT split) > 1"
_UNKNOWN = "SELECT DISTINCT line FROM spellings WHERE line NOT IN (SELECT line FROM found) ORDER BY rowid"


def exclude_ids(listing: Listing, path: str, encoding: str | None) -> None:
    name, splits = Path(path).name, listing.metadata.own_splits
    with listing.connect() as db, open_text(Path(path).open("rb"), name, encoding) as text:
        db.executescript(
            "CREATE TEMP TABLE spellings (line, split, id TEXT); CREATE INDEX temp.ids ON spellings (id)"
        )
        lines = filter(None, map(str.strip, iter(lambda: text.readline(_LONGEST_LINE), "")))
        rows = ((json.dumps(line), *one) for line in lines for one in list_spellings(line, splits))
        db.executemany("INSERT INTO spellings VALUES (?, ?, ?)", rows)
        db.executescript(_MATCH)
        for line, split in ((json.loads(line), split) for line, split in db.execute(_AMBIGUOUS)):
            raise UsageError(
                f"Several splits have the id {line} of {name}: write it there as {split}/{line}."
            )
        db.execute(
            """UPDATE items SET reason = ?1, detail = '"exclude"', fingerprint = ?2 || ?1, stamp = ''
            WHERE rowid IN (SELECT item FROM found)""",
            (EXCLUDED, LISTED_BAD),
        )
        unknown = [one for (line,) in db.execute(_UNKNOWN) if not (one := json.loads(line)).startswith("#")]
    if unknown:
        some = ", ".join(one[:200] for one in unknown[:_MOST_NAMED])
        listing.metadata.warnings.append(
            f"{name} has {format_count(len(unknown), 'id')} that the source lacks ({some}): correct or delete them."
        )


def list_spellings(line: str, splits: Container[str]) -> set[tuple[str | None, str]]:
    """Return each id that a line may mean, with any split that it has to be in."""
    texts = {line, line.replace("\\", "/"), line.strip('"')}
    if line.startswith('"'):  # JSON can spell an id that has a line break, or bytes that are no text
        with suppress(ValueError):
            texts.add(json.loads(line))
    texts |= {unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD")}
    in_split = [
        (split, rest) for split, _, rest in (text.partition("/") for text in texts) if split in splits
    ]
    named = [*((None, text) for text in texts), *in_split]
    return {(split, json.dumps(one)) for split, text in named for one in (text, id_from_text(text))}
