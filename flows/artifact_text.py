"""A report as Markdown for artifacts. Whatever came from outside stays plain text."""

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from packline.core.messages import escape_unprintable, format_count
from packline.core.own_files import REPORT, find_own_file
from packline.report.model import Report, read_total

MOST_ROWS = 100
_MOST_NOTES = 10
_LONGEST_CELL, _LONGEST_NOTE = 300, 2000
# A secret key may hold slashes, but without a colon before it, an @ after a slash is part of a file name.
# A URL that was taken for a path has lost one of its two slashes.
_USER = re.compile(r"(://?)([^\s/]*:\S*|[^\s/]*)@")
_QUERY = re.compile(r"(:/[^\s?]*)\?\S*=\S*")


def sanitize_text(text: object) -> str:
    """One line that any server takes, with no password or signature in its URLs."""
    return escape_unprintable(_QUERY.sub(r"\1", _USER.sub(r"\1", str(text))))


def code(text: object, longest: int = _LONGEST_NOTE) -> str:
    """A code span, the one place in Markdown where nothing turns into markup, a link or HTML."""
    line = sanitize_text(text)
    if len(line) > longest:
        line = f"{line[: longest // 2]}…{line[-longest // 2 :]}"
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"


def key_of(output: str) -> str:
    """What the keys of one output's artifacts start with. Prefect allows letters, digits and dashes."""
    words = re.findall("[a-z0-9]+", sanitize_text(output).rpartition("/")[2].lower()[:40])
    return "-".join([*words, hashlib.sha256(sanitize_text(output).encode()).hexdigest()[:8]])


def _cell(text: object) -> str:
    # A bar ends a cell even inside a code span, and renderers disagree on how to escape it.
    return code(text, _LONGEST_CELL).replace("|", r"\x7c")


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *rows))


def summary(report: Report, lines: Iterable[str]) -> str:
    verdict = ("**Audited.**" if "outliers" in report else "**Verified.**") if report["ok"] else "**Failed.**"
    return "\n\n".join([verdict, *map(code, itertools.islice(lines, MOST_ROWS))])


def stopped_summary(lines: Iterable[str]) -> str:
    return "\n\n".join(["**Stopped.**", *map(code, itertools.islice(lines, MOST_ROWS))])


def rejects(report: Report) -> str | None:
    if not report.get("rejected"):
        return None
    rows = [
        [_cell(reject[column]) for column in ("source", "reason", "detail")]
        for reject in report["rejected"][:MOST_ROWS]
    ]
    file, total = (
        report.get("rejected_file") or find_own_file(report["output"], REPORT),
        read_total(report, "rejected"),
    )
    lead = f"Rejected {format_count(total, 'item')}, all listed in {code(file)}."
    if len(rows) < total:
        lead += f" These are the first {len(rows)}."
    return f"{lead}\n\n{_table(['Item', 'Reason', 'Detail'], rows)}"


def bad_keys(report: Report) -> str | None:
    return "\n\n".join(list(_key_lists(report))[: 2 * _MOST_NOTES]) or None


def _key_lists(report: Report) -> Iterator[str]:
    for title, split in report.get("splits", {}).items():
        for kind in ("missing", "damaged"):
            if keys := split.get(kind, [])[:MOST_ROWS]:
                total = read_total(split, kind)
                file = split.get(f"{kind}_file")
                cut = f" These are the first {len(keys)}{f': all are in {code(file)}' if file else ''}."
                yield (
                    f"{code(title)} has {format_count(total, f'{kind} key')}.{cut if len(keys) < total else ''}\n\n"
                    + ", ".join(code(key, _LONGEST_CELL) for key in keys)
                )
