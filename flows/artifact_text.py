"""A report as lines for the log and as Markdown for artifacts. Whatever came from outside stays plain text."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence

from packline.core.wording import counted, printable
from packline.report.model import Report, total_of

MOST_ROWS = 100
_MOST_NOTES = 10
_LONGEST_CELL, _LONGEST_NOTE = 300, 2000
_COUNTS = ("found", "processed", "reused", "rejected_total", "ignored", "dropped", "enlarged", "padded")
# A secret key may hold slashes, but without a colon before it, an @ after a slash is part of a file name.
# A URL that was taken for a path has lost one of its two slashes.
_USER = re.compile(r"(://?)([^\s/]*:\S*|[^\s/]*)@")
_QUERY = re.compile(r"(:/[^\s?]*)\?\S*=\S*")


def shown(text: object) -> str:
    """One line that any server takes, with no password or signature in its URLs."""
    return printable(_QUERY.sub(r"\1", _USER.sub(r"\1", str(text))))


def code(text: object, longest: int = _LONGEST_NOTE) -> str:
    """A code span, the one place in Markdown where nothing turns into markup, a link or HTML."""
    line = shown(text)
    if len(line) > longest:
        line = f"{line[: longest // 2]}…{line[-longest // 2 :]}"
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"


def key_of(output: str) -> str:
    """What the keys of one output's artifacts start with. Prefect allows letters, digits and dashes."""
    words = re.findall("[a-z0-9]+", shown(output).rpartition("/")[2].lower()[:40])
    return "-".join([*words, hashlib.sha256(shown(output).encode()).hexdigest()[:8]])


def _cell(text: object) -> str:
    # A bar ends a cell even inside a code span, and renderers disagree on how to escape it.
    return code(text, _LONGEST_CELL).replace("|", r"\x7c")


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *rows))


def _counts(report: Report) -> dict[str, int]:
    return {
        name.removesuffix("_total"): report[name]
        for name in _COUNTS
        if report.get(name) or (name in report and name in _COUNTS[:4])
    }


def summary_line(report: Report) -> str:
    counts = ", ".join(f"{count:,} {name}" for name, count in _counts(report).items())
    splits = ", ".join(
        f"{title} has {counted(split['records'], 'record')}" for title, split in report["splits"].items()
    )
    parts = filter(None, [counts, splits, f"{report.get('seconds', 0):,.1f} s"])
    return shown(f"Summary: {'; '.join(parts)}.")


def summary(report: Report) -> str:
    """`report` may be as little as `ok` and `error`."""
    parts = ["**Verified.**" if report["ok"] else f"**Failed.** {code(report['error'])}"]
    parts += [
        f"{name.title()}: {code(report[name])}" for name in ("source", "output", "format") if report.get(name)
    ]
    if counts := _counts(report):
        parts.append(_table([name.title() for name in counts], [[f"{n:,}" for n in counts.values()]]))
    if splits := list(report.get("splits", {}).items())[:MOST_ROWS]:
        rows = (
            [
                _cell(title),
                *(f"{n:,}" for n in (s["records"], total_of(s, "missing"), total_of(s, "damaged"))),
            ]
            for title, s in splits
        )
        parts.append(_table(["Split", "Records", "Missing", "Damaged"], rows))
    for kind in ("problem", "warning"):
        notes = [note for note in report.get(f"{kind}s", []) if note not in report.get("error", "")]
        parts += [f"{kind.title()}: {code(note)}" for note in notes[:_MOST_NOTES]]
    if "seconds" in report:
        parts.append(f"It took {report['seconds']:,.1f} s.")
    return "\n\n".join(parts)


def rejects(report: Report) -> str | None:
    if not report.get("rejected"):
        return None
    rows = [
        [_cell(reject[column]) for column in ("source", "reason", "detail")]
        for reject in report["rejected"][:MOST_ROWS]
    ]
    lead = f"Rejected {counted(total_of(report, 'rejected'), 'item')}."
    if len(rows) < total_of(report, "rejected"):
        file = report.get("rejected_file", "report.json")
        lead += f" These are the first {len(rows)}: all are in {code(file)}."
    return f"{lead}\n\n{_table(['Item', 'Reason', 'Detail'], rows)}"


def bad_keys(report: Report) -> str | None:
    return "\n\n".join(list(_key_lists(report))[: 2 * _MOST_NOTES]) or None


def _key_lists(report: Report) -> Iterator[str]:
    for title, split in report.get("splits", {}).items():
        for kind in ("missing", "damaged"):
            if keys := split.get(kind, [])[:MOST_ROWS]:
                total = total_of(split, kind)
                cut = f" These are the first {len(keys)}: `packline verify --json` gives all."
                yield (
                    f"{code(title)} has {counted(total, f'{kind} key')}.{cut if len(keys) < total else ''}\n\n"
                    + ", ".join(code(key, _LONGEST_CELL) for key in keys)
                )
