"""The report that every command gives: plain JSON data."""

import itertools
import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packline.core.errors import DataError
from packline.core.messages import format_count

Report = dict[str, Any]

LONGEST_LIST = 1000
# Beside a total.
MOST_EXAMPLES = 10


def truncate_list(
    name: str, entries: Iterable[Any], file: Path | None = None, longest: int = LONGEST_LIST
) -> Report:
    """The list under its name. A long one is cut, and comes with its total and a file that has all of it."""
    rest = iter(entries)
    first = list(itertools.islice(rest, longest + 1))
    if len(first) <= longest:
        return {name: first}
    total = 0
    with (
        file.open("w") if file else tempfile.NamedTemporaryFile("w", suffix=f"-{name}.jsonl", delete=False)
    ) as whole:
        for entry in itertools.chain(first, rest):
            whole.write(json.dumps(entry) + "\n")
            total += 1
    return {name: first[:longest], f"{name}_total": total, f"{name}_file": whole.name}


def read_total(part: Report, name: str) -> int:
    return int(part.get(f"{name}_total", len(part.get(name, []))))


def add_verdict(report: Report) -> Report:
    """Set `ok`, and where it is false, say why in `error`."""
    reasons = [
        f"{title} has {format_count(read_total(split, kind), f'{kind} key')}, such as {split[kind][0]}."
        for title, split in report["splits"].items()
        for kind in ("missing", "damaged")
        if split.get(kind)
    ]
    reasons = [*report["problems"][:3], *reasons]
    return {**report, "ok": not reasons, **({"error": " ".join(reasons)} if reasons else {})}


def make_failure(report: Report) -> DataError:
    error = DataError(report["error"])
    error.report = report
    return error
