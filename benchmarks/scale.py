"""Time, memory and working room on large inputs: python -m benchmarks.scale PHOTOS FOLDER [--cases small coco tsv]

The inputs are made from PHOTOS in FOLDER, and are kept there. They take about 10 GB, and the outputs 6 more.
"""

import argparse
import json
import os
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import synthetic
from benchmarks.commands import packline
from benchmarks.prefect_server import Server, prefect_server
from benchmarks.reading import race
from benchmarks.watching import watch

_CASES = ("small", "coco", "tsv")
_SIZE = 64


def _bytes_waiting(out: Path) -> int:
    """In chunks and cached results. They come and go as this looks."""
    total = 0
    for pattern in ("chunks/*", "cache/*"):
        try:
            total += sum(path.stat().st_size for path in out.glob(f".work/stages/*/{pattern}"))
        except OSError:
            continue
    return total


def _measure(server: Server, title: str, source: Path, out: Path, *options: str | int) -> float:
    """The memory is that of the flow and its workers."""
    waiting = [0]
    command = packline("pack", source, "-o", out, *options)
    _, samples = watch(command, server.environment, lambda: waiting.append(_bytes_waiting(out)))
    seconds, report = samples[-1].time - samples[0].time, json.loads((out / "report.json").read_text())
    page = (out / "report.html").read_text().rpartition("Where the time went")[2]
    stages = ", ".join(map(" ".join, re.findall(r"<th>(.*?)</th>.*?<td>([0-9.,]+ s)</td>", page, re.DOTALL)))
    print(
        f"{title}: {report['processed']:,} processed and {report['reused']:,} reused in {seconds:.1f} s, "
        f"memory {max(sample.memory for sample in samples) / 1e6:,.0f} MB, chunks {max(waiting) / 1e6:,.0f} MB, "
        f"report.html {(out / 'report.html').stat().st_size / 1e6:.1f} MB\n    {stages}",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", choices=_CASES, default=_CASES)
    parser.add_argument("--count", type=int, default=1_000_000, help="of small images; a tenth is packed too")
    parser.add_argument("--coco-megabytes", type=int, default=450)
    parser.add_argument("--tsv-megabytes", type=int, default=5000)
    args = parser.parse_args()
    photos, folder = args.photos.resolve(), args.folder.resolve()
    with (
        tempfile.TemporaryDirectory(prefix="packline-scale-") as scratch,
        prefect_server(Path(scratch)) as server,
    ):
        out, measure = Path(scratch, "out"), partial(_measure, server)
        for count in (args.count // 10, args.count) if "small" in args.cases else ():
            source = synthetic.small_images(photos, folder / f"small-{count}", count)
            os.sync()
            first = measure(f"{count:,} small images", source, out, "--size", _SIZE)
            print(f"  a rerun takes {measure('  again', source, out, '--size', _SIZE) / first:.1%} of that")
            if count == args.count:
                race({"packline loader": [str(out)]}, runs=1)
            shutil.rmtree(out)
        if "coco" in args.cases:
            source = synthetic.coco(photos, folder / f"coco-{args.coco_megabytes}", args.coco_megabytes)
            size = (source / "annotations/instances_train2017.json").stat().st_size
            measure(
                f"COCO, {size / 1e6:,.0f} MB", source, out, "--size", _SIZE, "--set", "source.instances=true"
            )
            shutil.rmtree(out)
        if "tsv" in args.cases:
            source = synthetic.tsv(photos, folder / f"tsv-{args.tsv_megabytes}", args.tsv_megabytes)
            measure(f"TSV, {args.tsv_megabytes:,} MB", source, out, "--size", _SIZE)


if __name__ == "__main__":
    main()
