"""How much of what is planted an audit finds, beside CleanVision and cleanlab.

python -m benchmarks.auditing --photos FOLDER     plants copies among real photos
python -m benchmarks.auditing --classes FOLDER    changes labels among real pictures, in a folder for each class
"""

import argparse
import csv
import json
import random
import shutil
import sqlite3
import statistics
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks.commands import output_of, packline
from benchmarks.peers.environments import programs_of
from benchmarks.peers.pillow_work import photos_in
from benchmarks.prefect_server import prefect_environment
from packline.audit import DEFAULT_MODEL

_PLANTED, _CHANGED, _SUSPECTS = 100, 0.05, 100


def _crop(image: Image.Image, chance: random.Random) -> Image.Image:
    left, top = (round(chance.uniform(0, 0.2) * edge) for edge in image.size)
    return image.crop((left, top, left + round(0.8 * image.width), top + round(0.8 * image.height)))


_EDITS: dict[str, Callable[[Image.Image, random.Random], Image.Image]] = {
    "crop": _crop,
    "mirrored crop": lambda image, chance: ImageOps.mirror(_crop(image, chance)),
    "grey": lambda image, chance: image.convert("L"),
    "turn": lambda image, chance: image.rotate(chance.choice((-8, 8)), Image.Resampling.BICUBIC),
}


def _audit(source: Path, scratch: Path, model: str) -> Any:
    environment = prefect_environment(scratch / "prefect")
    output_of(packline("pack", source, "-o", scratch / "out"), environment)
    return json.loads(output_of(packline("audit", scratch / "out", "--model", model, "--json"), environment))


def _ask_peer(*arguments: str | Path) -> Any:
    script = Path(__file__).with_name("peers") / "find_issues.py"
    return json.loads(output_of([programs_of("audit") / "python", script, *arguments]).splitlines()[-1])


def measure_copies(photos: Path, scratch: Path, model: str) -> None:
    chance, source, planted = random.Random(1), scratch / "photos", {}
    source.mkdir()
    files = [
        Path(shutil.copy(path, source / f"{at}{path.suffix}")) for at, path in enumerate(photos_in(photos))
    ]
    for at, path in enumerate(chance.sample(files, _PLANTED)):
        kind, copy = list(_EDITS)[at % len(_EDITS)], source / f"copy-{at}.jpg"
        _EDITS[kind](Image.open(path).convert("RGB"), chance).save(copy, quality=90)
        planted[frozenset((path.name, copy.name))] = kind
    report = _audit(source, scratch, model)
    listed = {
        "packline": [one["sources"] for one in report["copies"]],
        "CleanVision": _ask_peer("copies", source),
    }
    for tool, pairs in listed.items():
        found = Counter(planted[pair] for pair in map(frozenset, pairs[:_PLANTED]) if pair in planted)
        print(
            f"{tool}: {found.total()} of the top {_PLANTED} pairs are planted, of {len(pairs)} listed: {dict(found)}"
        )
    print(f"The audit of {report['pictures']:,} photos took {report['seconds']:.0f} s on {report['device']}")


def _read_embeddings(output: Path) -> dict[str, Any]:
    (index,), (kept,) = output.glob("index/*.sqlite"), output.glob(".work/audit/embeddings-*.sqlite")
    with closing(sqlite3.connect(kept)) as db:
        db.execute("ATTACH ? AS store", (str(index),))
        rows = db.execute("SELECT id, vector FROM records JOIN embeddings USING (image_hash)")
        return {json.loads(name): np.frombuffer(vector, np.float16) for name, vector in rows}


def measure_labels(folder: Path, scratch: Path, model: str, trials: int) -> None:
    shutil.copytree(folder, scratch / "pictures")
    truth = {str(path.relative_to(scratch)): path.parent.name for path in photos_in(scratch / "pictures")}
    classes, found, embeddings = (
        sorted(set(truth.values())),
        {"packline": list[int](), "cleanlab": []},
        dict[str, Any](),
    )
    for trial in range(trials):
        chance = random.Random(trial)
        changed = chance.sample(sorted(truth), round(_CHANGED * len(truth)))
        given = truth | {
            name: chance.choice([one for one in classes if one != truth[name]]) for name in changed
        }
        with (scratch / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("image", "label"), *given.items()])
        report = _audit(scratch / "labels.csv", scratch, model)
        embeddings = embeddings or _read_embeddings(scratch / "out")
        np.savez(
            scratch / "given.npz",
            vectors=[embeddings[name] for name in given],
            labels=[*map(classes.index, given.values())],
        )
        theirs = [[*given][at] for at in _ask_peer("labels", scratch / "given.npz")]
        for tool, suspects in (
            ("packline", [one["source"] for one in report["labels"]]),
            ("cleanlab", theirs),
        ):
            found[tool].append(len(set(suspects[:_SUSPECTS]) & set(changed)))
        print(
            f"{report['embedded']:,} of {report['pictures']:,} embedded, in {report['seconds']:.0f} s",
            flush=True,
        )
    for tool, counts in found.items():
        print(
            f"{tool}: {statistics.mean(counts):.1f} of the first {_SUSPECTS} suspects were changed {counts}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--classes", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--trials", type=int, default=10, help="of changed labels, each with its own seed")
    args = parser.parse_args()
    if args.photos:
        with tempfile.TemporaryDirectory(prefix="packline-audit-") as scratch:
            measure_copies(args.photos, Path(scratch), args.model)
    if args.classes:
        with tempfile.TemporaryDirectory(prefix="packline-audit-") as scratch:
            measure_labels(args.classes, Path(scratch), args.model, args.trials)


if __name__ == "__main__":
    main()
