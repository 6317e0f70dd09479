"""Convert LabelMe and CVAT to YOLO, beside supervision and Datumaro: python -m benchmarks.converting PHOTOS"""

import argparse
import json
import os
import random
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from PIL import Image

from benchmarks.commands import packline
from benchmarks.peers.environments import programs_of
from benchmarks.peers.pillow_work import photos_in
from benchmarks.prefect_server import prefect_environment
from benchmarks.watching import watch

_BOXES, _CLASSES = 7, 80  # as in COCO
# Each peer reads just one of the two.
_PEERS = {"labelme": "supervision", "cvat": "datumaro"}


def _write_exports(photos: list[Path], folder: Path) -> None:
    dice, images = random.Random(0), []
    for name in ("labelme", "cvat/images"):
        (folder / name).mkdir(parents=True)
    for number, photo in enumerate(photos):
        shutil.copy(photo, copy := folder / "labelme" / (name := f"{number}{photo.suffix}"))
        os.link(copy, folder / "cvat/images" / name)
        with Image.open(photo) as image:
            width, height = image.size
        shapes, boxes = [], []
        for _ in range(_BOXES):
            label = f"class{dice.randrange(_CLASSES)}"
            left, top, right, bottom = (
                round(edge * dice.uniform(start, start + 0.45), 2)
                for start in (0, 0.55)
                for edge in (width, height)
            )
            shapes.append(
                {"label": label, "points": [[left, top], [right, bottom]], "shape_type": "rectangle"}
            )
            boxes.append(
                f'<box label="{label}" occluded="0" xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}"/>'
            )
        document = {
            "shapes": shapes,
            "imagePath": name,
            "imageData": None,
            "imageHeight": height,
            "imageWidth": width,
        }
        copy.with_suffix(".json").write_text(json.dumps(document, indent=2))
        images.append(
            f'<image id="{number}" name="{name}" width="{width}" height="{height}">{"".join(boxes)}</image>'
        )
    labels = "".join(f"<label><name>class{at}</name><attributes/></label>" for at in range(_CLASSES))
    meta = f"<version>1.1</version><meta><task><subset>train</subset><labels>{labels}</labels></task></meta>"
    (folder / "cvat/annotations.xml").write_text(
        "\n".join(["<annotations>", meta, *images, "</annotations>"])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    args, script = parser.parse_args(), Path(__file__).with_name("peers") / "convert_labels.py"
    peer_python, photos = programs_of("converters") / "python", photos_in(args.photos)
    with tempfile.TemporaryDirectory(prefix="packline-converting-") as name:
        _write_exports(photos, folder := Path(name))
        for tool, peer in _PEERS.items():
            source, out = folder / tool, folder / "out"
            commands = {
                "packline": packline("pack", source, "-o", out, "--format", "yolo"),
                peer: list(map(str, (peer_python, script, peer, source, out))),
            }
            seconds, memory = defaultdict(list), defaultdict[str, int](int)
            for run in range(args.runs):
                for who in list(commands)[:: -1 if run % 2 else 1]:
                    os.sync()
                    _, samples = watch(commands[who], prefect_environment(folder / "prefect"))
                    seconds[who].append(samples[-1].time - samples[0].time)
                    memory[who] = max(memory[who], *(sample.memory for sample in samples))
                    if sum(1 for _ in out.rglob("*.txt")) < len(photos):
                        raise SystemExit(f"{who} wrote too few label files.")
                    shutil.rmtree(out)
            medians = {who: statistics.median(own) for who, own in seconds.items()}
            figures = ", ".join(f"{who} {medians[who]:.1f} s in {memory[who] >> 20} MB" for who in commands)
            print(
                f"From {tool}: {figures}: {medians['packline'] / medians[peer]:.2f} times as long", flush=True
            )


if __name__ == "__main__":
    main()
