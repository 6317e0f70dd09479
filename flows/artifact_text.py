"""A report as lines for the log and as Markdown for artifacts. Whatever came from outside stays plain text."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from packline.core.messages import escape_unprintable, format_count
from packline.core.own_files import PAGE, REPORT, find_own_file
from packline.report.changes import describe_changes
from packline.report.model import Report, read_total

MOST_ROWS = 100
_MOST_NOTES = 10
_LONGEST_CELL, _LONGEST_NOTE = 300, 2000
_COUNTS = (
    "found",
    "processed",
    "reused",
    "rejected_total",
    "unread",
    "ignored",
    "dropped",
    "excluded",
    "enlarged",
    "padded",
    "blended",
)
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


def _counts(report: Report) -> dict[str, int]:
    return {
        name.removesuffix("_total"): report[name]
        for name in _COUNTS
        if report.get(name) or (name in report and name in _COUNTS[:4])
    }


def summary_line(report: Report) -> str:
    counts = ", ".join(f"{count:,} {name}" for name, count in _counts(report).items())
    splits = ", ".join(
        f"{title} has {format_count(split['records'], 'record')}" for title, split in report["splits"].items()
    )
    parts = filter(None, [counts, splits, f"{report.get('seconds', 0):,.1f} s"])
    return sanitize_text(f"Summary: {'; '.join(parts)}.")


def restored_line(report: Report, plain: Callable[[str], str] = sanitize_text) -> str | None:
    if not (total := report.get("restored", {}).get("total")):
        return None
    examples = report["restored"]["examples"][:_MOST_NOTES]
    lead = ", such as" if total > len(examples) else ":"
    return f"Restored {format_count(total, 'key')}{lead} {', '.join(map(plain, examples))}."


def rejects_line(report: Report, plain: Callable[[str], str] = sanitize_text) -> str:
    file = report.get("rejected_file") or find_own_file(report["output"], REPORT)
    line = f"Rejected {format_count(read_total(report, 'rejected'), 'item')}, all listed in {plain(file)}."
    if unread := report.get("unread"):
        line += f" There may be more: the run stopped with {format_count(unread, 'item')} never looked at."
    return line


def summary(report: Report, notes: Sequence[str] = ()) -> str:
    """`report` may be as little as `ok` and `error`. `notes` were said on the way, as how the source was read."""
    parts = ["**Verified.**" if report["ok"] else f"**Failed.** {code(report['error'])}"]
    parts += [
        f"{name.title()}: {code(report[name])}" for name in ("source", "output", "format") if report.get(name)
    ]
    parts += map(code, notes[:_MOST_NOTES])
    if restored := restored_line(report, _cell):
        parts.append(restored)
    if changes := describe_changes(report):
        parts.append(code(changes))
    if counts := _counts(report):
        parts.append(_table([name.title() for name in counts], [[f"{n:,}" for n in counts.values()]]))
    if splits := list(report.get("splits", {}).items())[:MOST_ROWS]:
        rows = (
            [
                _cell(title),
                *(f"{n:,}" for n in (s["records"], read_total(s, "missing"), read_total(s, "damaged"))),
            ]
            for title, s in splits
        )
        parts.append(_table(["Split", "Records", "Missing", "Damaged"], rows))
    for kind in ("problem", "warning"):
        others = [one for one in report.get(f"{kind}s", []) if one not in report.get("error", "")]
        parts += [f"{kind.title()}: {code(one)}" for one in others[:_MOST_NOTES]]
    if "found" in report:  # a pack or a repair that came as far as its report
        parts.append(f"The whole report is {code(find_own_file(report['output'], PAGE))}.")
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
    lead = rejects_line(report, code)
    if len(rows) < read_total(report, "rejected"):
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
