"""What COCO's objects add to a pack, and a rerun beside pycocotools: python -m benchmarks.annotations PHOTOS COCO

The photos get the captions and the instances of the images in COCO, a folder with `annotations/`, in turn.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from PIL import Image

from benchmarks.commands import Command, packline, seconds_of
from benchmarks.peers.pillow_work import photos_in
from benchmarks.prefect_server import prefect_server

_KINDS = ("captions", "instances")
_LOAD = "import sys; from pycocotools.coco import COCO; [COCO(path) for path in sys.argv[1:]]"


def write_coco(photos: list[Path], original: Path, folder: Path) -> None:
    """Each photo takes the annotations of the next original of its own size, so that they fit it."""
    documents = {
        kind: json.loads(next(original.glob(f"annotations/{kind}_train*.json")).read_text())
        for kind in _KINDS
    }
    ids_by_size = defaultdict(list)
    for image in documents["instances"]["images"]:
        ids_by_size[image["width"], image["height"]].append(image["id"])
    turns = {size: itertools.cycle(ids) for size, ids in ids_by_size.items()}
    (folder / "train2017").mkdir(parents=True)
    (folder / "annotations").mkdir()
    images, models = [], []
    for number, photo in enumerate(photos):
        with Image.open(photo) as opened:
            width, height = opened.size
        if (width, height) not in turns:
            raise SystemExit(
                f"{original} has no image of {photo}'s size: grow the photos from its train images."
            )
        shutil.copy(photo, folder / f"train2017/{number}.jpg")
        images.append({"id": number, "file_name": f"{number}.jpg", "width": width, "height": height})
        models.append(next(turns[width, height]))
    for kind, document in documents.items():
        by_image = defaultdict(list)
        for one in document["annotations"]:
            by_image[one["image_id"]].append(one)
        own = (one | {"image_id": number} for number, model in enumerate(models) for one in by_image[model])
        annotations = [one | {"id": at} for at, one in enumerate(own)]
        text = json.dumps(document | {"images": images, "annotations": annotations})
        (folder / f"annotations/{kind}_train2017.json").write_text(text)
        print(f"{kind}: {len(annotations) / len(photos):.1f} a photo, {len(text) / 1e6:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    args, seconds = parser.parse_args(), defaultdict(list)
    with (
        tempfile.TemporaryDirectory(prefix="packline-annotations-") as name,
        prefect_server(Path(name)) as server,
    ):
        source, out = Path(name, "coco"), Path(name, "out")
        write_coco(photos_in(args.photos), args.coco, source)
        pack = packline("pack", "coco", "--source", source, "-o", out)
        commands: dict[str, Command] = {
            "captions alone": [*pack, "--set", "source.instances=false"],
            "with objects": pack,
            "its rerun": pack,
            "pycocotools": [sys.executable, "-c", _LOAD, *sorted(source.glob("annotations/*"))],
        }
        for _ in range(args.runs):
            for title, command in commands.items():
                if title in ("captions alone", "with objects"):
                    shutil.rmtree(out, ignore_errors=True)
                    os.sync()
                seconds[title].append(seconds_of(command, server.environment))
    median = {title: statistics.median(times) for title, times in seconds.items()}
    for title, times in seconds.items():
        print(f"{title}: {median[title]:.1f} s ({', '.join(f'{one:.1f}' for one in times)})")
    print(
        f"Objects: {median['with objects'] / median['captions alone']:.2f} times the time of captions alone"
    )
    print(f"A rerun: {median['its rerun'] / median['pycocotools']:.1f} times the time of pycocotools")


if __name__ == "__main__":
    main()
