"""Cut photos with boxes into tiles, beside SAHI: python -m benchmarks.tiling PHOTOS"""

import argparse
import json
import random
import shutil
import statistics
import tempfile
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.commands import packline, seconds_of
from benchmarks.peers.environments import programs_of
from benchmarks.peers.pillow_work import photos_in
from benchmarks.prefect_server import Server, prefect_environment, prefect_server
from benchmarks.watching import watch

_SIZE, _OVERLAP, _BOXES, _HUGE = 640, 128, 50, 20_000
_QUALITY = 75  # SAHI saves with Pillow's default
_OPTIONS = ("--format", "coco", "--codec", "jpeg", "--quality", _QUALITY)
_TILES = (
    "--set",
    f"tile={{size: {_SIZE}, overlap: {_OVERLAP}, min_visible: 0.1}}",
    "--set",
    "source.upright_boxes=true",
)


def _write_coco(photos: list[Path], folder: Path) -> None:
    dice, images, annotations = random.Random(0), [], list[dict[str, object]]()
    (folder / "images").mkdir(parents=True)
    for number, photo in enumerate(photos):
        shutil.copy(photo, folder / "images")
        with Image.open(photo) as image:
            width, height = ImageOps.exif_transpose(image).size if image.getexif() else image.size
        images.append({"id": number, "file_name": photo.name, "width": width, "height": height})
        for _ in range(_BOXES):
            box = [
                dice.randrange(width - 300),
                dice.randrange(height - 300),
                dice.randint(20, 300),
                dice.randint(20, 300),
            ]
            place = {"id": len(annotations) + 1, "image_id": number, "category_id": 1}
            annotations.append(
                place | {"bbox": box, "area": box[2] * box[3], "segmentation": [], "iscrowd": 0}
            )
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "thing"}]}
    (folder / "coco.json").write_text(json.dumps(document))


def _race(photos: list[Path], folder: Path, server: Server, runs: int) -> None:
    _write_coco(photos, source := folder / "in")
    script, out = Path(__file__).with_name("peers") / "sahi_slice.py", folder / "out"
    commands = {
        "packline": packline("pack", source / "coco.json", "-o", out, *_OPTIONS, *_TILES),
        "SAHI": [
            str(one)
            for one in (
                programs_of("sahi") / "python",
                script,
                source / "coco.json",
                source / "images",
                out,
                _SIZE,
                _OVERLAP,
            )
        ],
    }
    seconds, written = defaultdict(list), {}
    for run in range(runs):
        for who in list(commands)[:: -1 if run % 2 else 1]:
            with nullcontext() if who == "packline" else server.paused():
                seconds[who].append(seconds_of(commands[who], server.environment))
            sizes = {file.stat().st_ino: file.stat().st_size for file in out.rglob("*.jpg")}
            written[who] = f"{len(sizes):,} tiles of {sum(sizes.values()) >> 20} MB"
            shutil.rmtree(out)
    medians = {who: statistics.median(own) for who, own in seconds.items()}
    print(", ".join(f"{who} {medians[who]:.1f} s for {written[who]}" for who in commands))
    print(f"{medians['SAHI'] / medians['packline']:.2f} times SAHI's speed", flush=True)


def _measure_huge(photo: Path, folder: Path) -> None:
    Image.MAX_IMAGE_PIXELS = None
    for suffix in (".jpg", ".png"):
        with Image.open(photo) as image:
            image.resize((_HUGE, _HUGE), Image.Resampling.BILINEAR).save(
                path := folder / f"huge{suffix}", compress_level=1
            )
        _write_coco([path], source := folder / f"in{suffix}")
        command = packline("pack", source / "coco.json", "-o", folder / f"out{suffix}", *_OPTIONS, *_TILES)
        _, samples = watch(command, prefect_environment(folder / "prefect"))
        peak, seconds = max(sample.memory for sample in samples), samples[-1].time - samples[0].time
        print(f"One {suffix} of {_HUGE:,} x {_HUGE:,}: {seconds:.0f} s in {peak >> 20:,} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--huge", action="store_true", help="also measure the memory for one huge picture")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="packline-tiling-") as name:
        with prefect_server(Path(name)) as server:
            _race(photos := photos_in(args.photos), Path(name), server, args.runs)
        if args.huge:
            _measure_huge(photos[0], Path(name))


if __name__ == "__main__":
    main()
