"""The command with which each tool does one piece of work, at its best, and how its result is counted."""

import json
import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import lmdb

from benchmarks.commands import SIZE, Command, packline
from benchmarks.peers.environments import QUIET, programs_of
from benchmarks.peers.pillow_work import photos_in
from packline.workers.cores import usable_cores

QUALITY = {"jpeg": 95, "webp": 90, "png": 95}  # PNG ignores it
# img2dataset's quickest PNG that is within 6% of the size of Pillow's.
_PNG_LEVEL = 1


@dataclass(frozen=True)
class Work:
    photos: Path
    codec: str
    out: Path


@dataclass(frozen=True)
class Contender:
    command: Command
    environment: dict[str, str]
    count_written: Callable[[], int]


def _images_in(store: Path) -> int:
    with lmdb.open(str(store), readonly=True, lock=False) as opened, opened.begin() as transaction:
        keys = transaction.cursor().iternext(values=False)
        return sum(bytes(key).startswith(b"%d-" % SIZE) for key in keys)


def _pillow_options(work: Work) -> Command:
    quality = QUALITY[work.codec]
    return [
        work.photos,
        work.out,
        "--size",
        SIZE,
        "--codec",
        work.codec,
        "--quality",
        quality,
        "--workers",
        usable_cores(),
    ]


def with_packline(work: Work, environment: dict[str, str]) -> Contender:
    options = ["--size", str(SIZE), "--codec", work.codec, "--quality", str(QUALITY[work.codec])]
    # As the peers see it, even where the photos lie in a COCO tree.
    command = packline("pack", work.photos, "-o", work.out, "--set", "source.kind=folder", *options)
    return Contender(command, environment, lambda: _images_in(work.out / "train"))


def plain_script(work: Work) -> Contender:
    command: Command = [sys.executable, "-m", "benchmarks.peers.plain_script", *_pillow_options(work)]
    return Contender(command, dict(os.environ), lambda: _images_in(work.out))


def litdata(work: Work) -> Contender:
    def count() -> int:
        return sum(
            chunk["chunk_size"] for chunk in json.loads((work.out / "index.json").read_text())["chunks"]
        )

    command: Command = [
        programs_of("litdata") / "python",
        "-m",
        "benchmarks.peers.litdata_pack",
        *_pillow_options(work),
    ]
    return Contender(command, dict(os.environ) | QUIET, count)


def img2dataset(work: Work) -> Contender:
    """It is given its list of files for free, and makes no hash and reads no EXIF. It shrinks by area."""
    photos, urls = photos_in(work.photos), work.out.with_name("urls.txt")
    urls.write_text("".join(f"{path.as_uri()}\n" for path in photos))
    return img2dataset_from(urls, len(photos), work, {"thread_count": 8})


def img2dataset_from(urls: Path, count: int, work: Work, own: dict[str, int]) -> Contender:
    options: dict[str, object] = {
        "url_list": urls,
        "output_folder": work.out,
        "output_format": "parquet",
        "image_size": SIZE,
        "resize_mode": "center_crop",
        "encode_format": work.codec.replace("jpeg", "jpg"),
        "encode_quality": _PNG_LEVEL if work.codec == "png" else QUALITY[work.codec],
        "processes_count": usable_cores(),
        **own,
        # One shard each, since it replaces a process after five.
        "number_sample_per_shard": math.ceil(count / usable_cores()),
        "extract_exif": False,
        "compute_hash": None,
        "disallowed_header_directives": [],
    }

    def count_written() -> int:
        return sum(json.loads(path.read_text())["successes"] for path in work.out.glob("*_stats.json"))

    command: Command = [
        programs_of("img2dataset") / "img2dataset",
        *(f"--{key}={value}" for key, value in options.items()),
    ]
    return Contender(command, dict(os.environ) | QUIET, count_written)


PEERS = {"plain script": plain_script, "img2dataset": img2dataset, "LitData": litdata}
FLOOR = "the floor"


def codec_floor(work: Work) -> Contender:
    """It is no peer, and writes nothing."""
    command: Command = [sys.executable, "-m", "benchmarks.peers.codec_floor", work.photos, usable_cores()]
    return Contender(command, dict(os.environ), lambda: len(photos_in(work.photos)))
