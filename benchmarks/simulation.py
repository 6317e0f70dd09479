"""A simulation of many cores, by workers that sleep: python -m benchmarks.simulation PHOTOS

It shows whether the flow, the server and the writer keep them fed. It says nothing of memory bandwidth or disks.
"""

import argparse
import json
import re
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

from benchmarks.commands import SIZE, output_of, packline
from benchmarks.prefect_server import prefect_server

_SERVER_LAG_SECONDS = 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--seconds", default="0.06", help="for each photo")
    parser.add_argument("--format", default="lmdb")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="packline-simulation-") as name,
        prefect_server(Path(name)) as server,
    ):
        (log := Path(name, "log")).mkdir()
        Path(name, "out/.work").mkdir(parents=True)  # so that no photo is resized before the stage begins
        own = {"SIMULATED_SECONDS": args.seconds, "SIMULATED_LOG": str(log)}
        site = [
            str(Path(__file__).with_name("simulated_site")),
            *filter(None, [server.environment.get("PYTHONPATH")]),
        ]
        options = ("--size", SIZE, "--workers", args.workers, "--format", args.format, "--json")
        command = packline("pack", args.photos.resolve(), "-o", Path(name, "out"), *options)
        report = json.loads(output_of(command, server.environment | own | {"PYTHONPATH": ":".join(site)}))
        time.sleep(_SERVER_LAG_SECONDS)
        tasks = httpx.post(f"{server.url}/task_runs/count", json={}, trust_env=False).json()
        pieces, photos = (
            np.concatenate([np.loadtxt(path, ndmin=2) for path in log.glob(f"*.{kind}")])
            for kind in ("pieces", "photos")
        )
        page = Path(name, "out/report.html").read_text()
    (stage,) = map(
        float, re.findall(r"<th>resize and serialize</th>.*?<td>([0-9.]+) s</td>", page, re.DOTALL)
    )
    handed_out = pieces.max() - pieces.min()
    busy, asleep = (np.diff(spans).sum() / args.workers for spans in (pieces, photos))
    print(
        f"{report['processed']:,} photos, {tasks} task runs, {handed_out:.1f} s from the first piece to the end of the "
        f"last. The workers had a piece for {busy / handed_out:.1%} of that, and slept for {asleep / handed_out:.1%}.\n"
        f"With the last writes the stage took {stage:.1f} s, and they had a piece for {busy / stage:.1%}."
    )


if __name__ == "__main__":
    main()
