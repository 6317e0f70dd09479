"""Draw what `benchmarks.speed --save` wrote: python -m benchmarks.chart TIMES.jsonl CHART.svg"""

import argparse
import json
import statistics
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

from benchmarks.contenders import PEERS
from benchmarks.speed import ALONE, SERVED

_WIDTH, _LEFT, _LONGEST, _ROW = 720, 160, 400, 22
_STYLE = "font: 13px sans-serif"
_COLOURS = {SERVED: "#1f6fc4", ALONE: "#7fb0e3"}


def _panel(result: dict[str, Any], top: int) -> Iterator[str]:
    rates = {name: result["count"] / statistics.median(times) for name, times in result["seconds"].items()}
    best_peer = max(rate for name, rate in rates.items() if name in PEERS)
    yield f'<text x="12" y="{top}" font-weight="bold">{escape(result["work"])}</text>'
    for row, name in enumerate(
        sorted(rates, key=lambda name: (name not in _COLOURS, name == ALONE, -rates[name])), 1
    ):
        y, length = top + row * _ROW, round(_LONGEST * rates[name] / max(rates.values()))
        ratio = f", {rates[name] / best_peer:.2f}×" if name in _COLOURS else ""
        yield f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect x="{_LEFT}" y="{y - 13}" width="{length}" height="16" fill="{_COLOURS.get(name, "#aab2bb")}"/>'
        yield f'<text x="{_LEFT + length + 8}" y="{y}">{rates[name]:.3g} a second{ratio}</text>'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path)
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()
    parts: list[str] = []
    top = 24
    for result in map(json.loads, args.times.read_text().splitlines()):
        parts += _panel(result, top)
        top += (len(result["seconds"]) + 1) * _ROW + 14
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{top - 20}" style="{_STYLE}">'
    args.chart.write_text(
        "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"]), "utf-8"
    )


if __name__ == "__main__":
    main()
