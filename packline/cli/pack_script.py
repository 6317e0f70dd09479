"""What `python flows/pack.py` runs."""

import sys
from pathlib import Path

import packline
from packline.cli import main


def pack_script() -> int:
    """With no argument it packs a small generated set, and reads a record back."""
    if sys.argv[1:]:
        return main(["pack", *sys.argv[1:]])

    from packline.cli.demo_data import write_all

    write_all(Path("datasets"))
    status = main(["pack", "coco", "--source", "datasets/demo", "-o", "packed/demo"])
    if status == 0:
        record = packline.open("packed/demo", split="train")[0]
        print(f"Record 0: id {record['id']}, image {record['image'].shape}, captions {record['captions']}")
    return status


if __name__ == "__main__":
    raise SystemExit(pack_script())
