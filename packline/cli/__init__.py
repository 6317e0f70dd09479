"""The `packline` command."""

import atexit
import gc
import sys
from collections.abc import Sequence
from pathlib import Path


def main(arguments: Sequence[str] | None = None) -> int:
    # Prefect is a million objects and no garbage. Searching them while they load, and at exit, takes a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    from packline.cli.running import run

    return run(list(sys.argv[1:] if arguments is None else arguments))


def pack_script() -> int:
    """`python flows/pack.py`. With no argument it packs a small generated set, and reads a record back."""
    if sys.argv[1:]:
        return main(["pack", *sys.argv[1:]])

    import packline
    from packline.cli.demo_data import write_classes, write_coco

    write_coco(Path("datasets/demo"))
    write_classes(Path("datasets/shapes"))
    status = main(["pack", "coco", "--source", "datasets/demo", "-o", "packed/demo"])
    if status == 0:
        record = packline.open("packed/demo", split="train")[0]
        print(f"Record 0: id {record['id']}, image {record['image'].shape}, captions {record['captions']}")
    return status
